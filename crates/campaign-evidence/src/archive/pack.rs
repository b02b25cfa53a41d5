//! Writes a zip that depends on nothing but the names and the bytes of its files.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use campaign_os::{Dir, Kind};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::time::UtcDateTime;
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::entries::safe_path;
use crate::error::{Error, IoContext, Result};
use crate::writing::replace::replace_file_with;

const FILE_MODE: u32 = 0o100_644;
const LINK_MODE: u32 = 0o120_777;
/// The start of 1980, the earliest time that a zip can hold.
const FIXED_TIME: i64 = 315_532_800;

/// Puts `files`, which lie below `dir`, into the zip `output` with `prefix` before their paths. Returns how many bytes
/// they have.
pub fn pack(dir: &Dir, files: &[(String, Kind)], prefix: &str, output: &Path) -> Result<u64> {
    let mut files: Vec<&(String, Kind)> = files.iter().collect();
    files.sort_by_key(|(path, _)| path);
    let mut bytes = 0;
    replace_file_with(output, |file| {
        let mut zip = ZipArchiveWriter::new(BufWriter::new(file));
        for (path, kind) in files {
            let name = safe_path(&format!("{prefix}{path}")).map_err(|why| Error::invalid(output, why))?;
            let added = match kind {
                Kind::Link => dir.read_link(path).and_then(|text| add(&mut zip, &name, LINK_MODE, text.as_slice())),
                _ => dir.open_file(path).and_then(|file| add(&mut zip, &name, FILE_MODE, file)),
            };
            bytes += added.to("pack", path)?;
        }
        zip.finish().map_err(io::Error::other).and_then(|mut file| file.flush()).to("write", output)
    })?;
    Ok(bytes)
}

fn add(zip: &mut ZipArchiveWriter<impl Write>, name: &str, mode: u32, mut content: impl Read) -> io::Result<u64> {
    // The library would turn a backslash into a slash, and cut a name at a colon.
    let is_kept = ZipFilePath::from_str(name).as_str() == name;
    let path = if is_kept { EntryPath::conformant(name) } else { EntryPath::verbatim(name.as_bytes()) };
    let header = zip.new_file(path).unix_permissions(mode).last_modified(UtcDateTime::from_unix(FIXED_TIME));
    let (mut entry, config) =
        header.compression_method(CompressionMethod::DEFLATE).start().map_err(io::Error::other)?;
    let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::default()));
    let bytes = io::copy(&mut content, &mut writer)?;
    let (encoder, descriptor) = writer.finish().map_err(io::Error::other)?;
    encoder.finish()?;
    entry.finish(descriptor).map_err(io::Error::other)?;
    Ok(bytes)
}
