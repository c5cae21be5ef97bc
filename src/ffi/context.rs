//! Contexts, with their settings and counters.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::boundary::{self, guard};
use super::status::kvikio_status;
use crate::config::{SETTINGS, Setting};
use crate::engine::{Context, prepare_stream};
use crate::error::Result;
use crate::stats::Stats;

/// A set of settings, workers, bounce buffers and counters. Wherever a context is asked for, NULL
/// means the default context, which is created from the environment on first use.
pub struct kvikio_context(pub(super) Arc<Context>);

/// Returns the handle's context, or the default context for NULL.
pub(super) unsafe fn or_default<'a>(context: *const kvikio_context) -> Result<&'a Arc<Context>> {
    match boundary::optional(context) {
        Some(handle) => Ok(&handle.0),
        None => Context::global(),
    }
}

/// Creates a context with the settings of the environment. The context starts threads, and pins
/// memory, only when a transfer needs them.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_create(out: *mut *mut kvikio_context) -> kvikio_status {
    boundary::produce_handle(out, || Context::from_environment().map(kvikio_context))
}

/// Frees the context's handle. The context itself lasts until its last file is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_free(context: *mut kvikio_context) {
    boundary::free_handle(context)
}

/// Returns the environment variable of the setting at `index`, or NULL past the last. The text is
/// static.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_setting_name(index: usize) -> *const c_char {
    boundary::name_or_null(SETTINGS.get(index).map(|setting| setting.variable))
}

/// Changes a setting for later requests. This is safe at any time. `name` is the setting's
/// environment variable, in any case, with or without "KVIKIO_". `value` is written as in the
/// environment, and empty text restores the default. docs/settings.md lists the settings.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_set_text(
    context: *mut kvikio_context,
    name: *const c_char,
    value: *const c_char,
) -> kvikio_status {
    guard(|| {
        or_default(context)?
            .set_text(boundary::text(name, "name")?, boundary::text(value, "value")?)
    })
}

/// Changes a setting to a number: bytes, a count, 0 or 1, or a KVIKIO_COMPAT_ constant. The rules
/// of kvikio_context_set_text apply.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_set_number(
    context: *mut kvikio_context,
    name: *const c_char,
    value: u64,
) -> kvikio_status {
    guard(|| or_default(context)?.set_number(boundary::text(name, "name")?, value))
}

/// Writes a setting's value to `buffer`, as text with a final NUL. Fails if `capacity` is too
/// small. `length`, unless NULL, gets the length without the NUL, after that failure too.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_get_text(
    context: *const kvikio_context,
    name: *const c_char,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> kvikio_status {
    guard(|| {
        let text = or_default(context)?.get(boundary::text(name, "name")?)?.to_string();
        boundary::store(length, text.len());
        boundary::store_text(&text, buffer, capacity)
    })
}

/// Gets a setting as kvikio_context_set_number takes it. Fails for a path, a name or a list.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_get_number(
    context: *const kvikio_context,
    name: *const c_char,
    out: *mut u64,
) -> kvikio_status {
    boundary::produce(out, || {
        let setting = Setting::find(boundary::text(name, "name")?)?;
        let value = setting.get(or_default(context)?.settings());
        value.as_number().ok_or_else(|| setting.not_a_number())
    })
}

/// Returns the name of the counter at `index`, or NULL past the last. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn kvikio_counter_name(index: usize) -> *const c_char {
    boundary::name_or_null(Stats::names().nth(index))
}

/// Reads a counter, such as "read.bounce.bytes", "pinned.bytes" or "queue.depth".
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_get_counter(
    context: *const kvikio_context,
    name: *const c_char,
    out: *mut u64,
) -> kvikio_status {
    boundary::produce(out, || or_default(context)?.stats().get(boundary::text(name, "name")?))
}

/// Frees the bounce buffers, and the memory for decoding and for snapshots, that are unused. The driver makes this call wait for running kernels.
///
/// Errors: common errors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_trim(context: *mut kvikio_context) -> kvikio_status {
    guard(|| or_default(context).map(|context| context.trim()))
}

/// Allocates the memory for KVIKIO_IO_SNAPSHOT ahead of time, so that no snapshot waits for that:
/// `size` bytes of SNAPSHOT_BUDGET, and all of SNAPSHOT_DEVICE_BUDGET. The device is the current one,
/// and without one the call only allocates host memory.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_reserve_snapshots(
    context: *mut kvikio_context,
    size: usize,
) -> kvikio_status {
    guard(|| {
        or_default(context)?
            .reserve_snapshots(size)
            .map_err(|error| error.during("reserve memory for snapshots"))
    })
}

/// Loads the kernels, and pins the memory, that KVIKIO_IO_ON_STREAM needs on the stream's device.
/// This waits for all running kernels. Without it, so may the first request that needs the stream
/// kernel, such as one for an array.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_context_prepare_stream(
    context: *mut kvikio_context,
    stream: *mut c_void,
) -> kvikio_status {
    guard(|| prepare_stream(or_default(context)?, stream as usize))
}
