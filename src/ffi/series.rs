//! Series: a simulation's output and checkpoints.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::array_create::{
    KVIKIO_CREATE_CHECKSUM, KVIKIO_CREATE_SHUFFLE, attributes_of, compression_of,
};
use super::array_transfer::{kvikio_selection, selection_of};
use super::boundary::{self, guard};
use super::context::kvikio_context;
use super::element::kind_of;
use super::extensible;
use super::future::{duration, kvikio_future};
use super::status::kvikio_status;
use super::transfer::{io_options, kvikio_io_options};
use crate::array::{
    Block, DataType, FieldSpec, Selection, Series, SeriesAttributes, SeriesOptions, Shape,
};
use crate::error::{Error, Result};
use crate::storage::Piece;

/// An open series: steps in time of named fields, of which each process has a block.
pub struct kvikio_series(Arc<Series>);

/// Options for opening a series.
#[repr(C)]
pub struct kvikio_series_options {
    /// Set this to sizeof(kvikio_series_options).
    pub struct_size: usize,
    /// The context. The default is the default context.
    pub context: *mut kvikio_context,
    /// This process's number among those that write the series together, such as its MPI rank.
    pub process_rank: i32,
    /// The number of those processes. The default is 1.
    pub process_count: i32,
    /// For a checkpoint: how many of the last steps to keep. The default is all.
    pub keep_last: u64,
    /// How long to wait for another process before that is an error, in nanoseconds, or
    /// KVIKIO_FOREVER. The default is 10 minutes.
    pub timeout_ns: i64,
    /// The attributes of a new series, as a JSON object.
    pub attributes: *const c_char,
    /// Those of its time coordinate, such as its "units".
    pub time_attributes: *const c_char,
}

extensible::sizes!(kvikio_series_options: 56);

/// A field at one step, and this process's block of it. Each list has `rank` entries, and everything
/// is copied. The last five settings count only for a new field, and only those of process 0.
#[repr(C)]
pub struct kvikio_field_spec {
    /// Set this to sizeof(kvikio_field_spec).
    pub struct_size: usize,
    /// A KVIKIO_TYPE_ constant. There is no default.
    pub element_type: i32,
    /// Must be 0.
    pub reserved: i32,
    /// The number of dimensions, without time, up to 8; 0 for a scalar.
    pub rank: usize,
    /// The shape of the whole field.
    pub shape: *const u64,
    /// The index of the block's first element in the field. The default is 0.
    pub start: *const u64,
    /// The shape of the block, which may be empty. The default is all, up to the field's edge.
    pub count: *const u64,
    /// How many elements the buffer has before the block. The default is 0.
    pub halo: *const u64,
    /// The shape of the buffer. The default is the block with its halo on both sides.
    pub buffer_shape: *const u64,
    /// The name of each dimension. An entry may be NULL. The last three are z, y and x by default.
    pub dimension_names: *const *const c_char,
    /// The attributes, as a JSON object.
    pub attributes: *const c_char,
    /// The shape of a chunk. By default it divides the largest block, and has up to 2 MiB.
    pub chunk_shape: *const u64,
    /// A KVIKIO_COMPRESSION_ constant. The default is no compression.
    pub compression: i32,
    /// The compression level. The default depends on the compression.
    pub level: i32,
    /// KVIKIO_CREATE_SHUFFLE and KVIKIO_CREATE_CHECKSUM.
    pub flags: u64,
}

extensible::sizes!(kvikio_field_spec: 104);

unsafe fn borrow(series: *const kvikio_series) -> Result<Arc<Series>> {
    boundary::required(series, "series").map(|handle| handle.0.clone())
}

unsafe fn layout_of<'a>(layout: *const kvikio_selection) -> Result<Selection<'a>> {
    let rank = extensible::read(layout)?.rank;
    FieldSpec::check_rank(rank).and_then(|()| selection_of(layout, rank))
}

unsafe fn options_of(options: *const kvikio_series_options) -> Result<SeriesOptions> {
    let (given, default) = (extensible::read(options)?, SeriesOptions::default());
    let count = |number: i32, name| {
        usize::try_from(number).map_err(|_| Error::invalid(format!("`{name}` is {number}")))
    };
    Ok(SeriesOptions {
        context: boundary::optional(given.context).map(|handle| handle.0.clone()),
        rank: count(given.process_rank, "process_rank")?,
        ranks: count(given.process_count, "process_count")?.max(default.ranks),
        keep_last: if given.keep_last == 0 { default.keep_last } else { given.keep_last },
        timeout: if given.timeout_ns == 0 { default.timeout } else { duration(given.timeout_ns) },
        attributes: SeriesAttributes {
            of_group: attributes_of(given.attributes)?,
            of_time: attributes_of(given.time_attributes)?,
        },
    })
}

unsafe fn field_of(name: *const c_char, spec: *const kvikio_field_spec) -> Result<FieldSpec> {
    boundary::not_null(spec, "spec")?;
    let given = extensible::read(spec)?;
    boundary::check_flags(
        given.flags,
        KVIKIO_CREATE_SHUFFLE | KVIKIO_CREATE_CHECKSUM,
        "KVIKIO_CREATE_",
    )?;
    boundary::check_zero(given.reserved as u64, "reserved")
        .and(FieldSpec::check_rank(given.rank))?;
    let list = |pointer: *const u64| boundary::optional_array(pointer, given.rank).map(Shape::from);
    let [start, halo] =
        [given.start, given.halo].map(|it| list(it).unwrap_or(Shape::from_elem(0, given.rank)));
    let shape = Shape::from(boundary::array(given.shape, given.rank, "shape")?);
    let count = list(given.count).unwrap_or_else(|| {
        shape.iter().zip(&start).map(|(all, at)| all.saturating_sub(*at)).collect()
    });
    let names = boundary::optional_array(given.dimension_names, given.rank);
    let name_of = |at: usize| {
        Ok(names
            .map_or(Ok(None), |names| boundary::optional_text(names[at], "dimension_names"))?
            .unwrap_or("")
            .into())
    };
    Ok(FieldSpec {
        name: boundary::text(name, "name")?.into(),
        element: DataType::from_given(Some(kind_of(given.element_type)?), None)?,
        shape,
        block: Block { start, count },
        halo,
        buffer_shape: list(given.buffer_shape),
        chunk_shape: list(given.chunk_shape),
        dimension_names: (0..given.rank).map(name_of).collect::<Result<_>>()?,
        compression: compression_of(given.compression)?,
        level: (given.level != 0).then_some(given.level),
        shuffles: given.flags & KVIKIO_CREATE_SHUFFLE != 0,
        has_checksum: given.flags & KVIKIO_CREATE_CHECKSUM != 0,
        attributes: attributes_of(given.attributes)?,
    })
}

/// Opens a series, which is a Zarr group, or a NetCDF-4 file if the path ends in .nc. Mode a goes
/// on after the last whole step, or creates the series. Mode w starts it anew, and mode r only reads.
///
/// In modes a and w, all processes must make this call, and it waits for all of them. They may be
/// more or fewer than those that wrote the series before. A folder that holds anything but a series
/// gives KVIKIO_ERROR_EXISTS.
///
/// Errors: storage errors, DAMAGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_open(
    path: *const c_char,
    mode: *const c_char,
    options: *const kvikio_series_options,
    out: *mut *mut kvikio_series,
) -> kvikio_status {
    boundary::produce_handle(out, || {
        Series::open(
            boundary::path(path, "path")?,
            boundary::text(mode, "mode")?,
            &options_of(options)?,
        )
        .map(kvikio_series)
    })
}

/// Declares a field, and this process's block of it. All processes declare the same fields, before
/// their first put. Elements that no process has are NaN, or else 0.
///
/// Errors: EXISTS, NOT_FOUND, and any earlier failure of the series.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_add_field(
    series: *mut kvikio_series,
    name: *const c_char,
    spec: *const kvikio_field_spec,
) -> kvikio_status {
    guard(|| borrow(series)?.add_field(field_of(name, spec)?))
}

/// Gets the number of steps, with those that have been ended and are not durable yet.
///
/// Errors: any earlier failure of the series.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_step_count(
    series: *const kvikio_series,
    out: *mut u64,
) -> kvikio_status {
    boundary::produce(out, || borrow(series)?.step_count())
}

/// Gets the time of a step. A negative step counts from the end, so -1 is the last.
///
/// Errors: any earlier failure of the series.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_time(
    series: *const kvikio_series,
    step: i64,
    out: *mut f64,
) -> kvikio_status {
    boundary::produce(out, || borrow(series)?.time_of(step))
}

/// Reads this process's block of a field at a step, and leaves the halo as it is. The buffer and its
/// layout are as for kvikio_series_start_put, and the step as for kvikio_series_time. The call first
/// syncs the series.
///
/// Errors: storage errors, DAMAGED, CUDA, CUFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_get(
    series: *mut kvikio_series,
    name: *const c_char,
    step: i64,
    buffer: *mut c_void,
    size: usize,
    layout: *const kvikio_selection,
) -> kvikio_status {
    let buffer = Piece { offset: 0, address: buffer as usize, size };
    guard(|| borrow(series)?.get(boundary::text(name, "name")?, step, buffer, &layout_of(layout)?))
}

/// Drops the steps that are later than `time`, so that a restart from a checkpoint can write them
/// again. All processes make this call, before their first put.
///
/// Errors: any earlier failure of the series.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_rewind(
    series: *mut kvikio_series,
    time: f64,
) -> kvikio_status {
    guard(|| borrow(series)?.rewind(time))
}

/// Saves this process's block of a field for the current step, from host or device memory. `size`
/// must be that of the block with its halo.
///
/// This is a snapshot, as with KVIKIO_IO_SNAPSHOT: the buffer is free when the call returns or, with
/// KVIKIO_IO_ON_STREAM, for later work on the stream. A block that is larger than the budgets for
/// snapshots is written before the call returns. A put cannot be captured in a graph.
///
/// Errors: CUDA, and any earlier failure of the series.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_put(
    series: *mut kvikio_series,
    name: *const c_char,
    buffer: *const c_void,
    size: usize,
    options: *const kvikio_io_options,
) -> kvikio_status {
    let buffer = Piece { offset: 0, address: buffer as usize, size };
    guard(|| {
        let (name, order) = (boundary::text(name, "name")?, io_options(options)?.order);
        borrow(series)?.put(name, (buffer, &Selection::default()), order, None)
    })
}

/// Does what kvikio_series_put does for a buffer of any layout, and gets a future that completes once
/// the buffer is free. The series reports any later failure, and the future none.
///
/// `layout` may be NULL, or give the buffer's `memory_stride`, an `element_type` to check, and as its
/// `count` the buffer's shape: that of the block with its halo, or without. With strides or a count,
/// `size` is only a limit.
///
/// Errors: CUDA, and any earlier failure of the series.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_start_put(
    series: *mut kvikio_series,
    name: *const c_char,
    buffer: *const c_void,
    size: usize,
    layout: *const kvikio_selection,
    options: *const kvikio_io_options,
    out: *mut *mut kvikio_future,
) -> kvikio_status {
    let buffer = Piece { offset: 0, address: buffer as usize, size };
    boundary::produce_handle(out, || {
        let (series, name, layout) =
            (borrow(series)?, boundary::text(name, "name")?, layout_of(layout)?);
        let (order, (future, hold)) = (io_options(options)?.order, series.future_of_put()?);
        series.put(name, (buffer, &layout), order, Some(hold)).map(|()| kvikio_future(future))
    })
}

/// Ends the current step, which must have all fields, and a later time than the step before. The call
/// waits for nothing. The step appears once every process's part is durable.
///
/// Errors: any earlier failure of the series, on any process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_end_step(
    series: *mut kvikio_series,
    time: f64,
) -> kvikio_status {
    guard(|| borrow(series)?.end_step(time))
}

/// Waits until the steps that this process has ended are durable on all processes, and visible.
///
/// Errors: storage errors, CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_sync(series: *mut kvikio_series) -> kvikio_status {
    guard(|| borrow(series)?.sync())
}

/// Syncs the series, closes it and frees the handle, on failure too. All processes make this call. A
/// step that was not ended is discarded, and gives KVIKIO_ERROR_CANCELLED.
///
/// Errors: storage errors, CUDA, CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_close(series: *mut kvikio_series) -> kvikio_status {
    guard(|| boundary::consume_handle(series).map_or(Ok(()), |handle| handle.0.close()))
}

/// Closes the series and frees the handle, for a process that cannot go on. The others get an error,
/// and need not close first. The steps that were ended still appear, unless another process keeps
/// them waiting for 5 seconds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_series_abort(series: *mut kvikio_series) {
    guard(|| {
        boundary::consume_handle(series).inspect(|handle| handle.0.abort());
        Ok(())
    });
}
