//! Compiled code on disk, so that a program's next start need not compile it again.
//!
//! A file is named after its key. It holds a checksum, the linker names, a NUL, and the code. The
//! checksum covers the key too, so a file that is damaged, misplaced or half written by another
//! process is simply not a hit. No failure here is an error.

use crate::nvrtc::{Compiled, Nvrtc, Output, Source};
use crate::toolkit;
use etcetera::BaseStrategy;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};
use xxhash_rust::xxh3::Xxh3;

const EXTENSION: &str = "kernels";
/// Past this size the oldest files are removed.
const MAX_BYTES: u64 = 512 << 20;

fn digest(value: impl Hash) -> u128 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.digest128()
}

fn folder() -> Option<PathBuf> {
    match std::env::var_os("GRAPH_RUNTIME_CACHE").filter(|value| !value.is_empty()) {
        Some(value) if value == "off" || value == "0" => None,
        Some(folder) => Some(folder.into()),
        None => Some(
            etcetera::choose_base_strategy()
                .ok()?
                .cache_dir()
                .join("graph-runtime"),
        ),
    }
}

pub(super) fn is_on() -> bool {
    folder().is_some()
}

/// What a result depends on besides its source: NVRTC's exact build, which only the PTX that it
/// writes tells, and the toolkit's headers.
fn installation(nvrtc: Nvrtc) -> Option<u128> {
    let empty = Source {
        text: String::new(),
        headers: Vec::new(),
        options: Vec::new(),
        names: Vec::new(),
        output: Output::Ptx,
    };
    let build = nvrtc.compile(&empty).ok()?.ok()?.image;
    let walk = |folder| {
        walkdir::WalkDir::new(folder)
            .follow_links(true)
            .sort_by_file_name()
    };
    let stamp = |file: walkdir::DirEntry| {
        let metadata = file.metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok(), file.into_path()))
    };
    // The last folder holds the others.
    let files = toolkit::include_folders().pop().into_iter().flat_map(walk);
    let headers: Vec<_> = files.flatten().filter_map(stamp).collect();
    Some(digest((build, headers)))
}

pub(super) struct Entry {
    folder: PathBuf,
    key: u128,
}

impl Entry {
    /// The entry for whatever `key` describes in full. `None` if the cache is off.
    pub fn new(key: impl Hash) -> Option<Self> {
        Some(Self {
            folder: folder()?,
            key: digest((env!("CARGO_PKG_VERSION"), key)),
        })
    }

    /// The entry for a source that reads no files but the toolkit's.
    pub fn of(nvrtc: Nvrtc, source: &Source) -> Option<Self> {
        static INSTALLATION: OnceLock<Option<u128>> = OnceLock::new();
        folder()?;
        let installation = (*INSTALLATION.get_or_init(|| installation(nvrtc)))?;
        Self::new((installation, source))
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{:032x}.{EXTENSION}", self.key))
    }

    fn checksum(&self, contents: &[u8]) -> [u8; 16] {
        digest((self.key, contents)).to_le_bytes()
    }

    pub fn read(&self) -> Option<Compiled> {
        let bytes = fs::read(self.path()).ok()?;
        let (checksum, contents) = bytes.split_first_chunk()?;
        if *checksum != self.checksum(contents) {
            return None;
        }
        let (names, image) = contents.split_at(contents.iter().position(|&byte| byte == 0)?);
        Some(Compiled {
            image: image[1..].to_vec(),
            names: str::from_utf8(names)
                .ok()?
                .lines()
                .map(String::from)
                .collect(),
        })
    }

    pub fn write(&self, compiled: &Compiled) {
        let contents = [compiled.names.join("\n").as_bytes(), &[0], &compiled.image].concat();
        let bytes = [&self.checksum(&contents)[..], &contents].concat();
        let written = fs::create_dir_all(&self.folder)
            .and_then(|()| fs::write(self.path(), bytes))
            .and_then(|()| trim(&self.folder, MAX_BYTES));
        if let Err(error) = written {
            log::debug!("cannot keep kernels in {}: {error}", self.folder.display());
        }
    }
}

/// Removes the cache's oldest files until the rest fit.
fn trim(folder: &Path, max_bytes: u64) -> io::Result<()> {
    let describe = |file: fs::DirEntry| {
        let path = file.path();
        let metadata = file.metadata().ok()?;
        let is_ours = path.extension()? == EXTENSION && path.file_stem()?.len() == 32;
        is_ours.then_some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut files: Vec<_> = folder.read_dir()?.flatten().filter_map(describe).collect();
    files.sort();
    let mut total = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        total += bytes;
        if total > max_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, SystemTime};

    #[test]
    fn only_its_own_oldest_files_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |key| Entry {
            folder: folder.path().to_owned(),
            key,
        };
        let paths = [
            folder.path().join("notes.kernels"),
            entry(2).path(),
            entry(1).path(),
        ];
        for (age, path) in paths.iter().rev().enumerate() {
            fs::write(path, [0; 10]).unwrap();
            let time = SystemTime::now() - Duration::from_secs(60 * age as u64);
            fs::File::open(path).unwrap().set_modified(time).unwrap();
        }
        trim(folder.path(), 15).unwrap();
        assert_eq!(paths.map(|path| path.exists()), [true, false, true]);
    }
}
