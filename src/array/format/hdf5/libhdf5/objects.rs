//! Files, groups, links and dataspaces.

use std::ffi::c_uint;
use std::ptr;

use super::driver;
use super::library::{DEFAULT, Hdf5Lib, Hid, Id, c_text};
use crate::array::format::hdf5::file::Transaction;
use crate::dylib::output;
use crate::error::Result;

/// Tracks and indexes creation order. NetCDF's library refuses to change a group without that.
const ORDERED: c_uint = 0x1 | 0x2;
const OBJECT_REFERENCE: i32 = 0;

// SAFETY, for all of these: the calls take identifiers, which libhdf5 checks, C strings, and lists
// with an entry for each dimension.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Hdf5Lib {
    /// Writes a file with only a root group to an empty transaction, and returns the file's size.
    pub fn create_file(&self, transaction: &mut Transaction, is_ordered: bool) -> Result<u64> {
        const TRUNCATES: c_uint = 2;
        let creation = self.group_properties("FILE_CREATE", is_ordered)?;
        driver::with_transaction(self, transaction, 0, || {
            unsafe { self.H5Fcreate(c"-".as_ptr(), TRUNCATES, *creation, self.access) }?.close()
        })
    }

    /// Calls `change` with the open file, whose superblock is at `base`. Returns the file's new
    /// size.
    pub fn change_file(
        &self,
        transaction: &mut Transaction,
        base: u64,
        change: impl FnOnce(Hid) -> Result<()>,
    ) -> Result<u64> {
        const WRITES: c_uint = 1;
        driver::with_transaction(self, transaction, base, || {
            let file = unsafe { self.H5Fopen(c"-".as_ptr(), WRITES, self.access) }?;
            change(*file).and_then(|()| file.close())
        })
    }

    fn group_properties(&self, class: &str, is_ordered: bool) -> Result<Id<'_>> {
        let creation = self.object_properties(class, is_ordered)?;
        if is_ordered {
            unsafe { self.H5Pset_link_creation_order(*creation, ORDERED) }?;
        }
        Ok(creation)
    }

    /// Creates properties of a class such as DATASET_CREATE. An object that keeps the order of its
    /// attributes can also have large ones.
    pub fn object_properties(&self, class: &str, is_ordered: bool) -> Result<Id<'_>> {
        let creation = self.properties(class)?;
        if is_ordered {
            unsafe { self.H5Pset_attr_creation_order(*creation, ORDERED) }?;
        }
        Ok(creation)
    }

    /// Creates a group that has no name yet.
    pub fn new_group(&self, file: Hid, is_ordered: bool) -> Result<Id<'_>> {
        unsafe {
            self.H5Gcreate_anon(file, *self.group_properties("GROUP_CREATE", is_ordered)?, DEFAULT)
        }
    }

    /// Opens the object whose header is at `address`.
    pub fn open_at(&self, file: Hid, address: u64) -> Result<Id<'_>> {
        unsafe {
            self.H5Rdereference2(file, DEFAULT, OBJECT_REFERENCE, (&raw const address).cast())
        }
    }

    /// Returns the address of an object's header.
    pub fn address_of(&self, object: Hid) -> Result<u64> {
        output(0_u64, |address| {
            unsafe { self.H5Rcreate(address.cast(), object, c".".as_ptr(), OBJECT_REFERENCE, -1) }
                .map(drop)
        })
    }

    /// Gives an object a name in a group.
    pub fn link(&self, group: Hid, name: &str, object: Hid) -> Result<()> {
        const UTF8: i32 = 1;
        let creation = self.properties("LINK_CREATE")?;
        unsafe {
            self.H5Pset_char_encoding(*creation, UTF8)?;
            self.H5Olink(object, group, c_text(name)?.as_ptr(), *creation, DEFAULT).map(drop)
        }
    }

    /// Removes a name from a group, if the group has it.
    pub fn unlink(&self, group: Hid, name: &str) -> Result<()> {
        let name = c_text(name)?;
        if unsafe { self.H5Lexists(group, name.as_ptr(), DEFAULT) }? > 0 {
            unsafe { self.H5Ldelete(group, name.as_ptr(), DEFAULT) }?;
        }
        Ok(())
    }

    /// Creates a dataspace of a fixed shape.
    pub fn space(&self, shape: &[u64]) -> Result<Id<'_>> {
        unsafe { self.H5Screate_simple(shape.len() as i32, shape.as_ptr(), ptr::null()) }
    }

    /// Creates a dataspace that can grow to `largest`, in which `u64::MAX` stands for no limit.
    pub fn growing_space(&self, shape: &[u64], largest: &[u64]) -> Result<Id<'_>> {
        assert_eq!(shape.len(), largest.len());
        unsafe { self.H5Screate_simple(shape.len() as i32, shape.as_ptr(), largest.as_ptr()) }
    }

    /// Creates a dataspace in which a box is selected.
    pub fn space_with_box(&self, shape: &[u64], start: &[u64], counts: &[u64]) -> Result<Id<'_>> {
        assert!(shape.len() == start.len() && shape.len() == counts.len());
        let space = self.space(shape)?;
        let (start, counts, unit) = (start.as_ptr(), counts.as_ptr(), ptr::null());
        let select = || unsafe { self.H5Sselect_hyperslab(*space, 0, start, unit, counts, unit) };
        (!shape.is_empty()).then(select).transpose().map(|_| space)
    }
}
