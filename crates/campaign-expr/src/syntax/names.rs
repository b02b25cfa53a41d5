//! The names of the functions that expressions can call.

use std::ops::RangeInclusive;

type Table = &'static [(&'static str, RangeInclusive<usize>)];

/// Functions called as `f(x)`, each with the number of its arguments.
#[rustfmt::skip]
pub const GLOBALS: Table = &[
    ("bool", 1..=1), ("bytes", 1..=1), ("double", 1..=1), ("dyn", 1..=1), ("has", 1..=1), ("int", 1..=1),
    ("matches", 2..=2), ("sha256", 1..=1), ("size", 1..=1), ("string", 1..=1), ("type", 1..=1), ("uint", 1..=1),
    ("abs", 1..=1), ("ceil", 1..=1), ("floor", 1..=1), ("near", 3..=3), ("round", 1..=2),
    ("mean", 1..=1), ("mean_diff", 2..=2), ("median", 1..=1), ("percentile", 2..=2), ("stdev", 1..=1),
    ("wilson", 2..=2),
    ("paired_diff", 2..=2), ("mcnemar", 2..=2), ("rate_diff", 4..=4), ("pass_any", 3..=3), ("pass_all", 3..=3),
    ("percentile_interval", 2..=2), ("holm", 1..=1), ("range", 1..=1),
    ("duration", 1..=1), ("json", 1..=1), ("timestamp", 1..=1), ("to_json", 1..=1),
];

/// Functions called as `x.f()`. The macros are listed so that a wrong use of one gets the right message.
#[rustfmt::skip]
pub const METHODS: Table = &[
    ("all", 2..=2), ("charAt", 1..=1), ("contains", 1..=1), ("endsWith", 1..=1), ("exists", 2..=2),
    ("exists_one", 2..=2), ("filter", 2..=2), ("hasValue", 0..=0), ("indexOf", 1..=2), ("join", 0..=1),
    ("lastIndexOf", 1..=2), ("lowerAscii", 0..=0), ("map", 2..=3), ("matches", 1..=1), ("none", 0..=0), ("of", 1..=1),
    ("or", 1..=1), ("orValue", 1..=1), ("replace", 2..=3), ("size", 0..=0), ("split", 1..=2), ("startsWith", 1..=1),
    ("substring", 1..=2), ("trim", 0..=0), ("upperAscii", 0..=0), ("value", 0..=0),
    ("distinct", 0..=0), ("flatten", 0..=0), ("max", 0..=0), ("min", 0..=0), ("sort", 0..=0), ("sortBy", 2..=2),
    ("sum", 0..=0), ("repeat", 1..=1),
    ("getDate", 0..=1), ("getDayOfMonth", 0..=1), ("getDayOfWeek", 0..=1), ("getDayOfYear", 0..=1),
    ("getFullYear", 0..=1), ("getHours", 0..=1), ("getMilliseconds", 0..=1), ("getMinutes", 0..=1),
    ("getMonth", 0..=1), ("getSeconds", 0..=1),
];

/// Functions whose cost is not bounded by the size of their arguments. Ours replace `cel`'s, and pay first.
pub const METERED: [&str; 13] = [
    "distinct",
    "flatten",
    "max",
    "min",
    "sort",
    "sum",
    "join",
    "matches",
    "matches_ascii",
    "matches_unicode",
    "repeat",
    "replace",
    "split",
];
