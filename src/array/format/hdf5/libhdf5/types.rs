//! The datatypes of new datasets and attributes.

use std::ffi::CStr;

use super::library::{Hdf5Lib, Hid, Id};
use crate::element::Element::{self, *};
use crate::error::Result;

// SAFETY, for all of these: the calls take identifiers, which libhdf5 checks, and C strings.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Hdf5Lib {
    fn standard_type(&self, name: &str) -> Result<Id<'_>> {
        unsafe { self.H5Tcopy(self.constant(&format!("H5T_{name}"))?) }
    }

    /// Creates the datatype with which h5py stores this element type.
    pub fn datatype(&self, element: Element) -> Result<Id<'_>> {
        let bits = 8 * element.size();
        match element {
            Bool => unsafe {
                let kind = self.H5Tenum_create(*self.datatype(Int8)?)?;
                for (name, value) in [(c"FALSE", 0_i8), (c"TRUE", 1)] {
                    self.H5Tenum_insert(*kind, name.as_ptr(), (&raw const value).cast())?;
                }
                Ok(kind)
            },
            Float16 | BFloat16 => unsafe {
                let (kind, fraction) =
                    (self.datatype(Float32)?, if element == Float16 { 10 } else { 7 });
                self.H5Tset_fields(*kind, 15, fraction, 15 - fraction, 0, fraction)?;
                self.H5Tset_precision(*kind, 16).and(self.H5Tset_size(*kind, 2))?;
                self.H5Tset_ebias(*kind, (1 << (14 - fraction)) - 1).map(|_| kind)
            },
            Complex64 | Complex128 => {
                let part = self.datatype(element.part())?;
                let members = [(c"r", 0, *part), (c"i", element.part().size(), *part)];
                self.compound(element.size(), members)
            }
            Float32 | Float64 => self.standard_type(&format!("IEEE_F{bits}LE")),
            _ if element.is_signed() => self.standard_type(&format!("STD_I{bits}LE")),
            _ => self.standard_type(&format!("STD_U{bits}LE")),
        }
    }

    /// Creates a compound type. Each member is a name, an offset and a type.
    pub fn compound(&self, size: usize, members: [(&CStr, usize, Hid); 2]) -> Result<Id<'_>> {
        const COMPOUND: i32 = 6;
        let kind = unsafe { self.H5Tcreate(COMPOUND, size) }?;
        members.into_iter().try_for_each(|(name, offset, member)| {
            unsafe { self.H5Tinsert(*kind, name.as_ptr(), offset, member) }.map(drop)
        })?;
        Ok(kind)
    }

    /// Creates a type for ASCII strings of this length, or else for UTF-8 strings of any length.
    pub fn text_type(&self, length: Option<usize>) -> Result<Id<'_>> {
        let kind = self.standard_type("C_S1")?;
        unsafe { self.H5Tset_size(*kind, length.unwrap_or(usize::MAX)) }?;
        unsafe { self.H5Tset_cset(*kind, length.is_none().into()) }.map(|_| kind)
    }
}
