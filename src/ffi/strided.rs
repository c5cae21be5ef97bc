//! Reading and writing a block of an array that is stored as plain bytes.

use std::ffi::c_void;

use super::boundary;
use super::file::kvikio_file;
use super::future::kvikio_future;
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options, start_request};
use crate::engine::{Dimension, MAX_DIMENSIONS};
use crate::storage::{Direction, Piece};

/// The most dimensions of a strided transfer.
pub const KVIKIO_MAX_STRIDED_RANK: usize = 8;

const _: () = assert!(KVIKIO_MAX_STRIDED_RANK == MAX_DIMENSIONS);

/// One dimension of a strided transfer. Strides count bytes, and may be negative.
#[repr(C)]
pub struct kvikio_dimension {
    /// The number of elements.
    pub count: u64,
    /// The distance from one element to the next in the buffer.
    pub memory_stride: i64,
    /// The distance from one element to the next in the file.
    pub file_stride: i64,
}

const _: () = assert!(size_of::<kvikio_dimension>() == 24);

unsafe fn submit(
    file: *mut kvikio_file,
    direction: Direction,
    element: Piece,
    (dimensions, rank): (*const kvikio_dimension, usize),
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    start_request(file, direction, out, |file| {
        Dimension::check_rank(rank)?;
        let convert = |&kvikio_dimension { count, memory_stride, file_stride }| Dimension {
            count,
            memory_stride,
            file_stride,
        };
        let dimensions: Vec<_> =
            boundary::array(dimensions, rank, "dimensions")?.iter().map(convert).collect();
        file.submit_strided(direction, element, &dimensions, io_options(options)?)
    })
}

/// Starts reading a strided block of a file. The rules of kvikio_file_pread apply.
///
/// The element whose indices are all 0 is at `buffer`, and at `offset` in the file. The `rank`
/// dimensions may come in any order, and are copied. No other byte of the buffer is touched.
///
/// Elements must not overlap in the destination: each stride there must step over everything that
/// the smaller strides span. In the source, whole elements may repeat.
///
/// If the transfer stops early, its count covers the block's leading bytes in file order. If the
/// file strides interleave or repeat, the order is this: each dimension runs towards higher
/// offsets, shorter file strides vary faster, and a file stride of 0 varies slowest.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_pread_strided(
    file: *mut kvikio_file,
    buffer: *mut c_void,
    element_size: usize,
    offset: u64,
    dimensions: *const kvikio_dimension,
    rank: usize,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    let element = Piece { offset, address: buffer as usize, size: element_size };
    submit(file, Direction::Read, element, (dimensions, rank), options, out)
}

/// Starts writing a strided block of a file. The rules of kvikio_file_pread_strided apply. No other
/// byte of the file is written, so other processes may write the gaps at the same time. The file
/// must not be open for appending.
///
/// Errors: CUDA. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_file_pwrite_strided(
    file: *mut kvikio_file,
    buffer: *const c_void,
    element_size: usize,
    offset: u64,
    dimensions: *const kvikio_dimension,
    rank: usize,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    let element = Piece { offset, address: buffer as usize, size: element_size };
    submit(file, Direction::Write, element, (dimensions, rank), options, out)
}
