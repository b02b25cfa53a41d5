//! How a JSON file of a run is laid out.

use std::io::{self, Write};

use serde::Serialize;

use crate::hash::Hashing;

pub fn write_document(file: &mut impl Write, record: &impl Serialize) -> io::Result<()> {
    campaign_json::write_indented(&mut *file, record)?;
    file.write_all(b"\n")
}

/// With every value indented, however deep. The hash of a recording's protocol is that of this form, and older releases
/// wrote every file so.
pub fn write_document_in_full(file: &mut impl Write, record: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *file, record)?;
    file.write_all(b"\n")
}

/// The hash of the file that the runner writes for `record`.
#[doc(hidden)]
pub fn sha256_as_written(record: &impl Serialize) -> Option<String> {
    let mut hashing = io::BufWriter::new(Hashing::new(io::sink()));
    write_document(&mut hashing, record).and_then(|()| hashing.flush()).ok()?;
    Some(hashing.get_ref().entry("").sha256())
}

/// Whether `bytes` are just what the runner writes for `record`. It makes no copy, since a record can be large.
#[doc(hidden)]
pub fn is_written_as(record: &impl Serialize, bytes: &[u8]) -> bool {
    let is_all = |write: &dyn Fn(&mut Expected<'_>) -> io::Result<()>| {
        let mut rest = Expected(bytes);
        write(&mut rest).is_ok() && rest.0.is_empty()
    };
    is_all(&|rest| write_document(rest, record)) || is_all(&|rest| write_document_in_full(rest, record))
}

/// Takes only the bytes that it holds.
struct Expected<'b>(&'b [u8]);

impl Write for Expected<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.strip_prefix(bytes).ok_or(io::ErrorKind::InvalidData)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
