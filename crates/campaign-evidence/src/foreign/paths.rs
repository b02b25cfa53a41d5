//! Paths as other tools write them.

use crate::layout;

const MAX_PATH_BYTES: usize = 4096;

/// `path`, and then each shorter end of it. Other tools write paths from wherever they ran.
pub fn ends_of(path: &str) -> impl Iterator<Item = &str> {
    let starts = [0].into_iter().chain(path.match_indices('/').map(|(slash, _)| slash + 1));
    let ends = starts.map(|start| &path[start..]);
    ends.filter(|end| end.len() <= MAX_PATH_BYTES && layout::normalize(end).is_some_and(|normal| normal == *end))
}
