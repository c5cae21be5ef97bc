//! One copy of NVRTC, which is loaded only when it is needed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use once_cell::race::OnceBox;

use super::guard::guard_call;
use super::signals::SignalGuard;
use super::table::Nvrtc;
use super::{Architecture, CompiledCode, Program, search};
use crate::error::{Cause, Kind, Result};
use crate::process::PerProcess;
use crate::sync::lock;

/// An NVRTC on disk, with the CUDA headers that came with it.
pub struct Installation {
    pub library: PathBuf,
    pub header_folders: Vec<PathBuf>,
    /// A hash that differs between any two builds. NVRTC tells only its major and minor version.
    pub fingerprint: blake3::Hash,
    /// The start of the library's file, to compare with the code that gets loaded.
    head: Vec<u8>,
    loaded: OnceBox<Loaded>,
}

struct Loaded {
    nvrtc: Nvrtc,
    was_replaced: bool,
}

impl Installation {
    /// Finds the NVRTC for a value of the setting NVRTC_LIBRARY. A success is cached.
    pub fn find(chosen: &'static str) -> Result<Arc<Self>> {
        static FOUND: PerProcess<Mutex<HashMap<&str, Arc<Installation>>>> = PerProcess::new();
        let found = FOUND.get_or_init(Mutex::default);
        if let Some(installation) = lock(found).get(chosen) {
            return Ok(installation.clone());
        }
        let fresh = search::library(chosen).and_then(|library| Ok(Self::at(&library)?));
        let fresh = fresh.map_err(|error| {
            let error = error.with_kind(Kind::Unavailable);
            match chosen {
                "" => error,
                _ => error.during(format!("KVIKIO_NVRTC_LIBRARY={chosen:?}")),
            }
        })?;
        Ok(lock(found).entry(chosen).or_insert(Arc::new(fresh)).clone())
    }

    fn at(library: &Path) -> io::Result<Self> {
        // This much holds the addresses and sizes of the segments and the exports.
        const HEAD: u64 = 64 << 10;
        let library = library.canonicalize()?;
        let metadata = fs::metadata(&library)?;
        if !metadata.is_file() {
            return Err(io::Error::other("this is not a file"));
        }
        let mut head = Vec::new();
        File::open(&library)?.take(HEAD).read_to_end(&mut head)?;
        let size = metadata.len().to_le_bytes();
        Ok(Self {
            header_folders: search::header_folders(&library),
            fingerprint: blake3::Hasher::new().update(&size).update(&head).finalize(),
            library,
            head,
            loaded: OnceBox::new(),
        })
    }

    /// Loads NVRTC on first use. A lock here would deadlock with a caller inside `dlopen`.
    fn nvrtc(&self) -> Result<&Nvrtc> {
        let load = || {
            let nvrtc = guard_call(|| Nvrtc::load(&self.library))
                .map_err(|error| error.during(format!("load {}", self.library.display())))?;
            Ok(Box::new(Loaded { was_replaced: !nvrtc.starts_with(&self.head), nvrtc }))
        };
        self.loaded.get_or_try_init(load).map(|loaded| &loaded.nvrtc)
    }

    /// Returns whether the loaded code differs from the fingerprinted file, as after an upgrade.
    pub fn was_replaced(&self) -> bool {
        self.loaded.get().is_some_and(|loaded| loaded.was_replaced)
    }

    /// Loads NVRTC, and returns its version, as 1000 × major + 10 × minor.
    pub fn version(&self) -> Result<i32> {
        self.nvrtc()?.version().map(|(major, minor)| 1000 * major + 10 * minor)
    }

    /// Returns the PTX target to compile for instead, if NVRTC is older than this architecture.
    pub fn ptx_fallback_for(&self, architecture: Architecture) -> Option<Architecture> {
        architecture.ptx_fallback(&self.nvrtc().ok()?.capabilities().ok()?)
    }

    /// Compiles on this thread: inside `dlopen`, it holds the loader's lock, which NVRTC needs.
    pub fn compile(&self, program: &Program) -> Result<CompiledCode> {
        // NVRTC recurses as deeply as the source nests, and the caller's stack may be a task's.
        const STACK_SIZE: usize = 64 << 20;
        let nvrtc = self.nvrtc()?;
        let outcome = guard_call(|| {
            let _signals = SignalGuard::begin();
            stacker::grow(STACK_SIZE, || program.compile(nvrtc))
        });
        outcome.map_err(|error| {
            match self.header_folders.is_empty() && error.cause == Cause::MissingHeader {
                true => error.during("with no CUDA headers beside NVRTC"),
                false => error,
            }
        })
    }
}
