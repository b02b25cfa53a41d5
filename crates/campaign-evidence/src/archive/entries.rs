//! Reads the directory of a stranger's zip, and refuses it before anything is unpacked.

use std::collections::{HashMap, HashSet};

use campaign_os::Kind;
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipArchiveEntryWayfinder};

use crate::layout;

const MAX_NAME_BYTES: usize = 4096;
const MAX_DEPTH: usize = 100;
/// For all names together, which stay in memory.
const MAX_BYTES_OF_NAMES: usize = 32 << 20;

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Of all files together, once they are unpacked.
    pub bytes: u64,
    /// Files, links and folders.
    pub entries: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { bytes: 1 << 30, entries: 200_000 }
    }
}

impl Limits {
    /// The variable with which a user sets [`Limits::bytes`], in MiB.
    pub const VARIABLE: &str = "CAMPAIGN_ZIP_LIMIT_MIB";
}

#[derive(Debug, thiserror::Error)]
pub enum BadEntry {
    #[error("it is no zip file, or it is cut short ({0}); get it again")]
    Unreadable(#[from] rawzip::Error),
    #[error("its entry {0:?} would leave the folder that it is unpacked in")]
    Leaves(String),
    #[error("the name of its entry {0:?} is not UTF-8")]
    NotUtf8(String),
    #[error("the name of an entry is past the limit of {MAX_NAME_BYTES} bytes or {MAX_DEPTH} folders")]
    LongName,
    #[error("it has two entries named {0:?}, so two readers could see two runs")]
    Duplicate(String),
    #[error("it has entries below {0:?}, which is a link or a file")]
    NoFolder(String),
    #[error("its entry {0:?} is a link that no manifest lists as one")]
    StrayLink(String),
    #[error("its entry {0:?} is encrypted, or is neither stored nor deflated; pack the run with `campaign pack`")]
    Method(String),
    #[error("its entry {0:?} shares its data with another, as in a zip bomb")]
    Overlap(String),
    #[error("it unpacks to more than the limit of {} MiB; if you trust it, raise {}", .0 >> 20, Limits::VARIABLE)]
    TooLarge(u64),
    #[error("it is past the limit of {0} files and folders, or of 32 MiB of names; unpack it yourself")]
    TooMany(usize),
}

pub struct Entry {
    pub path: String,
    pub kind: Kind,
    pub bytes: u64,
    pub is_deflated: bool,
    pub place: ZipArchiveEntryWayfinder,
}

/// `name` as a path below the folder. What only Windows would take for a way out is refused too.
pub fn safe_path(name: &str) -> Result<String, BadEntry> {
    if name.len() > MAX_NAME_BYTES || name.matches('/').count() > MAX_DEPTH {
        return Err(BadEntry::LongName);
    }
    let has_drive = name.get(1..3).is_some_and(|after_letter| [":/", ":\\"].contains(&after_letter));
    let leaves_on_windows = has_drive || name.starts_with('\\') || name.split(['/', '\\']).any(|part| part == "..");
    layout::normalize(name).filter(|_| !leaves_on_windows).ok_or_else(|| BadEntry::Leaves(name.to_owned()))
}

pub fn read(archive: &ZipArchive<FileReader>, buffer: &mut [u8], limits: Limits) -> Result<Vec<Entry>, BadEntry> {
    let mut entries = Vec::new();
    let mut headers = archive.entries(buffer);
    let mut count = 0;
    let mut bytes = 0u64;
    let mut bytes_of_names = 0;
    while let Some(header) = headers.next_entry()? {
        let name = header.file_path().as_bytes();
        count += 1;
        bytes_of_names += name.len();
        bytes = bytes.saturating_add(header.uncompressed_size_hint());
        if count > limits.entries || bytes_of_names > MAX_BYTES_OF_NAMES {
            return Err(BadEntry::TooMany(limits.entries));
        }
        if bytes > limits.bytes {
            return Err(BadEntry::TooLarge(limits.bytes));
        }
        let name =
            std::str::from_utf8(name).map_err(|_| BadEntry::NotUtf8(String::from_utf8_lossy(name).into_owned()))?;
        if name == "./" || name == "/" {
            continue;
        }
        let path = safe_path(name)?;
        let is_deflated = header.compression_method() == CompressionMethod::DEFLATE;
        if header.flags().is_encrypted() || !is_deflated && header.compression_method() != CompressionMethod::STORE {
            return Err(BadEntry::Method(path));
        }
        let kind = match header.mode() {
            mode if mode.is_symlink() => Kind::Link,
            _ if header.is_dir() => Kind::Dir,
            _ => Kind::File,
        };
        entries.push(Entry {
            path,
            kind,
            bytes: header.uncompressed_size_hint(),
            is_deflated,
            place: header.wayfinder(),
        });
    }
    check_tree(&entries, limits)?;
    check_overlap(archive, &entries)?;
    Ok(entries)
}

fn check_tree(entries: &[Entry], limits: Limits) -> Result<(), BadEntry> {
    let mut kinds = HashMap::new();
    for entry in entries {
        if kinds.insert(entry.path.as_str(), entry.kind).is_some() {
            return Err(BadEntry::Duplicate(entry.path.clone()));
        }
    }
    let mut implied_folders = HashSet::new();
    for Entry { path, .. } in entries {
        for folder in path.match_indices('/').map(|(slash, _)| &path[..slash]) {
            match kinds.get(folder) {
                Some(Kind::Dir) => {}
                Some(_) => return Err(BadEntry::NoFolder(folder.to_owned())),
                None => _ = implied_folders.insert(folder),
            }
        }
        if entries.len() + implied_folders.len() > limits.entries {
            return Err(BadEntry::TooMany(limits.entries));
        }
    }
    Ok(())
}

/// Entries that share their data could make a small zip take long to read, however little comes of it.
fn check_overlap(archive: &ZipArchive<FileReader>, entries: &[Entry]) -> Result<(), BadEntry> {
    let mut ranges = Vec::new();
    for entry in entries {
        ranges.push((archive.get_entry(entry.place)?.compressed_data_range(), &entry.path));
    }
    ranges.sort_unstable();
    let mut end_so_far = 0;
    for ((start, end), path) in ranges {
        if start < end_so_far {
            return Err(BadEntry::Overlap(path.clone()));
        }
        end_so_far = end;
    }
    Ok(())
}
