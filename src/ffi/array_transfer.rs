//! Reading and writing selections of an array.

use std::ffi::c_void;

use super::array::{borrow_array, kvikio_array};
use super::boundary::{self, guard};
use super::element::kind_of;
use super::extensible;
use super::future::kvikio_future;
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options};
use crate::array::{ArrayItem, ArrayRequest, Selection};
use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

/// For a read: apply the CF attributes scale_factor, add_offset and _Unsigned, and give NaN for
/// _FillValue and missing_value. The buffer needs a floating-point type.
pub const KVIKIO_SELECT_UNPACK: u64 = 0x100;
/// For a read that converts nothing else: leave the bytes of big-endian numbers as they are stored.
pub const KVIKIO_SELECT_KEEP_BYTE_ORDER: u64 = 0x200;
/// For a read: replace a number that the buffer's type cannot hold by that type's least or largest
/// value, or by an infinity. NaN becomes 0 in an integer type. Without this flag, such a number
/// fails the read.
pub const KVIKIO_SELECT_SATURATE: u64 = 0x400;

/// The lists in `indices` advance together, and so name points. They must be equally long. In the
/// buffer, the points lie along the first dimension that has a list, and the others have one element.
pub const KVIKIO_SELECT_POINTS: u64 = 0x800;

/// Elements of an array, at regular steps or listed, and their layout in a buffer. Each list has `rank`
/// entries, and is copied.
#[repr(C)]
pub struct kvikio_selection {
    /// Set this to sizeof(kvikio_selection).
    pub struct_size: usize,
    /// KVIKIO_SELECT_ flags.
    pub flags: u64,
    /// The array's rank, if any list is given.
    pub rank: usize,
    /// The first index. The default is 0, or the last index where the step is negative.
    pub start: *const u64,
    /// The number of elements. The default is all, up to the array's edge.
    pub count: *const u64,
    /// The step from one index to the next, which may be negative. The default is 1.
    pub step: *const i64,
    /// The distance in bytes from one element to the next in the buffer, which may be negative. The
    /// default packs the elements in C order.
    pub memory_stride: *const i64,
    /// The buffer's KVIKIO_TYPE_ constant. The default is the array's type, and a write must use
    /// that type. A read converts, and cuts off fractions for an integer type. If the buffer's type
    /// cannot hold a number, the read fails, and names the element.
    pub element_type: i32,
    /// Must be 0.
    pub reserved: i32,
    /// For each dimension, NULL or a list of as many indices as `count` says, which then stands for
    /// its start and step. A list may have any order, and repeats, of which a write stores the last.
    /// Several lists select every combination of their indices.
    pub indices: *const *const u64,
}

extensible::sizes!(kvikio_selection: 64, 72);

/// One selection among many.
#[repr(C)]
pub struct kvikio_array_item {
    /// The array to read or write.
    pub array: *mut kvikio_array,
    /// The selection's first element, in host or device memory.
    pub buffer: *mut c_void,
    /// The most bytes that the elements may span.
    pub size: usize,
    /// NULL means the whole array.
    pub selection: *const kvikio_selection,
}

/// Checks and converts a `kvikio_selection` for an array of this rank.
pub(super) unsafe fn selection_of<'a>(
    selection: *const kvikio_selection,
    rank: usize,
) -> Result<Selection<'a>> {
    let given = extensible::read(selection)?;
    let known = KVIKIO_SELECT_UNPACK
        | KVIKIO_SELECT_KEEP_BYTE_ORDER
        | KVIKIO_SELECT_SATURATE
        | KVIKIO_SELECT_POINTS;
    boundary::check_flags(given.flags, known, "KVIKIO_SELECT_")?;
    boundary::check_zero(given.reserved as u64, "reserved")?;
    let lists = [
        given.start,
        given.count,
        given.step.cast(),
        given.memory_stride.cast(),
        given.indices.cast(),
    ];
    if (given.rank != 0 || lists.iter().any(|list| !list.is_null())) && given.rank != rank {
        let problem = format!("the selection has the rank {}, and the array {rank}", given.rank);
        return Err(Error::invalid(problem));
    }
    let mut indices = Vec::new();
    let lists = boundary::optional_array(given.indices, rank).unwrap_or_default();
    for (dimension, &list) in lists.iter().enumerate().filter(|(_, list)| !list.is_null()) {
        let count = boundary::array(given.count, rank, "count")?[dimension];
        indices.push((dimension, boundary::array(list, count as usize, "indices")?));
    }
    Ok(Selection {
        indices,
        are_points: given.flags & KVIKIO_SELECT_POINTS != 0,
        start: boundary::optional_array(given.start, rank),
        count: boundary::optional_array(given.count, rank),
        step: boundary::optional_array(given.step, rank),
        strides: boundary::optional_array(given.memory_stride, rank),
        element: (given.element_type != 0).then(|| kind_of(given.element_type)).transpose()?,
        unpacks: given.flags & KVIKIO_SELECT_UNPACK != 0,
        saturates: given.flags & KVIKIO_SELECT_SATURATE != 0,
        keeps_byte_order: given.flags & KVIKIO_SELECT_KEEP_BYTE_ORDER != 0,
    })
}

unsafe fn item_of<'a>(item: &kvikio_array_item) -> Result<ArrayItem<'a>> {
    let array = borrow_array(item.array)?;
    let selection = selection_of(item.selection, array.description().shape.len())?;
    Ok(ArrayItem {
        array,
        buffer: Piece { offset: 0, address: item.buffer as usize, size: item.size },
        selection,
    })
}

unsafe fn transfer(direction: Direction, item: kvikio_array_item) -> kvikio_status {
    guard(|| ArrayRequest { direction, items: &[item_of(&item)?] }.run())
}

unsafe fn submit(
    direction: Direction,
    item: kvikio_array_item,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        ArrayRequest { direction, items: &[item_of(&item)?] }
            .submit(io_options(options)?)
            .map(kvikio_future)
    })
}

unsafe fn submit_many(
    direction: Direction,
    items: (*const kvikio_array_item, usize),
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        let item = |(index, item)| {
            item_of(item).map_err(|error| error.during(format!("`items[{index}]`")))
        };
        let items = boundary::array(items.0, items.1, "items")?
            .iter()
            .enumerate()
            .map(item)
            .collect::<Result<Vec<_>>>()?;
        ArrayRequest { direction, items: &items }.submit(io_options(options)?).map(kvikio_future)
    })
}

/// Reads a selection into host or device memory, in parallel, and waits for the read. A NULL
/// selection means the whole array.
///
/// The selection's first element is at `buffer`. The buffer and the strides must be aligned for the
/// element type. From the lowest byte to the highest, the elements may span at most `size` bytes;
/// no other byte is touched. Numbers arrive in this machine's byte order. After a failure, whose
/// message names the chunk, any of the elements may have been read.
///
/// Errors: storage errors, DAMAGED, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_read(
    array: *mut kvikio_array,
    buffer: *mut c_void,
    size: usize,
    selection: *const kvikio_selection,
) -> kvikio_status {
    transfer(Direction::Read, kvikio_array_item { array, buffer, size, selection })
}

/// Writes a selection from host or device memory, and waits until other readers can see it. The
/// arguments are as for kvikio_array_read. If the selection sets neither `element_type` nor any
/// list, `size` must equal the whole array's size in bytes.
///
/// Each chunk or shard of a Zarr array is replaced in one step, so a failure leaves it old or new.
///
/// Errors: storage errors, DAMAGED, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_write(
    array: *mut kvikio_array,
    buffer: *const c_void,
    size: usize,
    selection: *const kvikio_selection,
) -> kvikio_status {
    transfer(
        Direction::Write,
        kvikio_array_item { array, buffer: buffer.cast_mut(), size, selection },
    )
}

/// Starts a read like kvikio_array_read, and gets its future. The rules of kvikio_file_pread apply.
/// The future's count is the selection's size in the buffer, in bytes, or 0 after a failure.
///
/// Errors: CUDA; for a virtual dataset, as kvikio_array_open. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_pread(
    array: *mut kvikio_array,
    buffer: *mut c_void,
    size: usize,
    selection: *const kvikio_selection,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit(Direction::Read, kvikio_array_item { array, buffer, size, selection }, options, out)
}

/// Starts a write like kvikio_array_write, and gets its future.
///
/// Errors: CUDA; for a virtual dataset, as kvikio_array_open. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_pwrite(
    array: *mut kvikio_array,
    buffer: *const c_void,
    size: usize,
    selection: *const kvikio_selection,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit(
        Direction::Write,
        kvikio_array_item { array, buffer: buffer.cast_mut(), size, selection },
        options,
        out,
    )
}

/// Starts reading many selections, of one array or several, as one request, and gets its future.
///
/// Each item is as for kvikio_array_read, and the list is copied. A chunk is read and decoded once
/// for all items that have the same array and the same conversion. The first failure ends the
/// request. The future's count is the size of all selections in their buffers, or 0 after a failure.
///
/// Errors: CUDA; for a virtual dataset, as kvikio_array_open. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_pread_many(
    items: *const kvikio_array_item,
    count: usize,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit_many(Direction::Read, (items, count), options, out)
}

/// Starts writing many selections as one request, like kvikio_array_pread_many. Each chunk is
/// rewritten once. An element that several items select gets the value from one of them.
///
/// Errors: CUDA; for a virtual dataset, as kvikio_array_open. The future reports the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_array_pwrite_many(
    items: *const kvikio_array_item,
    count: usize,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    submit_many(Direction::Write, (items, count), options, out)
}
