//! Changing an array's shape and attributes.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::array::{borrow_array, kvikio_array, node_name};
use super::array_create::attributes_of;
use super::array_transfer::{kvikio_selection, selection_of};
use super::boundary::{self, guard};
use super::file::{file_options, kvikio_file_options};
use super::future::kvikio_future;
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options};
use crate::array::{Appendage, Array, check_rank, update_attributes};
use crate::error::Result;
use crate::storage::Piece;

/// Changes the shape of an array in Zarr, HDF5 or NetCDF-4, after its earlier requests. `shape` has
/// `rank` entries. New elements have the fill value, even where a shrink has cut others off.
///
/// HDF5 and NetCDF-4 grow only in their unlimited dimensions. The call fails if something else has
/// resized the array since this handle was opened or refreshed.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_resize(
    array: *mut kvikio_array,
    shape: *const u64,
    rank: usize,
) -> kvikio_status {
    guard(|| {
        check_rank(rank)
            .and_then(|()| borrow_array(array)?.resize(boundary::array(shape, rank, "shape")?))
    })
}

unsafe fn appendage_of<'a>(
    array: *mut kvikio_array,
    (dimension, count): (usize, u64),
    (buffer, size): (*const c_void, usize),
    layout: *const kvikio_selection,
) -> Result<(Arc<Array>, Appendage<'a>)> {
    let (array, buffer) =
        (borrow_array(array)?, Piece { offset: 0, address: buffer as usize, size });
    let layout = selection_of(layout, array.description().shape.len())?;
    Ok((array, Appendage { dimension, count, buffer, layout }))
}

/// Makes one dimension longer by `count`, and writes the new elements from host or device memory.
/// Other readers see the new length only once all of them are there.
///
/// `layout` may be NULL, or give the buffer's `memory_stride`, and a `count` and an `element_type` to
/// check. Without strides or a type, `size` must equal the size of the new elements. The rules of
/// kvikio_array_resize apply.
///
/// Errors: storage errors, DAMAGED, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_append(
    array: *mut kvikio_array,
    dimension: usize,
    count: u64,
    buffer: *const c_void,
    size: usize,
    layout: *const kvikio_selection,
) -> kvikio_status {
    guard(|| {
        appendage_of(array, (dimension, count), (buffer, size), layout)
            .and_then(|(array, new)| array.append(&new))
    })
}

/// Starts an append like kvikio_array_append, and gets its future. It is always a snapshot, as with
/// KVIKIO_IO_SNAPSHOT, and cannot be captured in a graph. This handle has the new length at once. If
/// the append fails, so do later ones, until kvikio_array_refresh.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_pappend(
    array: *mut kvikio_array,
    dimension: usize,
    count: u64,
    buffer: *const c_void,
    size: usize,
    layout: *const kvikio_selection,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let (array, new) = appendage_of(array, (dimension, count), (buffer, size), layout)?;
        array.submit_append(&new, io_options(options)?).map(kvikio_future)
    })
}

/// Picks up the shape and the attributes that the array has now, such as the steps that another
/// process has appended.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_refresh(array: *mut kvikio_array) -> kvikio_status {
    guard(|| borrow_array(array)?.refresh())
}

/// Sets the attributes in a JSON object, removes those that are null in it, and keeps all others.
/// This also refreshes the array.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_update_attributes(
    array: *mut kvikio_array,
    attributes: *const c_char,
) -> kvikio_status {
    guard(|| borrow_array(array)?.update_attributes(&attributes_of(attributes)?))
}

/// Does what kvikio_array_update_attributes does, for a group. The other arguments are as for
/// kvikio_array_open.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_group_update_attributes(
    path_or_url: *const c_char,
    name: *const c_char,
    attributes: *const c_char,
    options: *const kvikio_file_options,
) -> kvikio_status {
    guard(|| {
        let path = boundary::path(path_or_url, "path_or_url")?;
        update_attributes(
            path,
            node_name(name)?,
            &attributes_of(attributes)?,
            &file_options(options)?,
        )
    })
}
