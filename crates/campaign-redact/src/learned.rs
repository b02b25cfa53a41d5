//! Secrets that become known only during a run. A load balancer can hand out a new cookie with each response.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;

/// Up to this many are looked for one by one, which is far quicker for each byte of text.
const FEW: usize = 64;

#[derive(Default)]
pub struct Learned {
    /// By their last bytes, since tokens of one issuer begin alike.
    by_ending: HashMap<[u8; Learned::MIN_BYTES], Vec<String>>,
    /// One for each, while there are few. Making one takes longer than searching a short text.
    searchers: Vec<memmem::Finder<'static>>,
    count: usize,
}

impl Learned {
    /// A shorter value would match harmless text.
    pub const MIN_BYTES: usize = 8;

    pub fn add(&mut self, value: &str) {
        let Some(ending) = value.as_bytes().last_chunk() else { return };
        let alike = self.by_ending.entry(*ending).or_default();
        if !alike.iter().any(|known| known == value) {
            alike.push(value.to_owned());
            self.count += 1;
            self.searchers.extend((self.count <= FEW).then(|| memmem::Finder::new(value).into_owned()));
        }
    }

    /// Where they stand in `text`, in no order.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if self.count <= FEW {
            for searcher in self.searchers.iter().filter(|searcher| searcher.needle().len() <= text.len()) {
                found.extend(searcher.find_iter(text).map(|start| start..start + searcher.needle().len()));
            }
            return found;
        }
        for (window, end) in text.windows(Learned::MIN_BYTES).zip(Learned::MIN_BYTES..) {
            let alike = self.by_ending.get(window).into_iter().flatten();
            found.extend(
                alike.filter(|value| text[..end].ends_with(value.as_bytes())).map(|value| end - value.len()..end),
            );
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_and_many_are_found_alike() {
        for count in [3, 300] {
            let mut learned = Learned::default();
            (0..count).for_each(|number| learned.add(&format!("cookie-{number:03}")));
            learned.add("short");
            let mut found = learned.find(b"cookie-002 short ookie-001 cookie-000");
            found.sort_by_key(|range| range.start);
            assert_eq!(found, [0..10, 27..37]);
        }
    }
}
