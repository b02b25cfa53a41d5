//! The images in a report, within a limit on their size.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use campaign_evidence::{Receipt, Result, StoredRun, list_entries};

const MAX_BYTES: usize = 24 << 20;
const MAX_IN_GALLERY: usize = 200;

#[derive(Default)]
pub struct Images {
    /// The gallery: captions and data URLs.
    pub shown: Vec<(String, String)>,
    pub left_out: usize,
    bytes: usize,
}

impl Images {
    /// Takes raster images only, known by their content: SVG can hold scripts.
    fn data_url(&mut self, bytes: &[u8]) -> Option<String> {
        let kind = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "png",
            [0xff, 0xd8, 0xff, ..] => "jpeg",
            [b'G', b'I', b'F', b'8', ..] => "gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
            _ => return None,
        };
        if self.bytes + bytes.len() > MAX_BYTES || self.shown.len() >= MAX_IN_GALLERY {
            self.left_out += 1;
            return None;
        }
        self.bytes += bytes.len();
        Some(format!("data:image/{kind};base64,{}", STANDARD.encode(bytes)))
    }

    fn add(&mut self, caption: &str, bytes: &[u8]) {
        let url = self.data_url(bytes);
        self.shown.extend(url.map(|url| (caption.to_owned(), url)));
    }

    /// For a place outside the gallery.
    pub fn data_urls(&mut self, receipt: &Receipt) -> Vec<String> {
        images_in(receipt).filter_map(|bytes| self.data_url(&bytes)).collect()
    }

    pub fn add_from_receipt(&mut self, receipt: &Receipt, path: &str) {
        images_in(receipt).for_each(|bytes| self.add(path, &bytes));
    }

    pub fn add_from_folder(&mut self, run: &StoredRun) -> Result<()> {
        let is_image = |path: &str| {
            [".png", ".jpg", ".jpeg", ".gif", ".webp"].iter().any(|ending| path.to_ascii_lowercase().ends_with(ending))
        };
        for (path, _) in list_entries(run.dir(), "")?.iter().filter(|(path, _)| is_image(path)) {
            let mut bytes = Vec::new();
            if run
                .dir()
                .open_file(path)
                .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
                .is_ok()
            {
                self.add(path, &bytes);
            }
        }
        Ok(())
    }
}

fn images_in(receipt: &Receipt) -> impl Iterator<Item = Vec<u8>> {
    let blocks = receipt.result["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "image");
    blocks.filter_map(|block| STANDARD.decode(block["data"].as_str()?).ok())
}
