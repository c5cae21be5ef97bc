//! A helper that calls `kvikio_module_compile` with owned values.

use std::ffi::CString;
use std::ptr::{null, null_mut};

use crate::support::*;

/// CUDA C++ source text with its compile options.
#[derive(Clone)]
pub struct Source {
    pub text: String,
    pub flags: u64,
    pub architecture: &'static str,
    pub file_name: &'static str,
    pub arguments: Vec<String>,
    pub instances: Vec<&'static str>,
    pub headers: Vec<(&'static str, &'static str)>,
}

/// What a compile gave: the code, the log, and the symbol of each instance.
#[derive(Debug, PartialEq)]
pub struct Compiled {
    pub image: Vec<u8>,
    pub log: String,
    pub symbols: Vec<String>,
}

impl Compiled {
    /// Returns the code as text, and panics if it is a cubin.
    pub fn ptx(&self) -> &str {
        str::from_utf8(&self.image).unwrap()
    }
}

impl Source {
    /// Returns a source that compiles to PTX for compute_80.
    pub fn new(text: &str) -> Self {
        Self {
            text: text.into(),
            flags: 0,
            architecture: "compute_80",
            file_name: "",
            arguments: vec![],
            instances: vec![],
            headers: vec![],
        }
    }

    /// Returns a source whose PTX shows the number that the macro `VALUE` has after `preamble`.
    pub fn showing_value(preamble: &str) -> Self {
        Self::new(&format!("{preamble}\n__device__ int shown = VALUE;"))
    }

    /// Returns a source for which [`Self::value`] gives `number`.
    pub fn numbered(number: usize) -> Self {
        Self::showing_value(&format!("#define VALUE {number}"))
    }

    /// Adds arguments for the compiler.
    pub fn with(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.into()));
        self
    }

    /// Returns a copy whose compile bypasses the cache.
    pub fn uncached(&self) -> Self {
        Self { flags: KVIKIO_COMPILE_NO_CACHE, ..self.clone() }
    }

    /// Compiles the source, and returns the module, which the caller may free.
    pub fn module(&self) -> Result<*mut kvikio_module> {
        let pointers = |texts: &[CString]| texts.iter().map(|t| t.as_ptr()).collect::<Vec<_>>();
        let [text, architecture, file_name] =
            [&self.text, self.architecture, self.file_name].map(c_string);
        let arguments: Vec<_> = self.arguments.iter().map(|text| c_string(text)).collect();
        let instances: Vec<_> = self.instances.iter().map(|text| c_string(text)).collect();
        let texts: Vec<_> = self.headers.iter().map(|h| [h.0, h.1].map(c_string)).collect();
        let headers: Vec<_> = texts
            .iter()
            .map(|h| kvikio_compile_header { name: h[0].as_ptr(), text: h[1].as_ptr() })
            .collect();
        let (argument_pointers, instance_pointers) = (pointers(&arguments), pointers(&instances));
        let options = kvikio_compile_options {
            struct_size: size_of::<kvikio_compile_options>(),
            flags: self.flags,
            context: null_mut(),
            architecture: architecture.as_ptr(),
            file_name: file_name.as_ptr(),
            arguments: argument_pointers.as_ptr(),
            argument_count: arguments.len(),
            instances: instance_pointers.as_ptr(),
            instance_count: instances.len(),
            headers: headers.as_ptr(),
            header_count: headers.len(),
        };
        out_value(null_mut(), |out| unsafe { kvikio_module_compile(text.as_ptr(), &options, out) })
    }

    /// Compiles the source, copies the results, and frees the module.
    pub fn compile(&self) -> Result<Compiled> {
        let (module, mut size) = (self.module()?, 0);
        unsafe {
            let start = out_value(null(), |out| kvikio_module_image(module, out, &mut size))?;
            let mut image = std::slice::from_raw_parts(start.cast::<u8>(), size + 1).to_vec();
            assert_eq!(image.pop(), Some(0));
            let log = from_c_str(out_value(null(), |out| kvikio_module_log(module, out))?);
            let symbols = self.instances.iter().map(|name| symbol(module, name).unwrap()).collect();
            kvikio_module_free(module);
            Ok(Compiled { image, log, symbols })
        }
    }

    /// Compiles a source from [`Self::showing_value`], and returns the number in its PTX.
    #[track_caller]
    pub fn value(&self) -> usize {
        let compiled = self.compile().unwrap();
        let (_, rest) = compiled.ptx().split_once("shown = ").unwrap();
        rest.split_once(';').unwrap().0.parse().unwrap()
    }
}

/// Returns the mangled name of one of a module's template instances.
pub fn symbol(module: *mut kvikio_module, instance: &str) -> Result<String> {
    let instance = c_string(instance);
    out_value(null(), |out| unsafe { kvikio_module_symbol(module, instance.as_ptr(), out) })
        .map(from_c_str)
}
