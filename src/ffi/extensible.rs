//! Structs that start with their size, so that a later header can add fields.

use std::ptr;

use super::boundary::{guard, optional, required};
use super::status::kvikio_status;
use crate::error::{Error, Result};

const MAX_SIZE: usize = 4096;

/// A C struct that starts with `struct_size`. Implement the trait with [`sizes!`].
///
/// # Safety
/// The type starts with its `usize` size, has no padding, and is valid when all zero.
pub(crate) unsafe trait Extensible {
    const NAME: &str;
    /// The struct's size in each release that has changed it, oldest first.
    const SIZES: &[usize];
}

/// Implements [`Extensible`] from the sizes that a struct has had. The last is the current size.
macro_rules! sizes {
    ($name:ident: $($size:literal),+) => {
        const _: () = assert!(size_of::<$name>() == *[$($size),+].last().unwrap());
        unsafe impl $crate::ffi::extensible::Extensible for $name {
            const NAME: &str = stringify!($name);
            const SIZES: &[usize] = &[$($size),+];
        }
    };
}
pub(super) use sizes;

/// Refuses a size that no header has had, such as a pointer's, which would silently drop fields.
fn check_size<T: Extensible>(size: usize) -> Result<()> {
    match T::SIZES.contains(&size) || (size_of::<T>()..=MAX_SIZE).contains(&size) {
        true => Ok(()),
        false => Err(Error::invalid(format!("the {} has a struct_size of {size}", T::NAME))
            .with_remedy(format!("set it to sizeof({})", T::NAME))),
    }
}

/// Runs the body of an export that fills the caller's struct, and leaves `struct_size` alone. All
/// other fields are zero on failure, and so are fields that are newer than this library.
pub(crate) unsafe fn fill<T: Extensible>(
    out: *mut T,
    make: impl FnOnce() -> Result<T>,
) -> kvikio_status {
    const SKIPPED: usize = size_of::<usize>();
    guard(|| unsafe {
        let size = *required(out.cast::<usize>(), "out")?;
        check_size::<T>(size)?;
        let fields = out.cast::<u8>().add(SKIPPED);
        fields.write_bytes(0, size - SKIPPED);
        let value = make()?;
        let known = size.min(size_of::<T>()) - SKIPPED;
        fields.copy_from((&raw const value).cast::<u8>().add(SKIPPED), known);
        Ok(())
    })
}

/// Copies the caller's struct. Fields that the caller's header lacks are zero, as are all for NULL.
pub(crate) unsafe fn read<T: Extensible>(pointer: *const T) -> Result<T> {
    let mut value: T = unsafe { std::mem::zeroed() };
    let Some(&size) = (unsafe { optional(pointer.cast::<usize>()) }) else { return Ok(value) };
    check_size::<T>(size)?;
    let given = unsafe { std::slice::from_raw_parts(pointer.cast::<u8>(), size) };
    let (known, newer) = given.split_at(size.min(size_of::<T>()));
    if newer.iter().any(|&byte| byte != 0) {
        let problem = format!("the {} sets a field that this version does not have", T::NAME);
        return Err(Error::invalid(problem)
            .with_remedy("zero the struct before filling it, or use a newer library"));
    }
    unsafe { ptr::copy_nonoverlapping(known.as_ptr(), (&raw mut value).cast(), known.len()) };
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(C)]
    struct Grown([usize; 4]);

    sizes!(Grown: 16, 32);

    #[test]
    fn an_older_struct_is_read_and_filled_only_as_far_as_it_goes() {
        let mut older = Grown([16, 1, 2, 3]);
        assert_eq!(unsafe { read(&older) }.unwrap().0, [16, 1, 0, 0]);
        assert_eq!(unsafe { fill(&mut older, || Ok(Grown([9; 4]))) }, 0);
        assert_eq!(older.0, [16, 9, 2, 3]);
        assert!(unsafe { read(&Grown([24, 1, 2, 3])) }.is_err());
    }
}
