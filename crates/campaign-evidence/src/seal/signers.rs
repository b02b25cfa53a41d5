//! OpenSSH's `allowed_signers`. A line that `ssh-keygen` refuses allows nobody here either.

use std::path::Path;

use chrono::{DateTime, Local, NaiveDateTime, Utc};
use ssh_key::PublicKey;
use wildmatch::WildMatch;

use crate::error::{Error, Result};
use crate::seal::signature::{NAMESPACE, Signature, read};

/// The keys of an OpenSSH `allowed_signers` file that may sign a run today, each with its principals.
pub struct AllowedSigners {
    signers: Vec<(String, PublicKey)>,
    skipped: Vec<String>,
}

/// It completes "line N …".
#[derive(Debug, thiserror::Error)]
enum BadLine {
    #[error("is not `PRINCIPAL [OPTIONS] KEY-TYPE KEY`; put a name before the public key")]
    Layout,
    #[error("has an option that cannot be read; values go in double quotes, and times are YYYYMMDD[HHMM[SS]][Z]")]
    Option,
    #[error("names no principal, since each is empty or negated")]
    NoPrincipal,
}

impl AllowedSigners {
    /// A bad line is skipped. It is an error only if no line is good.
    pub fn load(path: &Path) -> Result<AllowedSigners> {
        let mut allowed = AllowedSigners { signers: Vec::new(), skipped: Vec::new() };
        let mut has_good_line = false;
        let text = read(path)?;
        for (line, number) in
            text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        {
            match read_line(line) {
                Ok(signer) => {
                    has_good_line = true;
                    allowed.signers.extend(signer);
                }
                // It is well formed, and allows nobody.
                Err(bad @ BadLine::NoPrincipal) => {
                    has_good_line = true;
                    allowed.skipped.push(format!("line {number} {bad}"));
                }
                Err(bad) => allowed.skipped.push(format!("line {number} {bad}")),
            }
        }
        match allowed.skipped.first() {
            Some(why) if !has_good_line => Err(Error::invalid(path, why)),
            _ => Ok(allowed),
        }
    }

    /// What is wrong with each line that was skipped.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    pub fn principal(&self, signature: &Signature) -> Option<&str> {
        let signer = self.signers.iter().find(|(_, key)| key.key_data() == signature.0.key_data());
        signer.map(|(principal, _)| principal.as_str())
    }
}

/// `None` if its options rule out a run today.
fn read_line(line: &str) -> std::result::Result<Option<(String, PublicKey)>, BadLine> {
    let words: Vec<&str> = split_unquoted(line, &[' ', '\t']).into_iter().filter(|word| !word.is_empty()).collect();
    let key_at = |at: usize| PublicKey::from_openssh(&words.get(at..at + 2)?.join(" ")).ok();
    let (options, key) = match key_at(1) {
        Some(key) => (Vec::new(), key),
        None => (split_unquoted(words.get(1).ok_or(BadLine::Layout)?, &[',']), key_at(2).ok_or(BadLine::Layout)?),
    };
    let principals = unquote(words[0]).unwrap_or(words[0]);
    if principals.contains('"') {
        return Err(BadLine::Layout);
    }
    // A pattern matches its own text, so this finds a name that the list lets in, if it has one.
    if !principals.split(',').any(|name| !name.is_empty() && !name.starts_with('!') && list_matches(principals, name)) {
        return Err(BadLine::NoPrincipal);
    }
    Ok(permits(&options).ok_or(BadLine::Option)?.then(|| (principals.to_owned(), key)))
}

fn permits(options: &[&str]) -> Option<bool> {
    let mut is_permitted = true;
    let mut seen = Vec::new();
    for option in options {
        let (name, value) = option.split_once('=').map_or((*option, None), |(name, value)| (name, Some(value)));
        let name = name.to_ascii_lowercase();
        is_permitted &= match (name.as_str(), value) {
            _ if seen.contains(&name) => return None,
            ("namespaces", Some(list)) => list_matches(unquote(list)?, NAMESPACE),
            ("valid-after", Some(time)) => parse_time(unquote(time)?)? <= Utc::now(),
            ("valid-before", Some(time)) => parse_time(unquote(time)?)? >= Utc::now(),
            ("cert-authority", None) => false,
            _ => return None,
        };
        seen.push(name);
    }
    Some(is_permitted)
}

/// Whether a pattern of a list matches `name`, and no negated one does.
fn list_matches(list: &str, name: &str) -> bool {
    let fits = |pattern: &str| WildMatch::new(pattern).matches(name);
    list.split(',').any(fits) && !list.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
}

fn parse_time(text: &str) -> Option<DateTime<Utc>> {
    let digits = text.strip_suffix(['Z', 'z']).unwrap_or(text);
    if ![8, 12, 14].contains(&digits.len()) {
        return None;
    }
    let time = NaiveDateTime::parse_from_str(&format!("{digits:0<14}"), "%Y%m%d%H%M%S").ok()?;
    let time =
        if digits.len() < text.len() { time.and_utc() } else { time.and_local_timezone(Local).earliest()?.to_utc() };
    (time.timestamp() > 0).then_some(time)
}

fn unquote(text: &str) -> Option<&str> {
    text.strip_prefix('"')?.strip_suffix('"').filter(|inside| !inside.contains('"'))
}

fn split_unquoted<'t>(text: &'t str, separators: &[char]) -> Vec<&'t str> {
    let mut is_quoted = false;
    let splits = |c: char| {
        is_quoted ^= c == '"';
        !is_quoted && separators.contains(&c)
    };
    text.split(splits).collect()
}
