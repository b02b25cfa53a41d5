//! What the name of an argument or a tool says of it.

/// The words of `noteId`, `note_id` or `note-ids`, in lower case and in the singular.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for character in name.chars() {
        if character.is_uppercase() && follows_lower_case {
            spaced.push(' ');
        }
        follows_lower_case = character.is_lowercase();
        spaced.extend(character.to_lowercase().map(|lower| if lower.is_alphanumeric() { lower } else { ' ' }));
    }
    let singular = |word: &str| {
        word.strip_suffix('s').filter(|stem| stem.len() > 1 && !stem.ends_with('s')).unwrap_or(word).to_owned()
    };
    spaced.split_whitespace().map(singular).collect()
}

pub fn ends_in(name: &str, endings: &[&str]) -> bool {
    words(name).last().is_some_and(|last| endings.contains(&last.as_str()))
}

pub fn has_word(name: &str, any: &[&str]) -> bool {
    words(name).iter().any(|word| any.contains(&word.as_str()))
}

/// Whether it names something that must exist, so that a made-up value gets "not found".
pub fn is_id_name(name: &str) -> bool {
    ends_in(name, &["id", "uuid", "guid", "key", "slug", "handle", "name", "sku", "ref", "sha", "username", "cursor"])
}

/// A large value would make the call slow, which is no bug.
pub fn is_duration_name(name: &str) -> bool {
    has_word(name, &["duration", "delay", "sleep", "wait", "pause"])
        || ["second", "ms", "millisecond"].contains(&&*words(name).concat())
}

/// Likewise, but it need not be sent.
pub fn is_effort_name(name: &str) -> bool {
    ends_in(name, &["step", "iteration", "retrie", "attempt"])
}

pub fn says_it_lists(tool: &str) -> bool {
    has_word(tool, &["list", "search", "find", "query", "all", "get", "read", "show"])
}

pub fn says_it_creates(tool: &str) -> bool {
    has_word(tool, &["create", "add", "new", "insert", "register", "put", "save", "store", "write"])
}

pub fn says_it_destroys(tool: &str) -> bool {
    has_word(tool, &["delete", "remove", "drop", "clear", "reset", "purge", "destroy", "erase"])
}
