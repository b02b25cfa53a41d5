//! Puts receipts in place on a thread of its own. Making a file takes as long as all the rest of a quick call.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};

use campaign_os::Dir;
use campaign_redact::Redacted;

use crate::error::Result;
use crate::hash::Entry;
use crate::layout;
use crate::parallel::receive_eagerly;
use crate::records::full_receipt::FullReceipt;
use crate::writing::documents::write_document;
use crate::writing::writer::RunWriter;

/// A larger receipt is written straight to its file, without a copy in memory.
const MAX_RECEIPT_BYTES: usize = 4 << 20;

struct Parcel {
    path: String,
    bytes: Vec<u8>,
}

#[doc(hidden)]
pub struct Courier {
    parcels: Sender<Parcel>,
    /// Each parcel comes back, with whether it is in place.
    returns: Receiver<(Parcel, bool)>,
    /// The receipt that the thread is writing, as the manifest will list it.
    under_way: Option<Entry>,
    buffer: Vec<u8>,
}

impl Courier {
    /// The thread ends when the courier is dropped.
    pub fn start(writer: &RunWriter) -> io::Result<Courier> {
        let receipts = writer.dir().create_dir(layout::RECEIPTS)?;
        let (parcels, inbox) = channel();
        let (give_back, returns) = channel();
        std::thread::Builder::new().stack_size(256 << 10).spawn(move || deliver(&receipts, &inbox, &give_back))?;
        Ok(Courier { parcels, returns, under_way: None, buffer: vec![0; MAX_RECEIPT_BYTES] })
    }

    /// The receipt is in place only after the next [`Courier::wait`].
    pub fn send(&mut self, receipt: &Redacted<&FullReceipt>, writer: &mut RunWriter) -> Result<()> {
        self.wait(writer)?;
        let mut room = self.buffer.as_mut_slice();
        if write_document(&mut room, &**receipt).is_ok() {
            let length = MAX_RECEIPT_BYTES - room.len();
            let (path, bytes) = (receipt.path(), &self.buffer[..length]);
            if self.parcels.send(Parcel { path: path.clone(), bytes: bytes.to_vec() }).is_ok() {
                // Hashing here, while the thread writes, does not hold up the next call.
                self.under_way = Some(Entry::of_bytes(&path, bytes));
                return Ok(());
            }
        }
        writer.write_borrowed_receipt(receipt)
    }

    /// Returns once the receipt that is under way, if any, is in place.
    pub fn wait(&mut self, writer: &mut RunWriter) -> Result<()> {
        let Some(entry) = self.under_way.take() else { return Ok(()) };
        match receive_eagerly(&self.returns) {
            Some((_, true)) => writer.settle(entry),
            // The writer can clear the way, or else says what is wrong.
            Some((Parcel { path, bytes }, false)) => _ = writer.write_with(&path, |file| file.write_all(&bytes))?,
            None => {}
        }
        Ok(())
    }
}

fn deliver(receipts: &Dir, inbox: &Receiver<Parcel>, give_back: &Sender<(Parcel, bool)>) {
    loop {
        // The file is made while the call is out, and is closed only once the next call can go.
        let mut file = receipts.create_unnamed();
        let Some(parcel) = receive_eagerly(inbox) else { return };
        let name = parcel.path.rsplit('/').next().unwrap_or_default();
        let is_in_place = file
            .as_mut()
            .is_ok_and(|file| file.write_all(&parcel.bytes).and_then(|()| receipts.give_name(file, name)).is_ok());
        let _ = give_back.send((parcel, is_in_place));
    }
}
