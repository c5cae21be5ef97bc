//! The name under which code is cached: a hash of everything that the code depends on.

use std::env;
use std::os::unix::ffi::OsStrExt;

use blake3::Hasher;

use super::arguments::Arguments;
use super::headers;
use crate::cuda::nvrtc::{Installation, Program};
use crate::error::{Error, Result};

/// A hash of everything that compiled code depends on.
pub(crate) type CacheKey = blake3::Hash;

/// Change this with the layout of an entry on disk, and with the arguments that every compile gets.
const FORMAT: &str = "kvikio kernel cache 1";

/// Returns the program's key, or the reason why the program cannot be cached.
pub(crate) fn of(
    program: &Program,
    arguments: &Arguments,
    nvrtc: &Installation,
) -> Result<CacheKey> {
    if let Some(argument) = arguments.uncacheable {
        return Err(Error::invalid(format!("with {argument:?} NVRTC may use other files")));
    }
    if nvrtc.was_replaced() {
        return Err(Error::invalid("NVRTC's file has been replaced while this process runs"));
    }
    let files = headers::read(program, arguments)?;
    let folders = match arguments.records_paths {
        true => vec![env::current_dir()?.into(), env::var_os("PWD").unwrap_or_default()],
        false => vec![],
    };

    let Program { source, file_name, headers, instances, architecture, arguments } = program;
    let mut hasher = Hasher::new_derive_key(FORMAT);
    add(&mut hasher, [nvrtc.fingerprint.as_bytes(), architecture.to_string().as_bytes()]);
    add(&mut hasher, [source.to_bytes(), file_name.to_bytes()]);
    add(&mut hasher, arguments.iter().map(|argument| argument.to_bytes()));
    add(&mut hasher, instances.iter().map(|instance| instance.to_bytes()));
    add(&mut hasher, headers.iter().flat_map(|h| [h.name.to_bytes(), h.text.to_bytes()]));
    add(&mut hasher, files.iter().flat_map(|(path, hash)| [path.as_slice(), hash.as_bytes()]));
    add(&mut hasher, folders.iter().map(|folder| folder.as_bytes()));
    Ok(hasher.finalize())
}

/// Hashes a list with its lengths, so that no two sequences of lists give the same bytes.
fn add<'a>(hasher: &mut Hasher, list: impl IntoIterator<Item = &'a [u8]>) {
    const END_OF_LIST: usize = usize::MAX;
    for text in list {
        hasher.update(&text.len().to_le_bytes()).update(text);
    }
    hasher.update(&END_OF_LIST.to_le_bytes());
}
