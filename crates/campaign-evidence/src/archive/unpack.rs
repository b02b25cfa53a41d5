//! Unpacks a stranger's zip.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use campaign_os::{Dir, Kind, name_from_bytes};
use flate2::read::DeflateDecoder;
use rawzip::{FileReader, RECOMMENDED_BUFFER_SIZE, ZipArchive};

use super::entries::{self, BadEntry, Entry, Limits};
use crate::error::{Error, IoContext, Result};
use crate::hash::LINK;
use crate::layout;
use crate::stored::StoredRun;

const MAX_LINK_BYTES: u64 = 4096;

/// Whether `path` is a file with the name or the first bytes of a zip.
pub fn is_zip(path: &Path) -> bool {
    let starts_as_one = || {
        let mut start = [0; 4];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"PK\x03\x04"
    };
    path.is_file() && (has_zip_name(path) || starts_as_one())
}

pub fn has_zip_name(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("zip"))
}

/// Unpacks `zip` in the empty folder `into`. It writes nothing outside that, and follows no link.
pub fn unpack(zip: &Path, into: &Path, limits: Limits) -> Result<()> {
    let refuse = |why: BadEntry| Error::invalid(zip, why);
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let archive =
        ZipArchive::from_file(File::open(zip).to("open", zip)?, &mut buffer).map_err(|why| refuse(why.into()))?;
    let mut entries = entries::read(&archive, &mut buffer, limits).map_err(refuse)?;
    // The Finder keeps its own notes on each file there.
    entries.retain(|entry| !layout::is_in("__MACOSX", &entry.path));
    // A link is judged by a manifest, so the files come first.
    entries.sort_by_key(|entry| entry.kind == Kind::Link);

    let dir = Dir::open(into).to("open", into)?;
    let mut listed_links = ListedLinks { top: StoredRun::folder(into)?, by_folder: HashMap::new() };
    for entry in &entries {
        let path = entry.path.as_str();
        let made = match entry.kind {
            Kind::Dir => dir.create_dir(path).map(drop),
            Kind::Link if entry.bytes > MAX_LINK_BYTES || !listed_links.has(path) => {
                return Err(refuse(BadEntry::StrayLink(path.to_owned())));
            }
            Kind::Link => {
                let mut text = Vec::new();
                copy(&archive, entry, &mut text).and_then(|()| dir.create_link(path, &name_from_bytes(text)))
            }
            Kind::File | Kind::Special => dir.create_file(path).and_then(|mut file| copy(&archive, entry, &mut file)),
        };
        made.to("unpack", zip.join(path))?;
    }
    Ok(())
}

/// Fails if the content does not have the size and the checksum that the directory gives.
fn copy(archive: &ZipArchive<FileReader>, entry: &Entry, target: &mut impl Write) -> io::Result<()> {
    let stored = archive.get_entry(entry.place).map_err(io::Error::other)?;
    let content: Box<dyn Read> =
        if entry.is_deflated { Box::new(DeflateDecoder::new(stored.reader())) } else { Box::new(stored.reader()) };
    // The limits were held against the stated size, so no more than that is ever written.
    let copied = io::copy(&mut stored.verifying_reader(content).take(entry.bytes + 1), target)?;
    if copied == entry.bytes { Ok(()) } else { Err(io::Error::other("its size is not the one that the zip states")) }
}

/// The links that the manifests in a zip list.
struct ListedLinks<'e> {
    top: StoredRun,
    /// A folder's path ends in a slash, unless it is the top.
    by_folder: HashMap<&'e str, HashSet<String>>,
}

impl<'e> ListedLinks<'e> {
    fn has(&mut self, link: &'e str) -> bool {
        let mut starts = [0].into_iter().chain(link.match_indices('/').map(|(slash, _)| slash + 1));
        starts.any(|start| {
            let (folder, rest) = link.split_at(start);
            self.by_folder.entry(folder).or_insert_with(|| links_in_manifest(&self.top, folder)).contains(rest)
        })
    }
}

fn links_in_manifest(top: &StoredRun, folder: &str) -> HashSet<String> {
    let manifest = top.json(&format!("{folder}{}", layout::MANIFEST)).unwrap_or_default();
    let links = manifest["files"].as_array().into_iter().flatten().filter(|file| file["kind"] == LINK);
    links.filter_map(|link| layout::normalize(link["path"].as_str()?)).collect()
}
