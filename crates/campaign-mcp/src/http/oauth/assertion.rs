//! The JWT with which a client proves itself by its key (RFC 7523).

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SystemRandom, generate};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::SigningKey;
use serde_json::json;

use super::error::AuthError;

const LIFETIME_SECONDS: i64 = 300;

/// With the name in a JWT, and for ECDSA the bytes of each half of a signature.
const ALGORITHMS: [(SignatureScheme, &str, Option<usize>); 4] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, "ES256", Some(32)),
    (SignatureScheme::ECDSA_NISTP384_SHA384, "ES384", Some(48)),
    (SignatureScheme::RSA_PKCS1_SHA256, "RS256", None),
    (SignatureScheme::ED25519, "EdDSA", None),
];

pub struct ClientKey(Arc<dyn SigningKey>);

fn unusable(why: &str) -> AuthError {
    AuthError::Key(why.to_owned())
}

impl ClientKey {
    pub fn from_pem(pem: &str) -> Result<ClientKey, AuthError> {
        let der = PrivateKeyDer::from_pem_slice(pem.as_bytes());
        let der = der.map_err(|_| unusable("it holds no private key in PEM, or one with a passphrase"))?;
        let key = rustls::crypto::ring::sign::any_supported_type(&der);
        key.map(ClientKey).map_err(|_| unusable("it must be P-256, P-384, Ed25519, or RSA of 2048 bits or more"))
    }

    pub fn assertion(&self, client_id: &str, issuer: &str) -> Result<String, AuthError> {
        let chosen =
            ALGORITHMS.iter().find_map(|(scheme, name, half)| Some((self.0.choose_scheme(&[*scheme])?, name, half)));
        let (signer, algorithm, half) = chosen.ok_or_else(|| unusable("no algorithm of JWT fits it"))?;
        let nonce: [u8; 16] = generate(&SystemRandom::new()).map_err(|_| unusable("there is no randomness"))?.expose();
        let now = chrono::Utc::now().timestamp();
        let claims = json!({
            "iss": client_id, "sub": client_id, "aud": issuer, "iat": now, "exp": now + LIFETIME_SECONDS, "jti": hex::encode(nonce),
        });
        let signed = [json!({"alg": algorithm, "typ": "JWT"}), claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature = signer.sign(signed.as_bytes()).ok();
        let signature = signature.and_then(|signature| match half {
            Some(half) => side_by_side(&signature, *half),
            None => Some(signature),
        });
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature.ok_or_else(|| unusable("it does not sign"))?)))
    }
}

/// TLS has the two numbers of an ECDSA signature in DER, and a JWT has them padded to one length.
fn side_by_side(der: &[u8], half: usize) -> Option<Vec<u8>> {
    let mut rest = der.get(2..)?;
    let mut joined = Vec::new();
    for _ in 0..2 {
        let (number, after) = rest.get(2..)?.split_at_checked(usize::from(*rest.get(1)?))?;
        let number = &number[number.len().saturating_sub(half)..];
        joined.extend(std::iter::repeat_n(0, half - number.len()).chain(number.iter().copied()));
        rest = after;
    }
    Some(joined)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_signed_numbers_get_one_length() {
        assert_eq!(side_by_side(&[0x30, 8, 2, 1, 7, 2, 3, 0, 0x80, 9], 2).unwrap(), [0, 7, 0x80, 9]);
    }
}
