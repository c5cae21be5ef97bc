//! libhdf5's functions, identifiers and errors.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ops::Deref;
use std::path::PathBuf;

use super::call::check_driver_io;
use crate::dylib::Library;
use crate::error::{Error, Kind, Result};

/// `hid_t`, an identifier of libhdf5's.
pub(crate) type Hid = i64;
/// H5P_DEFAULT, H5E_DEFAULT and H5S_ALL.
pub(crate) const DEFAULT: Hid = 0;

type Text = *const c_char;
type Sizes = *const u64;
type Walker = unsafe extern "C" fn(c_uint, *const Frame, *mut c_void) -> c_int;
/// The return type of a libhdf5 function, in which a negative value means a failure.
pub(crate) trait Returned<'a> {
    type Output;
    /// Returns the function's result, or None for a failure.
    fn output(self, hdf5: &'a Hdf5Lib) -> Option<Self::Output>;
}

/// An identifier that the caller must close.
#[repr(transparent)]
pub(crate) struct NewId(Hid);

impl<'a> Returned<'a> for NewId {
    type Output = Id<'a>;
    fn output(self, hdf5: &'a Hdf5Lib) -> Option<Id<'a>> {
        (self.0 >= 0).then(|| Id { hdf5, id: self.0 })
    }
}

macro_rules! counts {
    ($($type:ty),*) => {$(
        impl Returned<'_> for $type {
            type Output = usize;
            fn output(self, _: &Hdf5Lib) -> Option<usize> {
                self.try_into().ok()
            }
        }
    )*};
}
counts!(c_int, u64);

/// Each function has the same signature in all releases that have it.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: Option<unsafe extern "C" fn($($type),*) -> $result>,)*
        }

        impl Functions {
            fn bind(library: &Library) -> Self {
                // SAFETY: each declaration follows HDF5's headers.
                unsafe {
                    Self { $($name: library.function(concat!(stringify!($name), "\0")),)* }
                }
            }
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Hdf5Lib {
            $(pub unsafe fn $name(&self, $($argument: $type),*) -> Result<<$result as Returned<'_>>::Output> {
                let missing = || Error::unavailable(concat!("this libhdf5 lacks ", stringify!($name)));
                let function = self.functions.$name.ok_or_else(missing)?;
                // SAFETY: the caller keeps the function's own contract, and holds libhdf5's lock.
                let output = unsafe { function($($argument),*) }.output(self);
                check_driver_io()?;
                output.ok_or_else(|| self.failure(stringify!($name)))
            })*
        }
    };
}

functions! {
    H5dont_atexit() -> c_int;
    H5open() -> c_int;
    H5get_libversion(major: *mut c_uint, minor: *mut c_uint, release: *mut c_uint) -> c_int;
    H5Eset_auto2(stack: Hid, print: *const c_void, data: *mut c_void) -> c_int;
    H5Ewalk2(stack: Hid, direction: c_int, walker: Walker, data: *mut c_void) -> c_int;
    H5Idec_ref(id: Hid) -> c_int;
    H5FDregister(class: *const c_void) -> NewId;
    H5Fopen(name: Text, flags: c_uint, access: Hid) -> NewId;
    H5Fcreate(name: Text, flags: c_uint, creation: Hid, access: Hid) -> NewId;
    H5Olink(object: Hid, parent: Hid, name: Text, creation: Hid, access: Hid) -> c_int;
    H5Oincr_refcount(object: Hid) -> c_int;
    H5Lexists(parent: Hid, name: Text, access: Hid) -> c_int;
    H5Ldelete(parent: Hid, name: Text, access: Hid) -> c_int;
    H5Rcreate(reference: *mut c_void, parent: Hid, name: Text, kind: c_int, space: Hid) -> c_int;
    H5Gcreate_anon(parent: Hid, creation: Hid, access: Hid) -> NewId;
    H5Rdereference2(object: Hid, access: Hid, kind: c_int, reference: *const c_void) -> NewId;

    H5Aexists(object: Hid, name: Text) -> c_int;
    H5Adelete(object: Hid, name: Text) -> c_int;
    H5Acreate2(object: Hid, name: Text, kind: Hid, space: Hid, creation: Hid, access: Hid) -> NewId;
    H5Awrite(attribute: Hid, kind: Hid, from: *const c_void) -> c_int;

    H5Dcreate_anon(parent: Hid, kind: Hid, space: Hid, creation: Hid, access: Hid) -> NewId;
    H5Dset_extent(dataset: Hid, shape: Sizes) -> c_int;
    H5Dget_offset(dataset: Hid) -> u64;

    H5Screate_simple(rank: c_int, shape: Sizes, largest: Sizes) -> NewId;
    H5Sselect_hyperslab(space: Hid, operation: c_int, start: Sizes, step: Sizes, count: Sizes, block: Sizes) -> c_int;

    H5Tcopy(kind: Hid) -> NewId;
    H5Tcreate(class: c_int, size: usize) -> NewId;
    H5Tinsert(compound: Hid, name: Text, offset: usize, member: Hid) -> c_int;
    H5Tenum_create(base: Hid) -> NewId;
    H5Tenum_insert(kind: Hid, name: Text, value: *const c_void) -> c_int;
    H5Tvlen_create(base: Hid) -> NewId;
    H5Tset_size(kind: Hid, size: usize) -> c_int;
    H5Tset_precision(kind: Hid, bits: usize) -> c_int;
    H5Tset_cset(kind: Hid, set: c_int) -> c_int;
    H5Tset_ebias(kind: Hid, bias: usize) -> c_int;
    H5Tset_fields(kind: Hid, sign: usize, exponent: usize, exponent_bits: usize, fraction: usize, fraction_bits: usize) -> c_int;

    H5Pcreate(class: Hid) -> NewId;
    H5Pset_driver(access: Hid, driver: Hid, options: *const c_void) -> c_int;
    H5Pset_alignment(access: Hid, threshold: u64, alignment: u64) -> c_int;
    H5Pset_link_creation_order(creation: Hid, flags: c_uint) -> c_int;
    H5Pset_attr_creation_order(creation: Hid, flags: c_uint) -> c_int;
    H5Pset_char_encoding(creation: Hid, set: c_int) -> c_int;
    H5Pset_chunk(creation: Hid, rank: c_int, shape: Sizes) -> c_int;
    H5Pset_shuffle(creation: Hid) -> c_int;
    H5Pset_deflate(creation: Hid, level: c_uint) -> c_int;
    H5Pset_fletcher32(creation: Hid) -> c_int;
    H5Pset_fill_value(creation: Hid, kind: Hid, from: *const c_void) -> c_int;
    H5Pset_alloc_time(creation: Hid, time: c_int) -> c_int;
    H5Pset_layout(creation: Hid, layout: c_int) -> c_int;
    H5Pset_virtual(creation: Hid, target: Hid, file: Text, dataset: Text, source: Hid) -> c_int;
}

/// H5E_error2_t.
#[repr(C)]
pub(crate) struct Frame {
    class: Hid,
    major: Hid,
    minor: Hid,
    line: c_uint,
    function: Text,
    file: Text,
    description: Text,
}

/// A loaded libhdf5, with a method for each function. Callers hold an `Hdf5Guard`.
pub(crate) struct Hdf5Lib {
    functions: Functions,
    library: Library,
    pub file: PathBuf,
    pub version: [c_uint; 3],
    /// The file access properties that choose this library's driver.
    pub access: Hid,
}

// SAFETY: its one pointer is the loader's handle, which any thread may use.
unsafe impl Sync for Hdf5Lib {}

/// An owned identifier. A drop closes it, and must happen under libhdf5's lock.
pub(crate) struct Id<'a> {
    hdf5: &'a Hdf5Lib,
    id: Hid,
}

impl Deref for Id<'_> {
    type Target = Hid;
    fn deref(&self) -> &Hid {
        &self.id
    }
}

impl Id<'_> {
    /// Returns the identifier, which is then never closed.
    pub fn keep(self) -> Hid {
        std::mem::ManuallyDrop::new(self).id
    }

    /// Closes the identifier, and reports a failure, which a drop cannot.
    pub fn close(self) -> Result<()> {
        // SAFETY: this value owns the identifier.
        unsafe { self.hdf5.H5Idec_ref(self.keep()) }.map(drop)
    }
}

impl Drop for Id<'_> {
    fn drop(&mut self) {
        // SAFETY: this value owns the identifier.
        let _ = unsafe { self.hdf5.H5Idec_ref(self.id) };
    }
}

/// Converts text for libhdf5. Fails if it has a NUL.
pub(crate) fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid("HDF5 cannot store text that has a NUL"))
}

impl Hdf5Lib {
    /// Looks up the functions of a loaded library. The caller sets `version` and `access`.
    pub fn bind(library: Library, file: PathBuf) -> Self {
        let functions = Functions::bind(&library);
        Self { functions, library, file, version: [0; 3], access: DEFAULT }
    }

    /// Returns the library's version, such as "1.14.3".
    pub fn version_text(&self) -> String {
        self.version.map(|part| part.to_string()).join(".")
    }

    /// Returns one of the identifiers that HDF5's macros stand for, such as H5T_C_S1.
    pub fn constant(&self, name: &str) -> Result<Hid> {
        // SAFETY: each is a variable that holds an identifier.
        let variable = unsafe { self.library.function::<&Hid>(&format!("{name}_g\0")) };
        variable.copied().ok_or_else(|| Error::unavailable(format!("this libhdf5 lacks {name}")))
    }

    /// Creates a property list of a class, such as FILE_ACCESS.
    pub fn properties(&self, class: &str) -> Result<Id<'_>> {
        // SAFETY: the call takes only an identifier.
        unsafe { self.H5Pcreate(self.constant(&format!("H5P_CLS_{class}_ID"))?) }
    }

    /// Returns the innermost error on libhdf5's stack, after `function` has failed.
    fn failure(&self, function: &str) -> Error {
        unsafe extern "C" fn note(_: c_uint, frame: *const Frame, frames: *mut c_void) -> c_int {
            // SAFETY: the frame is libhdf5's, and the other pointer is the one below.
            unsafe {
                let words = (*frame).description.as_ref().map(|text| CStr::from_ptr(text));
                let words = words.unwrap_or_default().to_string_lossy().into();
                (*frames.cast::<Vec<(Hid, String)>>()).push(((*frame).minor, words));
            }
            0
        }
        const INNERMOST_FIRST: c_int = 0;
        let mut frames = Vec::<(Hid, String)>::new();
        if function != "H5Ewalk2" {
            // SAFETY: `note` matches `frames`.
            let _ =
                unsafe { self.H5Ewalk2(DEFAULT, INNERMOST_FIRST, note, (&raw mut frames).cast()) };
        }
        let (minor, words) = frames.into_iter().next().unwrap_or((-1, "no reason is given".into()));
        let message = format!("{function} of libhdf5 {} failed: {words}", self.version_text());
        match self.constant("H5E_EXISTS") == Ok(minor) {
            true => Error::new(Kind::Exists, message),
            false if function.starts_with("H5A") => Error::invalid(message),
            // This library has just read the same structures, so the file is not damaged.
            false => Error::unavailable(message).with_remedy(
                "if a newer HDF5 has written the file, set KVIKIO_HDF5_LIBRARY to one",
            ),
        }
    }
}
