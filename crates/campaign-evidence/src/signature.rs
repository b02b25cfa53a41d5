//! Signatures of `manifest.json`, in the format of `ssh-keygen -Y`.

use std::path::Path;

use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};
use wildmatch::WildMatch;

use crate::error::{Error, Result};
use crate::layout::SIGNATURE;

const NAMESPACE: &str = "campaign";

fn read(path: &Path) -> Result<String> {
    Ok(campaign_json::read_text(path).map_err(|error| Error::invalid(path, error))?.replace('\r', ""))
}

pub struct SigningKey(PrivateKey);

impl SigningKey {
    pub fn load(path: &Path) -> Result<SigningKey> {
        let not_a_key =
            |error| format!("it is not an OpenSSH private key ({error}); make one with `ssh-keygen -t ed25519`");
        let text = read(path)?.trim().to_owned() + "\n";
        let key = SigningKey(PrivateKey::from_openssh(text).map_err(|error| Error::invalid(path, not_a_key(error)))?);
        let way_out = "sign with `ssh-keygen -Y sign -n campaign -f KEY RUN/manifest.json`";
        if key.0.is_encrypted() {
            return Err(Error::invalid(path, format!("the key is encrypted with a passphrase; {way_out}")));
        }
        key.sign(b"trial")
            .map_err(|_| Error::invalid(path, format!("campaign cannot sign with this kind of key; {way_out}")))?;
        Ok(key)
    }

    pub(crate) fn sign(&self, manifest: &[u8]) -> Result<String> {
        let signature = self.0.sign(NAMESPACE, HashAlg::Sha512, manifest);
        signature
            .and_then(|signature| signature.to_pem(LineEnding::LF))
            .map_err(|error| Error::invalid(SIGNATURE, error))
    }
}

/// A signature that fits its manifest. Whether the key is trusted is another question.
pub struct Signature(PublicKey);

impl Signature {
    pub fn check(pem: &[u8], manifest: &[u8]) -> std::result::Result<Signature, String> {
        let signature =
            SshSig::from_pem(pem).map_err(|error| format!("{SIGNATURE} is not an SSH signature: {error}"))?;
        // The parser forgives some changes, and the manifest does not cover this file.
        if !signature.to_pem(LineEnding::LF).is_ok_and(|canonical| canonical.as_bytes() == pem) {
            return Err(format!("{SIGNATURE} is not laid out as ssh-keygen writes it"));
        }
        if signature.namespace() != NAMESPACE {
            return Err(format!("the signature's namespace is {:?}, not {NAMESPACE:?}", signature.namespace()));
        }
        let key = PublicKey::from(signature.public_key().clone());
        key.verify(NAMESPACE, manifest, &signature).map_err(|_| "the signature does not fit manifest.json")?;
        Ok(Signature(key))
    }

    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }
}

/// The keys of an OpenSSH `allowed_signers` file that may sign a run today, each with its principals.
pub struct AllowedSigners(Vec<(String, PublicKey)>);

impl AllowedSigners {
    pub fn load(path: &Path) -> Result<AllowedSigners> {
        let mut signers = Vec::new();
        for (line, number) in read(path)?.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let wrong = |why: &str| Error::invalid(path, format!("line {number} {why}"));
            let words = split_unquoted(line, char::is_whitespace);
            let key_at = |at: usize| PublicKey::from_openssh(&words.get(at..at + 2)?.join(" ")).ok();
            let (options, key) = key_at(1)
                .map(|key| ("", key))
                .or_else(|| Some((*words.get(1)?, key_at(2)?)))
                .ok_or_else(|| wrong("is not `PRINCIPAL [OPTIONS] KEY-TYPE KEY`; put a name before the public key"))?;
            let permitted: Option<Vec<bool>> = split_unquoted(options, |c| c == ',').into_iter().map(permits).collect();
            if !permitted.ok_or_else(|| wrong("has an option that cannot be read"))?.contains(&false) {
                signers.push((words[0].trim_matches('"').to_owned(), key));
            }
        }
        Ok(AllowedSigners(signers))
    }

    pub fn principal(&self, signature: &Signature) -> Option<&str> {
        self.0.iter().find(|(_, key)| key.key_data() == signature.0.key_data()).map(|(principal, _)| principal.as_str())
    }
}

fn split_unquoted(text: &str, separator: fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let splits = |c: char| {
        quoted ^= c == '"';
        !quoted && separator(c)
    };
    text.split(splits).filter(|word| !word.is_empty()).collect()
}

fn permits(option: &str) -> Option<bool> {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let value = value.trim_matches('"');
    let is_past = || {
        let now = if value.ends_with(['Z', 'z']) {
            chrono::Utc::now().naive_utc()
        } else {
            chrono::Local::now().naive_local()
        };
        let time = format!("{:0<14}", value.trim_end_matches(['Z', 'z']));
        Some(chrono::NaiveDateTime::parse_from_str(&time, "%Y%m%d%H%M%S").ok()? <= now)
    };
    match name.to_ascii_lowercase().as_str() {
        "namespaces" => {
            let fits = |pattern: &str| WildMatch::new(pattern).matches(NAMESPACE);
            Some(
                value.split(',').any(fits)
                    && !value.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(fits),
            )
        }
        "valid-after" => is_past(),
        "valid-before" => is_past().map(|past| !past),
        "cert-authority" => Some(false),
        _ => None,
    }
}
