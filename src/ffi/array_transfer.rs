use std::ffi::c_void;

use super::array::{borrow_array, kvikio_array};
use super::boundary::{self, guard};
use super::element::element_of;
use super::extensible;
use super::future::kvikio_future;
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options};
use crate::array::Selection;
use crate::engine::Future;
use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

/// For a read: apply the CF attributes scale_factor, add_offset and _Unsigned, and give NaN for
/// _FillValue and missing_value. The buffer needs a floating-point type.
pub const KVIKIO_SELECT_UNPACK: u64 = 0x100;
/// For a read that converts nothing else: leave the bytes of big-endian numbers as they are stored.
pub const KVIKIO_SELECT_KEEP_BYTE_ORDER: u64 = 0x200;
/// For a read: a number that the buffer's type cannot hold becomes that type's least or largest, or
/// an infinity, and NaN becomes 0 in an integer. Without this flag, such a number fails the read.
pub const KVIKIO_SELECT_SATURATE: u64 = 0x400;

/// Elements of an array at regular steps, and how they lie in a buffer. Each list has `rank` entries,
/// and is copied.
#[repr(C)]
pub struct kvikio_selection {
    /// sizeof(kvikio_selection).
    pub struct_size: usize,
    /// KVIKIO_SELECT_ flags.
    pub flags: u64,
    /// The array's rank, if any list is given.
    pub rank: usize,
    /// The first index. The default is 0, or the last index where the step is negative.
    pub start: *const u64,
    /// The number of elements. The default is as many as there are.
    pub count: *const u64,
    /// From one index to the next. It may be negative. The default is 1.
    pub step: *const i64,
    /// From one element to the next in the buffer, in bytes. It may be negative. The default packs
    /// them in C order.
    pub memory_stride: *const i64,
    /// The buffer's KVIKIO_TYPE_ constant. The default is the array's, which a write must have.
    /// A read fails at a number that it cannot hold, and names the element. Fractions are cut off.
    pub element_type: i32,
    /// 0.
    pub reserved: i32,
}

extensible::sizes!(kvikio_selection: 64);

unsafe fn selection_of<'a>(
    selection: *const kvikio_selection,
    rank: usize,
) -> Result<Selection<'a>> {
    let given = unsafe { extensible::read(selection) }?;
    boundary::check_flags(
        given.flags,
        KVIKIO_SELECT_UNPACK | KVIKIO_SELECT_KEEP_BYTE_ORDER | KVIKIO_SELECT_SATURATE,
        "KVIKIO_SELECT_",
    )?;
    boundary::check_zero(given.reserved as u64, "reserved")?;
    let has_list = !(given.start.is_null()
        && given.count.is_null()
        && given.step.is_null()
        && given.memory_stride.is_null());
    if (has_list || given.rank != 0) && given.rank != rank {
        return Err(Error::invalid(format!(
            "the selection has the rank {}, and the array {rank}",
            given.rank
        )));
    }
    unsafe {
        Ok(Selection {
            start: boundary::optional_array(given.start, rank),
            count: boundary::optional_array(given.count, rank),
            step: boundary::optional_array(given.step, rank),
            strides: boundary::optional_array(given.memory_stride, rank),
            element: (given.element_type != 0)
                .then(|| element_of(given.element_type))
                .transpose()?,
            unpacks: given.flags & KVIKIO_SELECT_UNPACK != 0,
            saturates: given.flags & KVIKIO_SELECT_SATURATE != 0,
            keeps_byte_order: given.flags & KVIKIO_SELECT_KEEP_BYTE_ORDER != 0,
        })
    }
}

unsafe fn submit(
    array: *mut kvikio_array,
    direction: Direction,
    (address, size): (usize, usize),
    selection: *const kvikio_selection,
    options: *const kvikio_io_options,
) -> Result<Future> {
    unsafe {
        let array = borrow_array(array)?;
        let selection = selection_of(selection, array.description.shape.len())?;
        array.submit(
            direction,
            Piece { offset: 0, address, size },
            &selection,
            io_options(options)?,
        )
    }
}

unsafe fn transfer(
    array: *mut kvikio_array,
    direction: Direction,
    buffer: (usize, usize),
    selection: *const kvikio_selection,
) -> kvikio_status {
    guard(|| {
        unsafe { submit(array, direction, buffer, selection, std::ptr::null()) }?
            .wait()
            .into_result()
            .map(drop)
    })
}

/// Reads a selection into host or device memory, in parallel, and waits for it. NULL selects all.
///
/// The selection's first element is at `buffer`, which like the strides must be aligned for its type.
/// From the lowest byte to the highest, the elements may span `size` bytes; no other byte is touched.
/// Numbers arrive in this machine's byte order. After a failure, which names the chunk, any of the
/// elements may have been read.
///
/// Errors: those of storage, DAMAGED, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_read(
    array: *mut kvikio_array,
    buffer: *mut c_void,
    size: usize,
    selection: *const kvikio_selection,
) -> kvikio_status {
    unsafe { transfer(array, Direction::Read, (buffer as usize, size), selection) }
}

/// Writes a selection, as kvikio_array_read reads one. Other readers can then see it.
/// Without a list or an `element_type`, `size` must be exactly the array's bytes.
///
/// Each chunk or shard of a Zarr array is replaced in one step, so after a failure it is old or new.
///
/// Errors: those of storage, DAMAGED, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_write(
    array: *mut kvikio_array,
    buffer: *const c_void,
    size: usize,
    selection: *const kvikio_selection,
) -> kvikio_status {
    unsafe { transfer(array, Direction::Write, (buffer as usize, size), selection) }
}

/// Starts a kvikio_array_read, as kvikio_file_pread starts a read of a file. The future's count is
/// the selection's bytes in the buffer, or 0 after a failure.
///
/// Errors: CUDA, and for a virtual dataset those of kvikio_array_open. The rest come through the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_pread(
    array: *mut kvikio_array,
    buffer: *mut c_void,
    size: usize,
    selection: *const kvikio_selection,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    unsafe {
        boundary::produce_handle(out, || {
            submit(array, Direction::Read, (buffer as usize, size), selection, options)
                .map(kvikio_future)
        })
    }
}

/// Starts a kvikio_array_write.
///
/// Errors: CUDA, and for a virtual dataset those of kvikio_array_open. The rest come through the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_pwrite(
    array: *mut kvikio_array,
    buffer: *const c_void,
    size: usize,
    selection: *const kvikio_selection,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    unsafe {
        boundary::produce_handle(out, || {
            submit(array, Direction::Write, (buffer as usize, size), selection, options)
                .map(kvikio_future)
        })
    }
}
