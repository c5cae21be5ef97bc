//! The paths and URLs of a format's files, and telling when a file has changed.

use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::array::buffers;
use crate::config::{CompatMode, local_path};
use crate::error::{Cause, Error, Kind, Native, Result};
use crate::storage::remote::{
    RemoteFile, RemoteOptions, RetryControl, as_url, display_path, folders_beside, keys_beside,
    remove_object,
};
use crate::storage::{Draft, MemoryStore, OpenMode, PosixFile, Store};

/// A local path or a URL, with the permissions or the server options for opening files there.
#[derive(Clone)]
pub(crate) struct StorePath {
    /// A local path is absolute, so that a change of the working directory does not affect it.
    path: PathBuf,
    permissions: u32,
    server: Option<(Arc<RemoteOptions>, RetryControl)>,
    /// Set for a name within the file at `path`.
    entry: Option<(Arc<dyn Archive>, String)>,
}

/// A file that holds folders and files, which can only be read. A missing name gives ENOENT.
pub(crate) trait Archive: Send + Sync {
    /// Reads a whole file and verifies it, if `check` accepts its size.
    fn read(
        &self,
        name: &str,
        check: &dyn Fn(u64) -> Result<()>,
        retry: Option<&RetryControl>,
    ) -> Result<Vec<u8>>;

    /// Returns a store that has a file's bytes, and their range in it.
    fn open(&self, name: &str, retry: Option<&RetryControl>) -> Result<(Arc<Store>, Range<u64>)>;

    /// Returns the names of the folders in a folder.
    fn folders(&self, folder: &str) -> Vec<String>;

    /// Fails if the archive has been written to since it was opened.
    fn check_unchanged(&self) -> Result<()>;
}

/// A file's device, inode and creation time. The time tells it from a later file with its inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId(u64, u64, Option<SystemTime>);

impl FileId {
    /// Identifies a file or a folder by its metadata.
    pub fn of(found: &Metadata) -> Self {
        Self(found.dev(), found.ino(), found.created().ok())
    }

    /// Returns a key that sorts files alike on all machines, whose device numbers may differ.
    pub fn order(self) -> (u64, u64) {
        (self.1, self.0)
    }

    /// Identifies the file of a local store.
    pub fn of_store(store: &Store) -> Result<Self> {
        Ok(Self::of(&store.require_local()?.file().metadata()?))
    }
}

/// A value that changes whenever the contents of a file or an object do.
#[derive(Clone, PartialEq)]
pub(crate) enum FileVersion {
    Local(FileId, u64, Option<SystemTime>),
    Remote(u64, Option<String>),
    /// A copy in memory.
    Copy,
}

impl FileVersion {
    /// Returns the current version of a local file, or the opened version of a remote one.
    pub fn of(store: &Store) -> Result<Self> {
        if let Some(object) = store.remote() {
            return Ok(Self::Remote(store.size()?, object.version_tag()));
        }
        let Some(file) = store.local() else { return Ok(Self::Copy) };
        let found = file.file().metadata()?;
        Ok(Self::Local(FileId::of(&found), found.len(), found.modified().ok()))
    }
}

/// Returns whether the error means "no such file". A missing bucket or ENOTDIR does not.
fn is_absent(error: &Error) -> bool {
    let is_of_server =
        matches!(error.native, Native::Http(_)) && error.cause != Cause::MissingBucket;
    error.kind == Kind::NotFound && (error.is_errno(libc::ENOENT) || is_of_server)
}

/// Turns the error for a missing file into None.
pub(crate) fn unless_absent<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if is_absent(&error) { Ok(None) } else { Err(error) })
}

impl StorePath {
    /// Checks a path or a URL from the application, and expands a leading `~`.
    pub fn new(
        path: &Path,
        permissions: u32,
        remote: &RemoteOptions,
        retry: RetryControl,
    ) -> Result<Self> {
        if as_url(path).is_some() {
            // The option gives the size of one file, and an array has many.
            let options = Arc::new(RemoteOptions { size: None, ..remote.clone() });
            return Ok(Self {
                path: path.into(),
                permissions,
                server: Some((options, retry)),
                entry: None,
            });
        }
        remote.check_local()?;
        // Only an empty path fails without an errno.
        let errno = |error: std::io::Error| error.raw_os_error().unwrap_or(libc::ENOENT);
        let path = local_path(path);
        // An unexpanded `~user` or `$NAME` would otherwise be created as a folder.
        if let Some(first) =
            path.iter().next().filter(|first| matches!(first.as_bytes(), [b'~' | b'$', _, ..]))
            && !Path::new(first).exists()
            && first != path.as_os_str()
        {
            let message =
                format!("there is no folder {first:?}, and no shell has expanded that name");
            return Err(Error::invalid(message).with_remedy("give the whole path"));
        }
        let path = std::path::absolute(path).map_err(|error| Error::from_errno(errno(error)))?;
        Ok(Self { path, permissions, server: None, entry: None })
    }

    /// Returns the local path, or None for a URL and within an archive.
    pub fn local(&self) -> Option<&Path> {
        (self.server.is_none() && self.entry.is_none()).then_some(&self.path)
    }

    /// Returns the top folder of an archive, which is the file at this path.
    pub fn within(&self, archive: Arc<dyn Archive>) -> Self {
        Self { entry: Some((archive, String::new())), ..self.clone() }
    }

    /// Returns the archive that the path lies in.
    pub fn archive(&self) -> Option<&dyn Archive> {
        self.entry.as_ref().map(|(archive, _)| &**archive)
    }

    fn retry(&self) -> Option<&RetryControl> {
        self.server.as_ref().map(|(_, retry)| retry)
    }

    /// Returns the path for messages, without any credentials.
    pub fn display(&self) -> String {
        display_path(&self.path)
    }

    /// Returns another path with the same options.
    pub fn at(&self, path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            permissions: self.permissions,
            server: self.server.clone(),
            entry: None,
        }
    }

    /// Uses a request's retry control, so that the request can interrupt files opened from here.
    pub fn with_retry(mut self, retry: Option<&RetryControl>) -> Self {
        self.server.iter_mut().zip(retry).for_each(|((_, own), retry)| *own = retry.clone());
        self
    }

    /// Returns a URL's text without a trailing slash, its query, and whether names are escaped in
    /// it.
    fn url_parts(&self) -> (String, String, bool) {
        let url = self.path.to_string_lossy();
        let scheme = url.split(':').next().unwrap_or_default().to_ascii_lowercase();
        let is_web = scheme.starts_with("http") || scheme.ends_with("webhdfs");
        let (stem, query) =
            url.split_at(url.find(['?', '#']).filter(|_| is_web).unwrap_or(url.len()));
        (stem.trim_end_matches('/').into(), query.into(), is_web)
    }

    /// Appends `names`, which has slashes between its parts and may be empty.
    pub fn join(&self, names: &str) -> Self {
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');
        if names.is_empty() {
            return self.clone();
        }
        if let Some((archive, folder)) = &self.entry {
            let name = if folder.is_empty() { names.into() } else { format!("{folder}/{names}") };
            return Self { entry: Some((archive.clone(), name)), ..self.at(&self.path) };
        }
        if self.server.is_none() {
            return self.at(self.path.join(names));
        }
        match self.url_parts() {
            (stem, query, true) => {
                self.at(format!("{stem}/{}{query}", utf8_percent_encode(names, ESCAPED)))
            }
            (stem, ..) => self.at(format!("{stem}/{names}")),
        }
    }

    /// Returns the parent folder.
    pub fn folder(&self) -> Self {
        if self.server.is_none() {
            return self.at(self.path.parent().unwrap_or(&self.path));
        }
        let (stem, query, _) = self.url_parts();
        self.at(format!("{}{query}", stem.rsplit_once('/').map_or(&*stem, |(folder, _)| folder)))
    }

    /// Returns the parent folder and the name in it, or None at the top of the file system or
    /// bucket.
    pub fn split(&self) -> Option<(Self, String)> {
        if self.server.is_none() {
            return Some((self.at(self.path.parent()?), self.path.file_name()?.to_str()?.into()));
        }
        let (stem, _, is_web) = self.url_parts();
        let (_, name) = stem.split_once("://")?.1.rsplit_once('/')?;
        let name = if is_web { percent_decode_str(name).decode_utf8_lossy() } else { name.into() };
        Some((self.folder(), name.into()))
    }

    /// Returns the extension in lower case, or an empty string.
    pub fn extension(&self) -> String {
        let path = PathBuf::from(self.display());
        path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
    }

    /// Opens the file, without any CUDA call. A missing remote file fails only at its first use.
    pub fn open(&self, mode: OpenMode) -> Result<Store> {
        let Some((options, retry)) = &self.server else {
            return PosixFile::open(&self.path, mode, self.permissions, CompatMode::On)
                .map(Store::Local);
        };
        let url = self.path.as_os_str().as_bytes();
        RemoteFile::open(url, mode, options, retry.clone(), false).map(Store::Remote)
    }

    /// Opens the file for reading, also within an archive. Returns a store, and the file's range in it.
    pub fn open_range(&self) -> Result<(Arc<Store>, Range<u64>)> {
        if let Some((archive, name)) = &self.entry {
            return archive.open(name, self.retry());
        }
        let store = Arc::new(self.open(OpenMode::READ)?);
        store.size().map(|size| (store, 0..size))
    }

    /// Returns whether this is an entry of a zip file, whose checksum only a whole read verifies.
    pub fn is_in_zip(&self) -> bool {
        self.entry.is_some()
    }

    /// Reads the whole file, if `check` accepts its size. A remote file of up to `likely` bytes
    /// takes one request. The returned store stands for the version that was read.
    pub fn read(&self, likely: u64, check: impl Fn(u64) -> Result<()>) -> Result<(Vec<u8>, Store)> {
        if let Some((archive, name)) = &self.entry {
            let no_file = Store::Memory(MemoryStore::Owned(Vec::new()));
            return Ok((archive.read(name, &check, self.retry())?, no_file));
        }
        let store = self.open(OpenMode::READ)?;
        let mut bytes = buffers::take(if self.server.is_some() { likely as usize } else { 0 })?;
        let count = store.read_into(0, &mut bytes, None)?;
        let size = store.size()?;
        check(size)?;
        bytes.resize(size as usize, 0);
        let rest = store.read_into(count as u64, &mut bytes[count..], None)?;
        bytes.truncate(count + rest);
        Ok((bytes, store))
    }

    /// Returns the names of the folders in this one, or None if the server cannot list them.
    pub fn folders(&self) -> Result<Option<Vec<String>>> {
        if let Some((archive, name)) = &self.entry {
            return Ok(Some(archive.folders(name)));
        }
        if let Some((options, retry)) = &self.server {
            return folders_beside(self.join("-").path.as_os_str().as_bytes(), options, retry);
        }
        let mut folders = Vec::new();
        for entry in self.path.read_dir()? {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let found = entry.path().metadata().map_err(|error| Error::from(error).during(&name));
            if unless_absent(found)?.is_some_and(|found| found.is_dir()) {
                folders.push(name);
            }
        }
        Ok(Some(folders))
    }

    /// Returns the paths of all files below this folder, or None if the server cannot list them.
    pub fn files(&self) -> Result<Option<Vec<String>>> {
        if let Some((options, retry)) = &self.server {
            return keys_beside(self.join("-").path.as_os_str().as_bytes(), options, retry);
        }
        let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in self.path.join(&folder).read_dir()? {
                let entry = entry?;
                let path = format!("{folder}{}", entry.file_name().to_string_lossy());
                let kind = entry.file_type()?;
                match kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()) {
                    true => folders.push(path + "/"),
                    false => files.push(path),
                }
            }
        }
        Ok(Some(files))
    }

    /// Removes the file or the object.
    pub fn remove(&self) -> Result<()> {
        match &self.server {
            Some((options, retry)) => {
                remove_object(self.path.as_os_str().as_bytes(), options, retry)
            }
            None => Ok(std::fs::remove_file(&self.path)?),
        }
    }

    /// Starts a local file that appears only when the draft is renamed.
    pub fn draft(&self, mode: OpenMode) -> Result<(PosixFile, Draft)> {
        Draft::begin(&self.path, mode, self.permissions, CompatMode::On)
    }
}
