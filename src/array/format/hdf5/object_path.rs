//! The path from a file's root to an object.

use super::file::FileView;

/// The hard links that lead from a file's root to an object.
#[derive(Clone)]
pub struct ObjectPath {
    pub names: Vec<String>,
    /// That of the root, and then one for each name.
    pub addresses: Vec<u64>,
}

impl ObjectPath {
    pub fn root(view: &FileView) -> Self {
        Self { names: Vec::new(), addresses: vec![view.superblock.root] }
    }

    pub fn address(&self) -> u64 {
        self.addresses[self.names.len()]
    }

    /// The groups above the object, the root first.
    pub fn groups(&self) -> &[u64] {
        &self.addresses[..self.names.len()]
    }

    pub fn push(&mut self, name: &str, address: u64) {
        self.names.push(name.into());
        self.addresses.push(address);
    }
}
