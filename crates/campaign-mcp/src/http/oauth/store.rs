//! The tokens of a login, in one file for each server, outside any run.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use campaign_evidence::sha256_hex;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::error::AuthError;

/// Another run holds the lock for one request to the issuer.
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// Where tokens come from, and for whom.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub issuer: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    /// The client's secret goes into the form, and not into a header.
    pub posts_secret: bool,
    pub resource: String,
    pub client_id: String,
    /// From a registration. A protocol's own is never stored.
    pub client_secret: Option<String>,
    /// As they were asked for.
    pub scopes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub source: Source,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// In milliseconds since 1970. It is a little before the token expires.
    pub renew_at: Option<i64>,
}

impl Tokens {
    pub fn are_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= chrono::Utc::now().timestamp_millis())
    }
}

pub struct Store {
    folder: Option<PathBuf>,
    name: String,
}

pub fn is_logged_in(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| Store::of(&url).load().is_ok_and(|tokens| tokens.is_some()))
}

/// No message names the folder, since messages reach the evidence.
fn unusable(error: impl ToString) -> AuthError {
    AuthError::Store(error.to_string())
}

impl Store {
    /// The name is a hash, since a URL can hold a credential.
    pub fn of(url: &Url) -> Store {
        let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let state = given.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        Store {
            folder: state.map(|state| state.join("campaign/tokens")),
            name: format!("{}.json", &sha256_hex(url.as_str().as_bytes())[..24]),
        }
    }

    pub fn load(&self) -> Result<Option<Tokens>, AuthError> {
        let Some(folder) = &self.folder else { return Ok(None) };
        match fs::read(folder.join(&self.name)) {
            Ok(bytes) => serde_json::from_slice(&bytes)
                .map_err(|_| AuthError::DamagedFile(format!("campaign/tokens/{}", self.name))),
            Err(error) if [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory].contains(&error.kind()) => Ok(None),
            Err(error) => Err(unusable(error)),
        }
    }

    fn made_folder(&self) -> Result<&PathBuf, AuthError> {
        let folder = self.folder.as_ref().ok_or_else(|| unusable("there is no home folder"))?;
        campaign_os::create_private_dir(folder).map_err(unusable)?;
        Ok(folder)
    }

    /// Keeps other runs from using the refresh token, until the file is dropped.
    pub async fn lock(&self) -> Result<File, AuthError> {
        let file = File::create(self.made_folder()?.join(&self.name).with_extension("lock")).map_err(unusable)?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_PATIENCE => {
                    tokio::time::sleep(BETWEEN_TRIES).await
                }
                Err(TryLockError::WouldBlock) => return Err(unusable("another run has held their lock for a minute")),
                Err(TryLockError::Error(error)) => return Err(unusable(error)),
            }
        }
    }

    /// Whole or not at all, and with mode 0600, as a temporary file has it.
    pub fn save(&self, tokens: &Tokens) -> Result<(), AuthError> {
        let folder = self.made_folder()?;
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(tokens)?)?;
            file.as_file().sync_all()?;
            file.persist(folder.join(&self.name))?;
            io::Result::Ok(())
        };
        write().map_err(|error| unusable(error.kind()))
    }

    /// False if there was nothing.
    pub fn remove(&self) -> Result<bool, AuthError> {
        match self.folder.as_ref().map(|folder| fs::remove_file(folder.join(&self.name))) {
            Some(Ok(())) => Ok(true),
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => Err(unusable(error)),
            _ => Ok(false),
        }
    }
}
