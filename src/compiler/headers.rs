//! Hashes every file that a compile might read. NVRTC cannot list them, and a cache hit must not
//! load NVRTC.
//!
//! A name is followed into all the folders that have it. So the scan also sees a new header that
//! hides the one in use, and a header that only `#include_next` reaches.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use blake3::Hash;

use super::arguments::Arguments;
use super::directives::{FileReference, file_references};
use crate::cuda::nvrtc::Program;
use crate::error::{Error, Result};

const MAX_FILE_SIZE: u64 = 256 << 20;

/// For each file, by its path as NVRTC would spell it, a hash of all that affects the code.
pub(crate) type HeaderHashes = BTreeMap<Vec<u8>, Hash>;

/// NVIDIA's libraries, each with a file that tells it from a user's folder of that name. Their
/// macros are trusted to name only their own headers, and to wrap `__has_include` only in a name
/// that [`file_references`] knows.
const TRUSTED: [(&str, &str); 3] =
    [("thrust", "version.h"), ("cub", "version.cuh"), ("cuda", "std/version")];

/// Hashes the files that the program may include. Fails if only the preprocessor can tell which.
pub(crate) fn read(program: &Program, arguments: &Arguments) -> Result<HeaderHashes> {
    let with_times = arguments.records_paths;
    let mut scan = HeaderScan { folders: &arguments.folders, with_times, ..HeaderScan::default() };
    scan.scan(program.file_name.to_bytes(), program.source.to_bytes())?;
    for header in program.headers {
        scan.scan(header.name.to_bytes(), header.text.to_bytes())?;
    }
    arguments.pre_includes.iter().for_each(|name| scan.look_for(name, Some(b"")));
    while let Some(path) = scan.pending.pop() {
        scan.visit(&path).map_err(|error| error.during(as_path(&path).display()))?;
    }
    Ok(scan.found)
}

/// A file's device and inode.
type FileId = (u64, u64);

#[derive(Default)]
struct HeaderScan<'a> {
    folders: &'a [Vec<u8>],
    with_times: bool,
    pending: Vec<Vec<u8>>,
    tried: HashSet<Vec<u8>>,
    /// Each hash, by the ids of the file and its folder, since `..` gives one file endless paths.
    scanned: HashMap<[FileId; 2], Hash>,
    /// The first path of each file, because `#pragma once` treats a link and a copy differently.
    first_paths: HashMap<FileId, Vec<u8>>,
    /// The trusted libraries whose files have all been queued.
    libraries: HashSet<PathBuf>,
    found: HeaderHashes,
}

impl HeaderScan<'_> {
    /// Queues `name` in each folder of the search path, after the including file's folder `beside`.
    fn look_for(&mut self, name: &[u8], beside: Option<&[u8]>) {
        for folder in beside.into_iter().chain(self.folders.iter().map(Vec::as_slice)) {
            let path = as_path(folder).join(as_path(name)).into_os_string().into_encoded_bytes();
            if self.tried.insert(path.clone()) {
                self.pending.push(path);
            }
        }
    }

    fn visit(&mut self, path: &[u8]) -> Result<()> {
        let metadata = match fs::metadata(as_path(path)) {
            Err(error) if means_absent(&error) => return Ok(()),
            Ok(metadata) if metadata.is_dir() => return Ok(()),
            metadata => metadata?,
        };
        if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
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
        let time = if self.with_times { metadata.mtime() } else { 0 };
        let first_path = self.first_paths.entry(identity[0]).or_insert_with(|| path.to_vec());
        let facts = [hash.as_bytes(), &time.to_le_bytes()[..], first_path].concat();
        self.found.insert(path.to_vec(), blake3::hash(&facts));
        Ok(())
    }

    fn scan(&mut self, path: &[u8], text: &[u8]) -> Result<()> {
        for reference in file_references(text) {
            if let FileReference::File { name, is_quoted } = reference {
                self.look_for(&name, is_quoted.then(|| folder_of(path)));
                continue;
            }
            let Some(library) = trusted_library_of(path) else {
                let reason = "only the preprocessor can tell a header that it asks for";
                return Err(Error::invalid(reason).with_remedy("name it without a macro"));
            };
            if reference == FileReference::UnknownFile && self.libraries.insert(library.clone()) {
                let (root, name) = (library.with_file_name(""), library.file_name());
                self.look_for_all_in(&root, name.unwrap_or_default().as_ref())?;
            }
        }
        Ok(())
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

fn trusted_library_of(path: &[u8]) -> Option<PathBuf> {
    let is_trusted = |folder: &&Path| {
        TRUSTED.iter().any(|(name, marker)| folder.ends_with(name) && folder.join(marker).is_file())
    };
    as_path(path).canonicalize().ok()?.ancestors().find(is_trusted).map(Path::to_owned)
}

/// Returns whether NVRTC would skip the file too, as it does in a folder that may not be searched.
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
