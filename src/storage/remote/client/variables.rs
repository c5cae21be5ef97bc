//! The environment variables of one object store.

use std::collections::BTreeMap;

use super::address::web_url;
use crate::error::Result;
use crate::storage::remote::RemoteOptions;

/// One provider's environment variables as they were at the open, with what its files add to them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// Reads the variables that have this prefix and are not blank.
    pub fn starting_with(prefix: &str) -> Self {
        let all = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let wanted =
            all.filter(|(name, value)| name.starts_with(prefix) && !value.trim().is_empty());
        Self(wanted.map(|(name, value)| (name, value.trim().to_owned())).collect())
    }

    /// Returns the first of the variables that is set.
    pub fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.0.get(*name)).map(String::as_str)
    }

    /// Returns whether the variable is set.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Gives a value to a variable that has none.
    pub fn fill(&mut self, name: &str, value: Option<impl Into<String>>) {
        if let Some(value) = value {
            self.0.entry(name.into()).or_insert(value.into());
        }
    }

    /// Returns the server that the options or else the variables name, without a slash at its end.
    pub fn server(&self, options: &RemoteOptions, names: &[&str]) -> Result<Option<String>> {
        let url = options.server.as_deref().or(self.first(names)).map(web_url).transpose();
        let url = url.map_err(|error| {
            error.during(format!("the store's server, as in {}", names[names.len() - 1]))
        })?;
        Ok(url.map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/')))
    }

    /// Returns each variable whose name an object_store builder knows, as that builder's key.
    pub fn config<K: std::str::FromStr>(&self) -> impl Iterator<Item = (K, &String)> {
        let key = |name: &str| name.to_ascii_lowercase().parse().ok();
        self.0.iter().filter_map(move |(name, value)| Some((key(name)?, value)))
    }
}
