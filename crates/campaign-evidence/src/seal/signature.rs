//! Signatures of `manifest.json`, in the format of `ssh-keygen -Y`.

use std::path::Path;

use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

use crate::error::{Error, Result};
use crate::layout::SIGNATURE;

pub(crate) const NAMESPACE: &str = "campaign";

pub(crate) fn read(path: &Path) -> Result<String> {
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
pub struct Signature(pub(crate) PublicKey);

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
