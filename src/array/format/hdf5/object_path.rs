//! The path from a file's root to an object.

use super::file::FileView;

/// The hard links that lead from a file's root to an object.
#[derive(Clone)]
pub(crate) struct ObjectPath {
    pub names: Vec<String>,
    /// The address of the root, and then one for each name.
    pub addresses: Vec<u64>,
}

impl ObjectPath {
    /// Returns the path of the root group.
    pub fn root(view: &FileView) -> Self {
        Self { names: Vec::new(), addresses: vec![view.superblock.root] }
    }

    /// Returns the address of the object's header.
    pub fn address(&self) -> u64 {
        self.addresses[self.names.len()]
    }

    /// Returns the addresses of the groups above the object, the root first.
    pub fn groups(&self) -> &[u64] {
        &self.addresses[..self.names.len()]
    }

    /// Extends the path by one link.
    pub fn push(&mut self, name: &str, address: u64) {
        self.names.push(name.into());
        self.addresses.push(address);
    }
}
