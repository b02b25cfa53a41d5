//! Texts that match a pattern. Look-arounds are left aside, so the validator has the last word.

use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};

const MAX_BYTES: usize = 20_000;

/// Each repetition is made up to `reach` times more often than it must be.
pub fn matching(pattern: &str, reach: u32, rng: &mut Rng) -> Option<String> {
    let mut text = String::new();
    write(
        &regex_syntax::parse(&campaign_schema::skeleton(pattern)).ok()?,
        reach,
        rng,
        &mut text,
        &mut MAX_BYTES.clone(),
    )?;
    Some(text)
}

fn write(pattern: &Hir, reach: u32, rng: &mut Rng, text: &mut String, steps_left: &mut usize) -> Option<()> {
    *steps_left = steps_left.checked_sub(1)?;
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.push_str(std::str::from_utf8(&literal.0).ok()?),
        HirKind::Class(Class::Bytes(_)) => return None,
        HirKind::Class(Class::Unicode(class)) => {
            let is_in =
                |character: &char| class.ranges().iter().any(|range| (range.start()..=range.end()).contains(character));
            // Punctuation only where nothing else fits, so that no path, host or command comes about by chance.
            let letters = Vec::from_iter(('a'..='z').chain('A'..='Z').chain('0'..='9').filter(is_in));
            text.push(rng.choice(letters).or_else(|| rng.choice(class.ranges()).map(|range| range.start()))?);
        }
        HirKind::Repetition(repetition) => {
            let most = repetition.max.unwrap_or(u32::MAX).min(repetition.min.saturating_add(reach));
            for _ in 0..rng.u32(repetition.min..=most) {
                write(&repetition.sub, reach, rng, text, steps_left)?;
            }
        }
        HirKind::Capture(group) => write(&group.sub, reach, rng, text, steps_left)?,
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| write(part, reach, rng, text, steps_left))?,
        HirKind::Alternation(branches) => write(rng.choice(branches)?, reach, rng, text, steps_left)?,
    }
    Some(())
}
