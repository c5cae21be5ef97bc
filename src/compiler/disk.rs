//! The cache on disk. It takes no lock, which a stopped rank could keep, and no failure of it is a
//! compile's.
//!
//! An entry is a checksum, a line of JSON with the log and the symbols, and the image. It gets its
//! name when it is whole. The checksum is keyed, so an entry under another's name is damaged too.

use std::cmp::Reverse;
use std::ffi::{CString, OsStr};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::key::Key;
use crate::config::Settings;
use crate::cuda::nvrtc::Code;

const WHOLE: &str = ".kvikio-kernel";
const PARTIAL: &str = ".kvikio-kernel-part";
/// Each store lists them all.
const MOST_ENTRIES: usize = 4096;
/// A use is noted in an entry's time only this often, to spare a shared file system.
const AGE_STEP: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Disk {
    pub folder: &'static Path,
    most_bytes: u64,
}

impl Disk {
    pub fn of(settings: &Settings) -> Option<Self> {
        let (folder, most_bytes) = (settings.kernel_cache_dir, settings.kernel_cache_size as u64);
        (!folder.is_empty() && most_bytes > 0).then(|| Self { folder: folder.as_ref(), most_bytes })
    }

    fn path_of(self, key: Key) -> PathBuf {
        self.folder.join(format!("{key}{WHOLE}"))
    }

    pub fn load(self, key: Key) -> Option<Code> {
        let report = |error: &io::Error| {
            if error.kind() != ErrorKind::NotFound {
                log::warn!("compiling again, in place of {}: {error}", self.path_of(key).display());
            }
        };
        self.read(key).inspect_err(report).ok()
    }

    fn read(self, key: Key) -> io::Result<Code> {
        // Opening a pipe must not block.
        let file =
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.path_of(key))?;
        let metadata = file.metadata()?;
        let mut entry = Vec::new();
        (&file).take(metadata.len().min(self.most_bytes)).read_to_end(&mut entry)?;
        let code = decode(key, &entry).ok_or_else(|| io::Error::other("the entry is damaged"))?;
        if metadata.modified()?.elapsed().unwrap_or_else(|ahead| ahead.duration()) > AGE_STEP {
            // Only its owner may.
            let _ = file.set_modified(SystemTime::now());
        }
        Ok(code)
    }

    pub fn store(self, key: Key, code: &Code) {
        if let Err(error) = self.write(key, &encode(key, code)).and_then(|()| self.trim(key)) {
            log::warn!("the kernel cache in {} is not kept up: {error}", self.folder.display());
        }
    }

    fn write(self, key: Key, entry: &[u8]) -> io::Result<()> {
        if entry.len() as u64 > self.most_bytes {
            return Err(io::Error::other("the code is larger than KVIKIO_KERNEL_CACHE_SIZE"));
        }
        // Whoever can write here chooses what the GPU runs.
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder)?;
        let mut partial = (tempfile::Builder::new().prefix(&format!("{key}.")).suffix(PARTIAL))
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(self.folder)?;
        partial.write_all(entry)?;
        partial.persist(self.path_of(key))?;
        Ok(())
    }

    /// Keeps the entries that were used last. Partial ones count, since a killed rank leaves them.
    fn trim(self, newest: Key) -> io::Result<()> {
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
        let (mut count, mut room) = (0, self.most_bytes);
        for (_, path, size) in entries {
            if count < MOST_ENTRIES && size <= room {
                (count, room) = (count + 1, room - size);
            } else {
                // Another rank may have been faster.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// The folder may hold the user's own files too.
fn is_entry(name: &OsStr) -> bool {
    [WHOLE, PARTIAL].iter().any(|suffix| name.as_encoded_bytes().ends_with(suffix.as_bytes()))
}

fn encode(key: Key, code: &Code) -> Vec<u8> {
    let mut body = serde_json::to_vec(&(&code.log, &code.symbols)).expect("bytes are valid JSON");
    body.push(b'\n');
    body.extend_from_slice(&code.image);
    [blake3::keyed_hash(key.as_bytes(), &body).as_bytes(), &body[..]].concat()
}

fn decode(key: Key, entry: &[u8]) -> Option<Code> {
    let (checksum, body) = entry.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    if blake3::keyed_hash(key.as_bytes(), body) != *checksum {
        return None;
    }
    let end = memchr::memchr(b'\n', body)?;
    let (log, symbols): (CString, Vec<CString>) = serde_json::from_slice(&body[..end]).ok()?;
    Some(Code { image: body[end + 1..].to_vec(), log, symbols })
}
