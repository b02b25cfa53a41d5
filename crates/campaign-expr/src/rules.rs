/// What a protocol's expressions and checks mean. A stored run keeps the rules that it was made under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Rules {
    /// Those of a run in evidence format 1, with the faults that they had.
    FirstRelease,
    #[default]
    Format1,
    Format2,
}
