//! Parses NVRTC's arguments, as far as they decide which files NVRTC reads.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::directives::FILE_TESTS;
use crate::error::{Error, Result};

/// The application's arguments for NVRTC, sorted by their effect on the cache key.
#[derive(Default)]
pub(crate) struct Arguments<'a> {
    /// The folders that are searched for headers, in order.
    pub folders: Vec<Vec<u8>>,
    pub pre_includes: Vec<&'a [u8]>,
    others: Vec<&'a CStr>,
    /// An argument with which NVRTC may use files that the source does not name.
    pub uncacheable: Option<&'a CStr>,
    /// Whether the code will hold the paths of its sources, as with debug information.
    pub records_paths: bool,
}

impl<'a> Arguments<'a> {
    /// Sorts the arguments. Fails for an architecture, and for a path option without a path.
    pub fn parse(given: &[&'a CStr]) -> Result<Self> {
        let mut parsed = Self::default();
        let mut rest = given.iter().copied();
        while let Some(argument) = rest.next() {
            let (name, attached) = split(argument.to_bytes().trim_ascii());
            let mut value = || {
                let value = attached.or_else(|| rest.next().map(CStr::to_bytes));
                value.map(<[u8]>::trim_ascii).filter(|value| !value.is_empty()).ok_or_else(|| {
                    Error::invalid(format!("the argument {argument:?} needs a path after it"))
                })
            };
            match name {
                b"-I" | b"--include-path" => parsed.folders.push(value()?.to_vec()),
                b"-include" | b"--pre-include" => parsed.pre_includes.push(value()?),
                b"-arch" | b"--gpu-architecture" => {
                    return Err(Error::invalid(format!("{argument:?} cannot be an argument"))
                        .with_remedy("set the options' `architecture`"));
                }
                _ => parsed.add_other(argument, name),
            }
        }
        Ok(parsed)
    }

    fn add_other(&mut self, argument: &'a CStr, name: &[u8]) {
        const PRECOMPILED: [&str; 4] = ["pch", "create-pch", "use-pch", "pch-dir"];
        const OTHER_FILES: [&str; 3] = ["use-bundled-headers", "time", "fdevice-time-trace"];
        const OPTIONS_FILE: [&str; 2] = ["-optf", "-options-file"];
        const DEBUG: [&[u8]; 4] = [b"-G", b"--device-debug", b"-lineinfo", b"--generate-line-info"];
        let bare = name.strip_prefix(b"--").or(name.strip_prefix(b"-")).unwrap_or_default();
        let holds =
            |word: &&str| memchr::memmem::find(argument.to_bytes(), word.as_bytes()).is_some();
        if PRECOMPILED.iter().chain(&OTHER_FILES).any(|known| known.as_bytes() == bare)
            || (name.starts_with(b"-X") && name != b"-Xptxas")
            || OPTIONS_FILE.iter().chain(&FILE_TESTS).any(holds)
        {
            self.uncacheable = Some(argument);
        }
        self.records_paths |= DEBUG.contains(&name);
        self.others.push(argument);
    }

    /// Adds header folders, which are searched after the application's.
    pub fn add_folders(&mut self, folders: &[PathBuf]) {
        self.folders.extend(folders.iter().map(|folder| folder.as_os_str().as_bytes().to_vec()));
    }

    /// Returns the arguments to give NVRTC. Path options are spelled in one way, so that NVRTC
    /// cannot parse them differently than this module has.
    pub fn for_nvrtc(&self) -> Vec<CString> {
        let joined = |name: &[u8], value: &[u8]| {
            CString::new([name, value].concat()).expect("paths have no NUL")
        };
        (self.folders.iter().map(|folder| joined(b"--include-path=", folder)))
            .chain(self.pre_includes.iter().map(|name| joined(b"--pre-include=", name)))
            .chain(self.others.iter().map(|&other| other.into()))
            .collect()
    }
}

/// Splits an argument into its name and any attached value. `-I`, `-D` and `-U` need no `=`.
fn split(argument: &[u8]) -> (&[u8], Option<&[u8]>) {
    let length = match argument {
        [b'-', b'I' | b'D' | b'U', ..] => 2,
        _ => argument.iter().position(|&letter| letter == b'=').unwrap_or(argument.len()),
    };
    let (name, value) = argument.split_at(length);
    (name, (!value.is_empty()).then(|| value.strip_prefix(b"=").unwrap_or(value)))
}
