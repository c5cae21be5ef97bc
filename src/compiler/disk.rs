//! The cache on disk. A failure of the cache never fails a compile. There is no lock, since a
//! stopped rank could keep it forever.
//!
//! An entry is a checksum, a line of JSON with the log and the symbols, and the image. An entry is
//! renamed into place once it is complete. The checksum is keyed, so an entry under another key's
//! name counts as damaged too.

use std::cmp::Reverse;
use std::ffi::{CString, OsStr};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::key::CacheKey;
use crate::config::Settings;
use crate::cuda::nvrtc::CompiledCode;

const SUFFIX: &str = ".kvikio-kernel";
const PARTIAL_SUFFIX: &str = ".kvikio-kernel-part";
/// The most entries in the folder, which is limited because each store lists them all.
const MAX_ENTRIES: usize = 4096;
/// An entry's modification time is updated at most this often, to spare a shared file system.
const AGE_STEP: Duration = Duration::from_secs(600);

/// The cache's folder, and its size limit.
#[derive(Clone, Copy)]
pub(crate) struct DiskCache {
    pub folder: &'static Path,
    max_bytes: u64,
}

impl DiskCache {
    /// Returns the cache that the settings name, or `None` if they turn it off.
    pub fn of(settings: &Settings) -> Option<Self> {
        let (folder, max_bytes) = (settings.kernel_cache_dir, settings.kernel_cache_size as u64);
        (!folder.is_empty() && max_bytes > 0).then(|| Self { folder: folder.as_ref(), max_bytes })
    }

    fn path_of(self, key: CacheKey) -> PathBuf {
        self.folder.join(format!("{key}{SUFFIX}"))
    }

    /// Returns the cached code, or `None` if the entry is missing, unreadable or damaged.
    pub fn load(self, key: CacheKey) -> Option<CompiledCode> {
        let report = |error: &io::Error| {
            if error.kind() != ErrorKind::NotFound {
                log::warn!("compiling again, in place of {}: {error}", self.path_of(key).display());
            }
        };
        self.read(key).inspect_err(report).ok()
    }

    fn read(self, key: CacheKey) -> io::Result<CompiledCode> {
        // Opening a pipe must not block.
        let file =
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.path_of(key))?;
        let metadata = file.metadata()?;
        let mut entry = Vec::new();
        (&file).take(metadata.len().min(self.max_bytes)).read_to_end(&mut entry)?;
        let code = decode(key, &entry).ok_or_else(|| io::Error::other("the entry is damaged"))?;
        if metadata.modified()?.elapsed().unwrap_or_else(|ahead| ahead.duration()) > AGE_STEP {
            // This fails for another user's entry.
            let _ = file.set_modified(SystemTime::now());
        }
        Ok(code)
    }

    /// Adds an entry, and evicts others to stay within the limits. A failure is only logged.
    pub fn store(self, key: CacheKey, code: &CompiledCode) {
        if let Err(error) = self.write(key, &encode(key, code)).and_then(|()| self.trim(key)) {
            log::warn!("the kernel cache in {} is not kept up: {error}", self.folder.display());
        }
    }

    fn write(self, key: CacheKey, entry: &[u8]) -> io::Result<()> {
        if entry.len() as u64 > self.max_bytes {
            return Err(io::Error::other("the code is larger than KVIKIO_KERNEL_CACHE_SIZE"));
        }
        // Whoever can write here chooses what the GPU runs.
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder)?;
        let mut partial =
            (tempfile::Builder::new().prefix(&format!("{key}.")).suffix(PARTIAL_SUFFIX))
                .permissions(Permissions::from_mode(0o644))
                .tempfile_in(self.folder)?;
        partial.write_all(entry)?;
        partial.persist(self.path_of(key))?;
        Ok(())
    }

    /// Evicts the least recently used entries, including partial ones that a killed rank has left.
    fn trim(self, newest: CacheKey) -> io::Result<()> {
        // Another node's clock may be wrong.
        let (newest, latest) = (self.path_of(newest), SystemTime::now() + AGE_STEP);
        let mut entries: Vec<_> = (fs::read_dir(self.folder)?.flatten())
            .filter(|entry| is_entry(&entry.file_name()))
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                let (path, used) =
                    (entry.path(), metadata.modified().ok().filter(|&at| at < latest));
                Some((Reverse((path == newest, used)), path, metadata.len()))
            })
            .collect();
        entries.sort_unstable();
        let (mut count, mut room) = (0, self.max_bytes);
        for (_, path, size) in entries {
            if count < MAX_ENTRIES && size <= room {
                (count, room) = (count + 1, room - size);
            } else {
                // Another rank may have been faster.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// Returns whether a file is the cache's, since the folder may hold the user's own files too.
fn is_entry(name: &OsStr) -> bool {
    [SUFFIX, PARTIAL_SUFFIX]
        .iter()
        .any(|suffix| name.as_encoded_bytes().ends_with(suffix.as_bytes()))
}

fn encode(key: CacheKey, code: &CompiledCode) -> Vec<u8> {
    let mut body = serde_json::to_vec(&(&code.log, &code.symbols)).expect("bytes are valid JSON");
    body.push(b'\n');
    body.extend_from_slice(&code.image);
    [blake3::keyed_hash(key.as_bytes(), &body).as_bytes(), &body[..]].concat()
}

fn decode(key: CacheKey, entry: &[u8]) -> Option<CompiledCode> {
    let (checksum, body) = entry.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    if blake3::keyed_hash(key.as_bytes(), body) != *checksum {
        return None;
    }
    let end = memchr::memchr(b'\n', body)?;
    let (log, symbols): (CString, Vec<CString>) = serde_json::from_slice(&body[..end]).ok()?;
    Some(CompiledCode { image: body[end + 1..].to_vec(), log, symbols })
}
