//! One copy of NVRTC, which is loaded only when it has work.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::table::Nvrtc;
use super::{Code, Program, search, shelter};
use crate::error::{Error, Kind, Result};
use crate::process::{MadeOnce, PerProcess};
use crate::sync::lock;

pub struct Installation {
    pub library: PathBuf,
    pub header_folders: Vec<PathBuf>,
    /// Differs between any two builds. NVRTC itself tells only its major and minor version.
    pub fingerprint: blake3::Hash,
    loaded: MadeOnce<Result<Nvrtc>>,
}

impl Installation {
    /// `chosen` is the setting NVRTC_LIBRARY. What is found for a value stays for the process.
    pub fn find(chosen: &'static str) -> Result<Arc<Self>> {
        static FOUND: PerProcess<Mutex<HashMap<&str, Arc<Installation>>>> = PerProcess::new();
        let found = FOUND.get_or_init(Mutex::default);
        if let Some(installation) = lock(found).get(chosen) {
            return Ok(installation.clone());
        }
        let fresh = search::library(chosen).and_then(|library| Ok(Self::at(&library)?));
        let fresh = fresh.map_err(|mut error| {
            error.kind = Kind::Unavailable;
            match chosen {
                "" => error,
                _ => error.during(format!("KVIKIO_NVRTC_LIBRARY={chosen:?}")),
            }
        })?;
        Ok(lock(found).entry(chosen).or_insert(Arc::new(fresh)).clone())
    }

    fn at(library: &Path) -> io::Result<Self> {
        // This much holds the build's ID, and the addresses of the sections and the exports.
        const HEAD: u64 = 64 << 10;
        let library = library.canonicalize()?;
        let metadata = fs::metadata(&library)?;
        if !metadata.is_file() {
            return Err(io::Error::other("this is not a file"));
        }
        let mut hasher = blake3::Hasher::new();
        hasher.update(&metadata.len().to_le_bytes());
        hasher.update_reader(File::open(&library)?.take(HEAD))?;
        Ok(Self {
            header_folders: search::header_folders(&library),
            fingerprint: hasher.finalize(),
            library,
            loaded: MadeOnce::new(),
        })
    }

    fn nvrtc(&self) -> Result<&Nvrtc> {
        let load = || {
            Nvrtc::load(&self.library)
                .map_err(|error| error.during(format!("load {}", self.library.display())))
        };
        self.loaded.get_or_init(load).as_ref().map_err(Error::clone)
    }

    /// As 1000 × major + 10 × minor.
    pub fn version(&self) -> Result<i32> {
        self.nvrtc()?.version().map(|(major, minor)| 1000 * major + 10 * minor)
    }

    pub fn compile(&self, program: &Program) -> Result<Code> {
        let nvrtc = self.nvrtc()?;
        shelter::run(|| program.compile(nvrtc))
    }
}
