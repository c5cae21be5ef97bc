//! Settings that are paths.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, path};

use percent_encoding::percent_decode;

use crate::process::PerProcess;

/// Makes a typed path absolute. Empty text stays empty, and None means that the path is not UTF-8.
pub(crate) fn resolve(text: &str) -> Option<&'static str> {
    if text.is_empty() {
        return Some("");
    }
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return None;
    }
    path::absolute(local_path(text.as_ref())).ok()?.to_str().map(intern)
}

/// Returns the path that a user means. A `file://` URL is decoded, and a leading `~` becomes the home
/// folder, which no shell has done if the path was quoted or came through a call.
pub fn local_path(path: &Path) -> Cow<'_, Path> {
    if let Some(encoded) = path_in_file_url(path) {
        return PathBuf::from(OsString::from_vec(percent_decode(encoded).collect())).into();
    }
    let rest =
        path.as_os_str().as_encoded_bytes().starts_with(b"~").then(|| path.strip_prefix("~").ok());
    rest.flatten().and_then(|rest| Some(env::home_dir()?.join(rest).into())).unwrap_or(path.into())
}

/// Returns the encoded path of a `file://` URL for this machine, or None for anything else.
pub(crate) fn path_in_file_url(path: &Path) -> Option<&[u8]> {
    let after = |start: &str| {
        let (head, rest) = path.as_os_str().as_encoded_bytes().split_at_checked(start.len())?;
        (head.eq_ignore_ascii_case(start.as_bytes()) && rest.starts_with(b"/")).then_some(rest)
    };
    // Java and Hadoop write one slash.
    let without_host = || after("file:").filter(|rest| !rest.starts_with(b"//"));
    after("file://").or_else(|| after("file://localhost")).or_else(without_host)
}

/// Returns the default folder for compiled kernels, or empty text if the user has no home.
pub(crate) fn default_kernel_cache() -> &'static str {
    let named = env::var("XDG_CACHE_HOME").ok().filter(|folder| folder.starts_with('/'));
    let home = || env::var("HOME").ok().filter(|h| h.starts_with('/')).map(|h| h + "/.cache");
    named.or_else(home).map_or("", |folder| intern(&(folder + "/kvikio/kernels")))
}

/// Returns a copy of `text` that is never freed, shared by equal texts. Each request copies the
/// settings, so they must hold nothing that needs a drop.
pub(crate) fn intern(text: &str) -> &'static str {
    static INTERNED: PerProcess<Mutex<HashSet<&str>>> = PerProcess::new();
    let mut interned = INTERNED.lock();
    interned.get(text).copied().unwrap_or_else(|| {
        let text = String::from(text).leak();
        interned.insert(text);
        text
    })
}
