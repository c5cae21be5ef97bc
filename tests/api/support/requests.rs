//! Batches, strided transfers and stream order, with `Result`s.

use std::ptr::{null, null_mut};

pub use self::Direction::{Read, Write};
use super::*;

/// Whether a transfer reads from storage or writes to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Read,
    Write,
}

/// Returns the options of a request that runs in a stream's order.
pub fn on_stream(stream: usize) -> kvikio_io_options {
    kvikio_io_options { flags: KVIKIO_IO_ON_STREAM, stream: stream as _, ..io_options() }
}

/// Returns the options of a snapshot, on a stream or off one.
pub fn as_snapshot(stream: Option<usize>) -> kvikio_io_options {
    let options = stream.map_or_else(io_options, on_stream);
    kvikio_io_options { flags: options.flags | KVIKIO_IO_SNAPSHOT, ..options }
}

/// Returns the options that open a file as a draft, which replaces the old file when it is
/// published.
pub fn atomic_options() -> kvikio_file_options {
    kvikio_file_options { flags: KVIKIO_OPEN_ATOMIC, ..file_options() }
}

fn started(start: impl FnOnce(*mut *mut kvikio_future) -> kvikio_status) -> Result<Future> {
    out_value(null_mut(), start).map(Future)
}

/// One item of a batch: a file or a path, a buffer, and an offset in the file.
pub type BatchItem<F = File> = (F, Buffer, usize);

/// Starts a batch on open files, with the default options.
pub fn batch(direction: Direction, items: &[BatchItem]) -> Result<Future> {
    batch_with(direction, items, null())
}

/// Starts a batch on open files.
pub fn batch_with(
    direction: Direction,
    items: &[BatchItem],
    options: *const kvikio_io_options,
) -> Result<Future> {
    let range = |&(file, Buffer { address, size, .. }, offset): &BatchItem| kvikio_range {
        file: file.0,
        buffer: address as _,
        size: size as u64,
        offset: offset as u64,
    };
    let ranges: Vec<_> = items.iter().map(range).collect();
    let call = if direction == Read { kvikio_read_batch } else { kvikio_write_batch };
    started(|out| unsafe { call(ranges.as_ptr(), ranges.len(), options, out) })
}

/// Starts a batch on paths, with the default options. Mode "r" reads, and any other mode writes.
pub fn path_batch(mode: &str, items: &[BatchItem<impl AsRef<str>>]) -> Result<Future> {
    path_batch_with(mode, items, null(), null())
}

/// Starts a batch on paths. Mode "r" reads, and any other mode writes.
pub fn path_batch_with(
    mode: &str,
    items: &[BatchItem<impl AsRef<str>>],
    open_options: *const kvikio_file_options,
    options: *const kvikio_io_options,
) -> Result<Future> {
    let paths: Vec<_> = items.iter().map(|item| c_string(item.0.as_ref())).collect();
    let ranges = items.iter().zip(&paths).map(|((_, buffer, offset), path)| kvikio_path_range {
        path: path.as_ptr(),
        buffer: buffer.address as _,
        size: buffer.size as u64,
        offset: *offset as u64,
    });
    let (ranges, count): (Vec<_>, _) = (ranges.collect(), items.len());
    started(|out| unsafe {
        match mode {
            "r" => kvikio_read_path_batch(ranges.as_ptr(), count, open_options, options, out),
            _ => kvikio_write_path_batch(
                ranges.as_ptr(),
                count,
                c_string(mode).as_ptr(),
                open_options,
                options,
                out,
            ),
        }
    })
}

/// Asserts that each item's buffer holds the part of `file_bytes` that starts at the item's offset.
#[track_caller]
pub fn assert_items_read(items: &[BatchItem], file_bytes: &[u8]) {
    for (_, buffer, offset) in items {
        assert_same(&buffer.bytes(), &file_bytes[*offset..][..buffer.size]);
    }
}

/// One dimension of a strided transfer: a count, a memory stride and a file stride, both in bytes.
pub type Dimension = (usize, isize, isize);

impl File {
    /// Starts a read or a write of the whole buffer.
    pub fn start(
        self,
        direction: Direction,
        buffer: Buffer,
        offset: usize,
        options: &kvikio_io_options,
    ) -> Result<Future> {
        let Buffer { address, size, .. } = buffer;
        match direction {
            Read => self.pread_with(buffer, offset, options),
            Write => started(|out| unsafe {
                kvikio_file_pwrite(self.0, address as _, size, offset as u64, options, out)
            }),
        }
    }

    /// Starts a strided transfer. `element` and `offset` place the element whose indices are all 0.
    pub fn strided(
        self,
        direction: Direction,
        element: Buffer,
        offset: usize,
        shape: &[Dimension],
        options: *const kvikio_io_options,
    ) -> Result<Future> {
        let dimension = |&(count, memory, file): &Dimension| kvikio_dimension {
            count: count as u64,
            memory_stride: memory as i64,
            file_stride: file as i64,
        };
        let shape: Vec<_> = shape.iter().map(dimension).collect();
        let (address, size, at) = (element.address as *mut _, element.size, offset as u64);
        let (dims, rank) = (shape.as_ptr(), shape.len());
        started(|out| unsafe {
            match direction {
                Read => {
                    kvikio_file_pread_strided(self.0, address, size, at, dims, rank, options, out)
                }
                Write => {
                    kvikio_file_pwrite_strided(self.0, address, size, at, dims, rank, options, out)
                }
            }
        })
    }

    /// Calls `kvikio_file_start_sync`.
    pub fn start_sync(self) -> Future {
        started(|out| unsafe { kvikio_file_start_sync(self.0, out) }).unwrap()
    }

    /// Calls `kvikio_file_start_publish`.
    pub fn start_publish(self) -> Future {
        started(|out| unsafe { kvikio_file_start_publish(self.0, out) }).unwrap()
    }

    /// Calls `kvikio_file_publish`.
    pub fn publish(self) -> Result<()> {
        checked(unsafe { kvikio_file_publish(self.0) })
    }
}

impl Future {
    /// Returns the bytes that one item of a batch has moved, or its failure.
    pub fn item(self, index: usize) -> Result<usize> {
        out_count(|done| unsafe { kvikio_future_item(self.0, index, done) })
    }

    /// Returns the indices of up to `capacity` finished items that no earlier call has returned.
    pub fn collect(self, timeout_ns: i64, capacity: usize) -> Result<Vec<usize>> {
        let mut indices = vec![0; capacity];
        let count = out_count(|out| unsafe {
            kvikio_future_collect_items(self.0, timeout_ns, indices.as_mut_ptr(), capacity, out)
        })?;
        indices.truncate(count);
        Ok(indices)
    }
}

impl Context {
    /// Calls `kvikio_context_prepare_stream`.
    pub fn prepare_stream(self, stream: usize) -> Result<()> {
        checked(unsafe { kvikio_context_prepare_stream(self.0, stream as _) })
    }

    /// Gives random values to the settings that decide how a request is split and copied.
    pub fn shuffle_settings(self, random: &mut fastrand::Rng) {
        let choices: [(&str, &[&str]); 8] = [
            ("NTHREADS", &["1", "3", "13"]),
            ("PINNED_BUDGET", &["64K", "1M", "128M", "128M"]),
            ("BOUNCE_BUFFER_SIZE", &["4K", "12K", "16M", "16M"]),
            ("TASK_SIZE", &["3000", "64K", "4M", "4M"]),
            ("AUTO_DIRECT_IO_READ", &["on", "off", "off"]),
            ("AUTO_DIRECT_IO_READ_OVERREAD", &["on", "off"]),
            ("AUTO_DIRECT_IO_WRITE", &["on", "off"]),
            ("COPY_KERNEL", &["on", "on", "on", "off"]),
        ];
        for (name, values) in choices {
            self.set(name, random.choice(values).unwrap()).unwrap();
        }
    }
}

/// Calls `kvikio_path_publish`.
pub fn publish_path(temporary: &str, path: &str) -> Result<()> {
    checked(unsafe { kvikio_path_publish(c_string(temporary).as_ptr(), c_string(path).as_ptr()) })
}

/// Calls [`Context::shuffle_settings`] on the default context.
pub fn vary_settings(random: &mut fastrand::Rng) {
    DEFAULT_CONTEXT.shuffle_settings(random);
}

/// Returns the names of the library's draft files in the current folder.
pub fn draft_files() -> Vec<String> {
    let names = std::fs::read_dir(".").unwrap().map(|entry| entry.unwrap().file_name());
    names
        .map(|name| name.into_string().unwrap())
        .filter(|name| name.ends_with(".kvikio-draft"))
        .collect()
}

/// The threads that may stay after [`prepared_stream`]: a worker and a stream worker of the default
/// context, and two for the device.
pub const PERMANENT_THREADS: usize = 4;

/// Returns a new non-blocking stream on device 0, whose first request has nothing left to set up.
pub fn prepared_stream() -> usize {
    cuda::use_device(0);
    let stream = cuda::new_stream(false);
    DEFAULT_CONTEXT.prepare_stream(stream).unwrap();
    stream
}
