//! What the application asks to have compiled.

use std::collections::HashSet;
use std::ffi::CStr;

use crate::cuda::nvrtc::{Architecture, MemoryHeader};
use crate::error::{Error, Result};

/// A source and its options, as the application gives them.
#[derive(Clone, Copy)]
pub struct CompileRequest<'a> {
    pub source: &'a CStr,
    pub file_name: &'a CStr,
    pub architecture: Architecture,
    /// Whether PTX for an older architecture will do, if NVRTC does not know `architecture`.
    pub allows_ptx_fallback: bool,
    pub arguments: &'a [&'a CStr],
    pub headers: &'a [MemoryHeader<'a>],
    pub instances: &'a [&'a CStr],
    pub may_cache: bool,
}

impl CompileRequest<'_> {
    /// Refuses an instance that is empty or has several lines, and two headers with one name.
    pub(super) fn check(&self) -> Result<()> {
        // NVRTC pastes each instance into a directive, where a second line would be source code.
        let is_one_line = |text: &[u8]| !text.contains(&b'\n') && !text.contains(&b'\r');
        for (index, instance) in self.instances.iter().enumerate() {
            let text = instance.to_bytes().trim_ascii();
            if text.is_empty() || !is_one_line(text) {
                return Err(Error::invalid(format!("instance {index} is {instance:?}"))
                    .with_remedy("write one name on one line, such as scale<float>"));
            }
        }
        let mut names = HashSet::new();
        match self.headers.iter().find(|header| !names.insert(header.name)) {
            Some(header) => Err(Error::invalid(format!("two headers are named {:?}", header.name))),
            None => Ok(()),
        }
    }
}
