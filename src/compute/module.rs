//! Code for the GPU, which is loaded into each context as it is first needed there.

use std::ffi::CStr;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::compiler::Compiled;
use crate::cuda::{CudaContext, LoadedModule, current, image};
use crate::error::{Error, Kind, Result, try_with_capacity};
use crate::process::PerProcess;
use crate::sync::lock;

pub struct Module {
    code: Code,
    loaded: PerProcess<Mutex<Vec<Arc<LoadedModule>>>>,
}

enum Code {
    Compiled(Compiled),
    /// With a NUL after it.
    Image(Vec<u8>),
}

impl Module {
    pub fn compiled(code: Compiled) -> Arc<Self> {
        Arc::new(Self { code: Code::Compiled(code), loaded: PerProcess::new() })
    }

    /// Loads it on the device at once, so that a bad image fails here.
    pub fn load(image: &[u8], device: Option<i32>) -> Result<Arc<Self>> {
        let module =
            Self { code: Code::Image(image::checked_copy(image)?), loaded: PerProcess::new() };
        module.loaded_in(current::context(device)?).map(|_| Arc::new(module))
    }

    pub fn load_file(path: &Path, device: Option<i32>) -> Result<Arc<Self>> {
        let load = || {
            // Opening a pipe would wait for its writer.
            let metadata = path.metadata()?;
            if !metadata.is_file() {
                return Err(Error::invalid("this is not a file"));
            }
            image::check_size(metadata.len())?;
            let mut bytes = try_with_capacity(metadata.len() as usize)?;
            std::fs::File::open(path)?.take(metadata.len()).read_to_end(&mut bytes)?;
            Self::load(&bytes, device)
        };
        load().map_err(|error| error.during(format!("load {}", path.display())))
    }

    /// A NUL follows it in memory.
    pub fn image(&self) -> &[u8] {
        match &self.code {
            Code::Compiled(compiled) => compiled.image(),
            Code::Image(bytes) => &bytes[..bytes.len() - 1],
        }
    }

    pub fn log(&self) -> &CStr {
        match &self.code {
            Code::Compiled(compiled) => compiled.log(),
            Code::Image(_) => c"",
        }
    }

    pub fn symbol(&self, instance: &CStr) -> Result<&CStr> {
        match &self.code {
            Code::Compiled(compiled) => compiled.symbol(instance),
            Code::Image(_) => {
                Err(Error::new(Kind::NotFound, "only a compiled module has instances"))
            }
        }
    }

    /// `name` is an instance, or else a symbol already.
    pub fn resolve<'a>(&'a self, name: &'a CStr) -> &'a CStr {
        self.symbol(name).unwrap_or(name)
    }

    pub fn loaded_in(&self, context: CudaContext) -> Result<Arc<LoadedModule>> {
        let mut loaded = lock(self.loaded.get_or_init(Mutex::default));
        if let Some(found) = loaded.iter().find(|module| module.context == context) {
            return Ok(found.clone());
        }
        // SAFETY: the image is whole, and a NUL follows it.
        let module = Arc::new(unsafe { LoadedModule::new(context, self.image()) }?);
        loaded.push(module.clone());
        Ok(module)
    }
}
