//! Listing and hashing a folder without following links.

use std::io::{self, Read, Write};
use std::path::Path;

use campaign_os::{Dir, Kind};
use ring::digest::{Context, SHA256};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::error::{Error, IoContext, Result};

pub(crate) const MAX_DEPTH: usize = 64;
pub(crate) const LINK: &str = "symlink-target";

/// A file as a manifest lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    pub bytes: u64,
    #[serde(rename = "sha256", serialize_with = "as_hex")]
    digest: [u8; 32],
}

fn as_hex<S: serde::Serializer>(digest: &[u8; 32], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(digest))
}

impl Entry {
    pub fn of_bytes(path: &str, bytes: &[u8]) -> Entry {
        let digest = ring::digest::digest(&SHA256, bytes).as_ref().try_into().unwrap_or_default();
        Entry { path: path.to_owned(), kind: None, bytes: bytes.len() as u64, digest }
    }

    pub fn of_link(path: &str, text: &[u8]) -> Entry {
        Entry { kind: Some(LINK), ..Entry::of_bytes(path, text) }
    }

    pub fn is_link(&self) -> bool {
        self.kind.is_some()
    }

    pub fn sha256(&self) -> String {
        hex::encode(self.digest)
    }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Whether `text` is a SHA-256 hash in hexadecimal digits.
pub fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn sha256_of_reader(mut reader: impl Read) -> io::Result<String> {
    let mut writer = io::BufWriter::with_capacity(64 << 10, Hashing::new(io::sink()));
    io::copy(&mut reader, &mut writer)?;
    writer.flush()?;
    Ok(writer.get_ref().entry("").sha256())
}

/// Hashes what is written through it. Unlike `sha2`, `ring` has vector code for processors without SHA instructions.
pub(crate) struct Hashing<W> {
    pub inner: W,
    state: Context,
    pub bytes: u64,
}

impl<W> Hashing<W> {
    pub fn new(inner: W) -> Self {
        Hashing { inner, state: Context::new(&SHA256), bytes: 0 }
    }

    pub fn entry(&self, path: &str) -> Entry {
        let digest = self.state.clone().finish().as_ref().try_into().unwrap_or_default();
        Entry { path: path.to_owned(), kind: None, bytes: self.bytes, digest }
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.state.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Hashes many files below one folder, reusing its buffer and the last subfolder.
#[derive(Default)]
pub struct Hasher {
    buffer: Vec<u8>,
    parent: Option<(String, Dir)>,
}

impl Hasher {
    /// Whether the file is gone, or is no longer what `entry` says.
    pub(crate) fn has_changed(&mut self, root: &Dir, entry: &Entry) -> bool {
        let kind = if entry.is_link() { Kind::Link } else { Kind::File };
        self.hash_expecting(root, &entry.path, kind, Some(entry.bytes)).ok().as_ref() != Some(entry)
    }

    pub fn hash(&mut self, root: &Dir, path: &str, kind: Kind) -> io::Result<Entry> {
        self.hash_expecting(root, path, kind, None)
    }

    /// As [`Hasher::hash`], but a file that is longer than `bytes` is read only far enough to show that.
    pub fn hash_expecting(&mut self, root: &Dir, path: &str, kind: Kind, bytes: Option<u64>) -> io::Result<Entry> {
        if kind == Kind::Link {
            return Ok(Entry::of_link(path, &root.read_link(path)?));
        }
        let mut file = match (path.rsplit_once('/'), &mut self.parent) {
            (None, _) => root.open_file(path)?,
            (Some((folder, name)), Some((open, dir))) if open == folder => dir.open_file(name)?,
            (Some((folder, name)), last) => {
                last.insert((folder.to_owned(), root.open_dir(folder)?)).1.open_file(name)?
            }
        };
        if self.buffer.is_empty() {
            // Unlike `resize`, this touches no page that a small file does not need.
            self.buffer = vec![0; 128 << 10];
        }
        let mut hashing = Hashing::new(io::sink());
        loop {
            let read = file.read(&mut self.buffer)?;
            hashing.write_all(&self.buffer[..read])?;
            // A short read that ends at the expected size was the end, which saves asking again.
            let is_at_the_end = read == 0 || read < self.buffer.len() && Some(hashing.bytes) == bytes;
            if is_at_the_end || bytes.is_some_and(|bytes| hashing.bytes > bytes) {
                return Ok(hashing.entry(path));
            }
        }
    }
}

/// Everything but folders below `dir`, with `prefix` before each path. A name that is not UTF-8 counts as special.
pub fn list_entries(dir: &Dir, prefix: &str) -> Result<Vec<(String, Kind)>> {
    if prefix.matches('/').count() > 4 * MAX_DEPTH {
        return Err(Error::invalid(prefix, "folders are nested too deeply"));
    }
    let mut found = Vec::new();
    for (name, kind) in dir.entries().to("list", prefix)? {
        let path = format!("{prefix}{}", name.to_string_lossy());
        match kind {
            _ if name.to_str().is_none() => found.push((path, Kind::Special)),
            Kind::Dir => found.extend(list_entries(&dir.open_dir(&name).to("open", &path)?, &format!("{path}/"))?),
            _ => found.push((path, kind)),
        }
    }
    Ok(found)
}

/// What is at `path`, as a kind and a hash. A folder's hash covers the files in it. An empty folder counts as absent,
/// because git and many archives drop it.
pub fn tree_digest(root: &Dir, path: &str) -> Result<Option<(&'static str, String)>> {
    let mut hasher = Hasher::default();
    let mut hash = |path: &str, kind| hasher.hash(root, path, kind).to("read", Path::new(path));
    Ok(match root.kind(path) {
        None | Some(Kind::Special) => None,
        Some(Kind::File) => Some(("file", hash(path, Kind::File)?.sha256())),
        Some(Kind::Link) => Some(("link", hash(path, Kind::Link)?.sha256())),
        Some(Kind::Dir) => {
            let mut listing = String::new();
            for (inner, kind) in list_entries(&root.open_dir(path).to("open", path)?, &format!("{path}/"))? {
                let entry = hash(&inner, kind)?;
                listing +=
                    &format!("{} {} {}\0", entry.sha256(), entry.kind.unwrap_or("file"), &inner[path.len() + 1..]);
            }
            (!listing.is_empty()).then(|| ("folder", sha256_hex(listing.as_bytes())))
        }
    })
}
