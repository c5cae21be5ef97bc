//! Reading and writing raw pointers from C. Each must be NULL, or valid for the use made of it.
//!
//! A parameter called `name` is the C argument's name, for error messages.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use super::status::{KVIKIO_OK, kvikio_status, report};
use crate::engine::Outcome;
use crate::error::{Error, Result, catch_panic};

/// Runs the body of an export, and turns an error or a panic into a status.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> kvikio_status {
    catch_panic(body).map_or_else(|error| report(&error), |()| KVIKIO_OK)
}

/// Runs the body of an export that frees a handle from [`produce_handle`].
pub(crate) unsafe fn free_handle<T>(handle: *mut T) {
    guard(|| {
        drop(unsafe { consume_handle(handle) });
        Ok(())
    });
}

/// Returns the error for an argument that is NULL.
pub(crate) fn null_error(name: &str) -> Error {
    Error::invalid(format!("the argument `{name}` is NULL"))
}

/// Fails if the pointer is NULL.
pub(crate) fn not_null<T>(pointer: *const T, name: &str) -> Result<()> {
    if pointer.is_null() { Err(null_error(name)) } else { Ok(()) }
}

/// Returns a reference, and fails for NULL.
pub(crate) unsafe fn required<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    unsafe { pointer.as_ref() }.ok_or_else(|| null_error(name))
}

/// Returns a reference, or `None` for NULL.
pub(crate) unsafe fn optional<'a, T>(pointer: *const T) -> Option<&'a T> {
    unsafe { pointer.as_ref() }
}

/// Returns a slice. The pointer may be NULL only if `count` is 0.
pub(crate) unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(Error::invalid(format!("`{name}` cannot have {count} entries")));
    }
    not_null(pointer, name).map(|()| unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// Returns a slice, or `None` for NULL. The caller has checked that `count` is small.
pub(crate) unsafe fn optional_array<'a, T>(pointer: *const T, count: usize) -> Option<&'a [T]> {
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// Returns a C string, and fails for NULL.
pub(crate) unsafe fn c_text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    not_null(pointer, name).map(|()| unsafe { CStr::from_ptr(pointer) })
}

/// Returns UTF-8 text, or `None` for NULL and for blank text.
pub(crate) unsafe fn optional_text<'a>(
    pointer: *const c_char,
    name: &str,
) -> Result<Option<&'a str>> {
    let given = (!pointer.is_null()).then(|| unsafe { text(pointer, name) }).transpose()?;
    Ok(given.filter(|text| !text.trim().is_empty()))
}

/// Returns a path, which may have any bytes, and fails for NULL.
pub(crate) unsafe fn path<'a>(pointer: *const c_char, name: &str) -> Result<&'a Path> {
    unsafe { c_text(pointer, name) }.map(|text| Path::new(OsStr::from_bytes(text.to_bytes())))
}

/// Returns UTF-8 text, and fails for NULL.
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    (unsafe { c_text(pointer, name) }?.to_str())
        .map_err(|_| Error::invalid(format!("the argument `{name}` is not UTF-8")))
}

/// Runs the body of an export that stores one value in `out`. Checks `out` first, and leaves zero
/// or NULL there on failure.
pub(crate) unsafe fn produce<T: Default>(
    out: *mut T,
    make: impl FnOnce() -> Result<T>,
) -> kvikio_status {
    unsafe { produce_or(out, T::default(), make) }
}

/// As [`produce`], but leaves `empty` in `out` on failure.
pub(crate) unsafe fn produce_or<T>(
    out: *mut T,
    empty: T,
    f: impl FnOnce() -> Result<T>,
) -> kvikio_status {
    guard(|| {
        not_null(out, "out")?;
        unsafe { out.write(empty) };
        f().map(|value| unsafe { out.write(value) })
    })
}

/// As [`produce`], but boxes the value as a new handle.
pub(crate) unsafe fn produce_handle<T>(
    out: *mut *mut T,
    make: impl FnOnce() -> Result<T>,
) -> kvikio_status {
    unsafe { produce(out, || make().map(|value| Box::into_raw(Box::new(value)))) }
}

/// Takes back a handle that [`produce_handle`] made.
pub(crate) unsafe fn consume_handle<T>(handle: *mut T) -> Option<T> {
    (!handle.is_null()).then(|| *unsafe { Box::from_raw(handle) })
}

/// Stores an optional output, unless `out` is NULL.
pub(crate) unsafe fn store<T>(out: *mut T, value: T) {
    if !out.is_null() {
        unsafe { out.write(value) };
    }
}

/// Stores the values in the array at `out`, and returns their number.
pub(crate) unsafe fn store_all<T>(out: *mut T, values: impl Iterator<Item = T>) -> usize {
    values.fold(0, |index, value| {
        unsafe { out.add(index).write(value) };
        index + 1
    })
}

/// Runs the body of an export that moves bytes, and stores the count in `done`, on failure too.
pub(crate) unsafe fn produce_count(
    done: *mut usize,
    outcome: impl FnOnce() -> Result<Outcome>,
) -> kvikio_status {
    let outcome = catch_panic(outcome).unwrap_or_else(Outcome::from);
    unsafe { store(done, outcome.done) };
    outcome.error.map_or(KVIKIO_OK, |error| report(&error))
}

/// Copies the text and a NUL to `buffer`, and fails if they do not fit.
pub(crate) unsafe fn store_text(text: &str, buffer: *mut c_char, capacity: usize) -> Result<()> {
    if text.len() >= capacity {
        let needed = text.len() + 1;
        return Err(Error::invalid(format!("the text needs {needed} bytes, not {capacity}")));
    }
    not_null(buffer, "buffer")?;
    unsafe {
        ptr::copy_nonoverlapping(text.as_ptr().cast(), buffer, text.len());
        buffer.add(text.len()).write(0);
    }
    Ok(())
}

/// Returns a struct's text field: as much of the text as fits, and a NUL.
pub(crate) fn fixed_text<const N: usize>(text: &str) -> [c_char; N] {
    let mut field = [0; N];
    field[..N - 1].iter_mut().zip(text.bytes()).for_each(|(to, byte)| *to = byte as c_char);
    field
}

/// Returns the address of a static name, or NULL.
pub(crate) fn name_or_null(name: Option<&'static CStr>) -> *const c_char {
    name.map_or(ptr::null(), CStr::as_ptr)
}

/// Fails if a flag is not among the `known`, whose names start with `prefix`.
pub(crate) fn check_flags(flags: u64, known: u64, prefix: &str) -> Result<()> {
    let unknown = flags & !known;
    let problem = || format!("{unknown:#x} is no {prefix} flag that this call takes");
    if unknown == 0 { Ok(()) } else { Err(Error::invalid(problem())) }
}

/// Fails if a reserved field is not 0.
pub(crate) fn check_zero(value: u64, name: &str) -> Result<()> {
    match value {
        0 => Ok(()),
        _ => Err(Error::invalid(format!("`{name}` must be 0, and is {value:#x}"))),
    }
}

/// Converts each entry of a C array. `convert` also gets the entry's name, such as `headers[2]`.
pub(crate) unsafe fn list<T, U>(
    (pointer, count): (*const T, usize),
    name: &str,
    convert: impl Fn(&T, &str) -> Result<U>,
) -> Result<Vec<U>> {
    const MAX_ENTRIES: usize = 1 << 16;
    if count > MAX_ENTRIES {
        let problem = format!("`{name}` has {count} entries, and may have {MAX_ENTRIES}");
        return Err(Error::invalid(problem));
    }
    let entries = unsafe { array(pointer, count, name) }?.iter().enumerate();
    entries.map(|(index, entry)| convert(entry, &format!("{name}[{index}]"))).collect()
}
