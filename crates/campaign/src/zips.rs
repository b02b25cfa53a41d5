//! Lets a zip stand wherever a run or a folder of runs can. It is unpacked in a temporary folder, which messages call by
//! the zip's name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use campaign_evidence::archive::{Limits, has_zip_name, is_zip, unpack};
use campaign_evidence::layout;
use tempfile::TempDir;

use crate::console::Console;
use crate::exit::Unable;

/// What has been unpacked stays for as long as this does.
pub struct Zips<'c> {
    console: &'c Console,
    unpacked: Vec<(PathBuf, TempDir)>,
}

/// The zip that `path` is, or leads into.
pub fn zip_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|start| start.exists()).filter(|start| is_zip(start))
}

/// The only zip in a folder that holds no run.
fn sole_zip_in(folder: &Path) -> Option<PathBuf> {
    let zips = campaign_verify::zips_in(folder);
    <[PathBuf; 1]>::try_from(zips).ok().filter(|_| campaign_verify::discover(folder).is_err()).map(|[sole]| sole)
}

/// For a command that changes a run.
pub fn refuse_zip(path: &Path) -> Result<&Path> {
    match zip_of(path) {
        Some(zip) => bail!("{} is a zip, which is never changed; unpack it first", zip.display()),
        None => Ok(path),
    }
}

pub fn limits() -> Result<Limits> {
    let mut limits = Limits::default();
    if let Some(given) = std::env::var_os(Limits::VARIABLE) {
        let mib: Option<u32> = given.to_str().and_then(|text| text.parse().ok());
        limits.bytes = u64::from(mib.with_context(|| format!("{} must be a number of MiB", Limits::VARIABLE))?) << 20;
    }
    Ok(limits)
}

impl<'c> Zips<'c> {
    pub fn new(console: &'c Console) -> Zips<'c> {
        Zips { console, unpacked: Vec::new() }
    }

    /// Where `path` is on disk. One that has nothing to do with a zip stays as it is.
    pub fn tree(&mut self, path: &Path) -> Result<PathBuf> {
        let Some(zip) = zip_of(path) else { return Ok(path.to_owned()) };
        let mut place = self.unpack(zip, zip)?;
        let folder = place.clone();
        place.extend(path.strip_prefix(zip)?);
        // A CI service puts its own zip around ours. No third is opened, so that the limit on size means something.
        let place = if place == folder { sole_zip_in(&folder).unwrap_or(place) } else { place };
        let Some(inner) = zip_of(&place).filter(|inner| has_zip_name(inner)) else { return Ok(place) };
        let mut inner_place = self.unpack(inner, &zip.join(inner.strip_prefix(&folder)?))?;
        inner_place.extend(place.strip_prefix(inner)?);
        Ok(inner_place)
    }

    pub fn trees(&mut self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        paths.iter().map(|path| self.tree(path)).collect()
    }

    /// As [`Zips::trees`], for a command that takes any file. An Office file starts as a zip does, so here the name decides.
    pub fn files(&mut self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let place_of = |path: &PathBuf| match zip_of(path) {
            Some(zip) if has_zip_name(zip) => self.tree(path),
            _ => Ok(path.clone()),
        };
        paths.iter().map(place_of).collect()
    }

    /// As [`Zips::tree`], for a command that takes one run: the zip's only one, or else the one that its only pointer names.
    pub fn run(&mut self, path: &Path) -> Result<PathBuf> {
        let place = self.tree(path)?;
        if !is_zip(path) && (place == path || !has_zip_name(path)) {
            return Ok(place);
        }
        let targets = campaign_verify::discover(&place)?;
        let pointers: Vec<&Path> = targets.iter().filter_map(|target| target.pointer_path()).collect();
        match (pointers.as_slice(), targets.as_slice()) {
            ([pointer], _) => Ok(pointer.to_path_buf()),
            (_, [only]) => Ok(only.path.clone()),
            _ => bail!(
                "{} holds {} runs; name one, as in {}",
                path.display(),
                targets.len(),
                pointers.first().copied().or(targets.first().map(|target| &*target.path)).unwrap_or(&place).display()
            ),
        }
    }

    /// Messages call it `shown`.
    fn unpack(&mut self, zip: &Path, shown: &Path) -> Result<PathBuf> {
        // It lies one level down, so that the folder above it is ours too.
        let folder_in = |temporary: &TempDir| temporary.path().join("zip");
        if let Some((_, temporary)) = self.unpacked.iter().find(|(known, _)| known == zip) {
            return Ok(folder_in(temporary));
        }
        let unable =
            |error| Unable(format!("cannot make a folder to unpack {} in: {error}; set TMPDIR", zip.display()));
        let temporary = tempfile::Builder::new().prefix(layout::PARTIAL).tempdir().map_err(unable)?;
        let folder = folder_in(&temporary);
        campaign_os::create_private_dir(&folder).map_err(unable)?;
        self.console.rename(&folder, shown);
        unpack(zip, &folder, limits()?)?;
        self.unpacked.push((zip.to_owned(), temporary));
        Ok(folder)
    }
}
