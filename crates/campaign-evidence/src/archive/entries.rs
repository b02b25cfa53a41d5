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
    #[error("it is no zip file, or it is cut short, or two zips are joined in it ({0}); get it again")]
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
    #[error(
        "it has {0} bytes that belong to none of its entries, as when two zips are joined, so another reader could see other files; pack the run anew"
    )]
    Unaccounted(u64),
    #[error("its entry {0:?} has another name in its own header, so another reader would see another file")]
    TwoNames(String),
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
    let mut spans = Vec::new();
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
        spans.push(Span { name: name.to_owned(), start: header.local_header_offset(), place: header.wayfinder() });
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
    // Windows PowerShell writes its own separator. In any other zip, a backslash is part of a name.
    if !spans.iter().any(|span| span.name.contains('/')) {
        for entry in &mut entries {
            entry.kind = if entry.path.ends_with('\\') { Kind::Dir } else { entry.kind };
            entry.path = safe_path(&entry.path.replace('\\', "/"))?;
        }
    }
    check_tree(&entries, limits)?;
    check_spans(archive, spans, buffer)?;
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

/// Where an entry lies in the file.
struct Span {
    name: String,
    start: u64,
    place: ZipArchiveEntryWayfinder,
}

/// Some readers go by the directory, and others from one entry to the next. Both must find the same. Entries that share
/// their data could also make a small zip take long to read.
fn check_spans(archive: &ZipArchive<FileReader>, mut spans: Vec<Span>, buffer: &mut [u8]) -> Result<(), BadEntry> {
    /// The sizes and the checksum may follow the data.
    const LONGEST_TRAILER: u64 = 24;
    let check_gap = |end: u64, next: u64| match next.saturating_sub(end) {
        gap if gap > if end == 0 { 0 } else { LONGEST_TRAILER } => Err(BadEntry::Unaccounted(gap)),
        _ => Ok(()),
    };
    spans.sort_by_key(|span| span.start);
    let mut end_so_far = 0;
    for Span { name, start, place } in spans {
        if start < end_so_far {
            return Err(BadEntry::Overlap(name));
        }
        check_gap(end_so_far, start)?;
        let entry = archive.get_entry(place)?;
        if entry.local_header(buffer)?.file_path().as_bytes() != name.as_bytes() {
            return Err(BadEntry::TwoNames(name));
        }
        end_so_far = entry.compressed_data_range().1;
    }
    check_gap(end_so_far, archive.directory_offset())
}
