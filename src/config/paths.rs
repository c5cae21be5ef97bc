//! Settings that are paths.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Mutex;
use std::{env, path};

use crate::process::PerProcess;

/// Makes a typed path absolute. Empty text stays empty, and None means that the path is not UTF-8.
pub(crate) fn resolve(text: &str) -> Option<&'static str> {
    if text.is_empty() {
        return Some("");
    }
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return None;
    }
    path::absolute(expand_home(text.as_ref())).ok()?.to_str().map(intern)
}

/// Puts the home folder in place of a leading `~`, which no shell has done if the path was quoted or
/// came through a call.
pub(crate) fn expand_home(path: &Path) -> Cow<'_, Path> {
    let rest =
        path.as_os_str().as_encoded_bytes().starts_with(b"~").then(|| path.strip_prefix("~").ok());
    rest.flatten().and_then(|rest| Some(env::home_dir()?.join(rest).into())).unwrap_or(path.into())
}

/// Returns the default folder for compiled kernels, or empty text if the user has no home.
pub(crate) fn default_kernel_cache() -> &'static str {
    let named = env::var("XDG_CACHE_HOME").ok().filter(|folder| folder.starts_with('/'));
    let home = || env::var("HOME").ok().filter(|h| h.starts_with('/')).map(|h| h + "/.cache");
    named.or_else(home).map_or("", |folder| intern(&(folder + "/kvikio/kernels")))
}

/// Returns a copy of `text` that is never freed, shared by equal texts. Each request copies the
/// settings, so they must hold nothing that needs a drop.
pub(super) fn intern(text: &str) -> &'static str {
    static INTERNED: PerProcess<Mutex<HashSet<&str>>> = PerProcess::new();
    let mut interned = INTERNED.lock();
    interned.get(text).copied().unwrap_or_else(|| {
        let text = String::from(text).leak();
        interned.insert(text);
        text
    })
}
