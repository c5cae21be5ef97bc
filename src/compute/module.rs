//! Source for the GPU, which is loaded into each context as it is first needed there.

use std::ffi::{CStr, CString};
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::CallContext;
use crate::compiler::{self, CompileRequest};
use crate::config::local_path;
use crate::cuda::nvrtc::CompiledCode;
use crate::cuda::{CudaContext, LoadedModule, current, image};
use crate::error::{Error, Kind, Result, try_with_capacity};
use crate::process::PerProcess;

/// Compiled or supplied GPU code, with the contexts that it has been loaded into.
pub(crate) struct Module {
    code: Arc<CompiledCode>,
    /// The C++ name of each of the code's symbols; `None` for a supplied image.
    instances: Option<Vec<CString>>,
    loaded: PerProcess<Mutex<Vec<Arc<LoadedModule>>>>,
}

impl Module {
    /// Compiles a source, or takes its code from the cache. Loads the code nowhere yet.
    pub fn compile(request: &CompileRequest, scope: &CallContext) -> Result<Arc<Self>> {
        let code = compiler::compile(request, &scope.settings, scope.stats)?;
        let instances = Some(request.instances.iter().map(|&name| name.into()).collect());
        Ok(Arc::new(Self { code, instances, loaded: PerProcess::new() }))
    }

    /// Copies an image, and loads it on the device at once, so that a bad image fails here.
    pub fn load(image: &[u8], device: Option<i32>) -> Result<Arc<Self>> {
        let image = image::checked_copy(image)?;
        let code = Arc::new(CompiledCode { image, log: c"".into(), symbols: vec![] });
        let module = Self { code, instances: None, loaded: PerProcess::new() };
        module.loaded_in(current::context(device)?).map(|_| Arc::new(module))
    }

    /// As [`Self::load`], from a file.
    pub fn load_file(path: &Path, device: Option<i32>) -> Result<Arc<Self>> {
        let load = || {
            let path = &*local_path(path);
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

    /// Returns the cubin, PTX or fatbin. A NUL follows the slice in memory.
    pub fn image(&self) -> &[u8] {
        self.code.image.split_last().map_or(&[], |(_, image)| image)
    }

    /// Returns the compiler's warnings, which are empty for a supplied image.
    pub fn log(&self) -> &CStr {
        &self.code.log
    }

    /// Returns an instance's mangled name. Ignores spaces and a leading `&` in `instance`.
    pub fn symbol(&self, instance: &CStr) -> Result<&CStr> {
        fn letters(text: &CStr) -> impl Iterator<Item = &u8> {
            let letters = text.to_bytes().iter().filter(|letter| !letter.is_ascii_whitespace());
            letters.skip_while(|&&letter| letter == b'&')
        }
        let Some(instances) = &self.instances else {
            return Err(Error::new(Kind::NotFound, "only a compiled module has instances"));
        };
        let position = instances.iter().position(|known| letters(known).eq(letters(instance)));
        position.map(|at| self.code.symbols[at].as_c_str()).ok_or_else(|| {
            Error::new(Kind::NotFound, format!("the module has no instance {instance:?}"))
                .with_remedy("list it in the compile options' `instances`")
        })
    }

    /// Returns the mangled name if `name` is an instance, and otherwise `name` itself.
    pub fn resolve<'a>(&'a self, name: &'a CStr) -> &'a CStr {
        self.symbol(name).unwrap_or(name)
    }

    /// Returns the module as loaded in `context`, and loads it there on first use.
    pub fn loaded_in(&self, context: CudaContext) -> Result<Arc<LoadedModule>> {
        let mut loaded = self.loaded.lock();
        if let Some(found) = loaded.iter().find(|module| module.context == context) {
            return Ok(found.clone());
        }
        // SAFETY: the image is whole, and a NUL follows it.
        let module = Arc::new(unsafe { LoadedModule::new(context, self.image()) }?);
        loaded.push(module.clone());
        Ok(module)
    }
}
