//! Reads every file that a compile might.
//!
//! A name is followed into all the folders that have it. So a header that appears before the one in
//! use, or that only `#include_next` reaches, is seen too.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use blake3::Hash;

use super::arguments::Arguments;
use super::directives::{Mention, mentions};
use crate::cuda::nvrtc::Program;
use crate::error::{Error, Result};

const LARGEST_FILE: u64 = 256 << 20;

/// The hash of each file, by its path as NVRTC would spell it.
pub type Found = BTreeMap<Vec<u8>, Hash>;

/// Fails where the files cannot be told. `toolkit` has the folders of NVIDIA's own headers.
pub fn read(program: &Program, arguments: &Arguments, toolkit: &[PathBuf]) -> Result<Found> {
    let mut walk = Walk { folders: &arguments.folders, toolkit, ..Walk::default() };
    walk.scan(program.file_name.to_bytes(), program.source.to_bytes())?;
    for header in program.headers {
        walk.scan(header.name.to_bytes(), header.text.to_bytes())?;
    }
    arguments.pre_includes.iter().for_each(|name| walk.look_for(name, Some(b"")));
    while let Some(path) = walk.waiting.pop() {
        walk.visit(&path).map_err(|error| error.during(as_path(&path).display()))?;
    }
    Ok(walk.found)
}

#[derive(Default)]
struct Walk<'a> {
    folders: &'a [Vec<u8>],
    toolkit: &'a [PathBuf],
    waiting: Vec<Vec<u8>>,
    tried: HashSet<Vec<u8>>,
    /// By the identities of a file and its folder, since `..` gives one file endless paths.
    scanned: HashMap<[(u64, u64); 2], Hash>,
    libraries: HashSet<PathBuf>,
    found: Found,
}

impl Walk<'_> {
    fn look_for(&mut self, name: &[u8], beside: Option<&[u8]>) {
        for folder in beside.into_iter().chain(self.folders.iter().map(Vec::as_slice)) {
            let path = as_path(folder).join(as_path(name)).into_os_string().into_encoded_bytes();
            if self.tried.insert(path.clone()) {
                self.waiting.push(path);
            }
        }
    }

    fn visit(&mut self, path: &[u8]) -> Result<()> {
        let metadata = match fs::metadata(as_path(path)) {
            Err(error) if means_absent(&error) => return Ok(()),
            Ok(metadata) if metadata.is_dir() => return Ok(()),
            metadata => metadata?,
        };
        if !metadata.is_file() || metadata.len() > LARGEST_FILE {
            return Err(Error::invalid("it is not a plain file of at most 256 MiB"));
        }
        let folder = fs::metadata(as_path(folder_of(path)).join("."))?;
        let identity = [&metadata, &folder].map(|one| (one.dev(), one.ino()));
        let hash = match self.scanned.get(&identity) {
            Some(&hash) => hash,
            None => {
                let text = fs::read(as_path(path))?;
                self.scan(path, &text)?;
                *self.scanned.entry(identity).or_insert(blake3::hash(&text))
            }
        };
        self.found.insert(path.to_vec(), hash);
        Ok(())
    }

    fn scan(&mut self, path: &[u8], text: &[u8]) -> Result<()> {
        for mention in mentions(text) {
            if let Mention::File { name, is_quoted } = mention {
                self.look_for(&name, is_quoted.then(|| folder_of(path)));
                continue;
            }
            let Some((root, library)) = self.library_of(path) else {
                return Err(Error::invalid("it names a header through a macro"));
            };
            // Thrust picks among its own headers in this way. The tests are the wrappers that
            // `mentions` knows.
            if mention == Mention::UnknownFile && self.libraries.insert(root.join(&library)) {
                self.look_for_all_in(&root, &library)?;
            }
        }
        Ok(())
    }

    /// For one of NVIDIA's headers: the toolkit's folder, and the first name below it.
    fn library_of(&self, path: &[u8]) -> Option<(PathBuf, PathBuf)> {
        let real = as_path(path).canonicalize().ok()?;
        self.toolkit.iter().find_map(|root| {
            let library = real.strip_prefix(root).ok()?.iter().next()?;
            // conda puts other packages' headers there too.
            ["thrust", "cub", "cuda"].map(OsStr::new).contains(&library).then_some(())?;
            Some((root.clone(), library.into()))
        })
    }

    fn look_for_all_in(&mut self, root: &Path, folder: &Path) -> Result<()> {
        let mut entries = fs::read_dir(root.join(folder))?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = folder.join(entry.file_name());
            match entry.file_type()?.is_dir() {
                true => self.look_for_all_in(root, &name)?,
                false => self.look_for(name.as_os_str().as_bytes(), None),
            }
        }
        Ok(())
    }
}

/// A folder that may not be searched hides its files from NVRTC too.
fn means_absent(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied | InvalidFilename)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn folder_of(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)]
}
