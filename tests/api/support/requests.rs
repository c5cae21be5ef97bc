//! Batches, strided transfers and stream order, with `Result`s.

use std::ptr::{null, null_mut};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Read,
    Write,
}

pub fn on_stream(stream: usize) -> kvikio_io_options {
    kvikio_io_options { flags: KVIKIO_IO_ON_STREAM, stream: stream as _, ..io_options() }
}

pub fn atomic() -> kvikio_file_options {
    kvikio_file_options { flags: KVIKIO_OPEN_ATOMIC, ..file_options() }
}

fn started(start: impl FnOnce(*mut *mut kvikio_future) -> kvikio_status) -> Result<Future> {
    produced(null_mut(), start).map(Future)
}

pub type Item<F = File> = (F, Buffer, usize);

pub fn batch(way: Way, items: &[Item]) -> Result<Future> {
    batch_with(way, items, null())
}

pub fn batch_with(way: Way, items: &[Item], options: *const kvikio_io_options) -> Result<Future> {
    let range = |&(file, Buffer { address, size, .. }, offset): &Item| kvikio_range {
        file: file.0,
        buffer: address as _,
        size: size as u64,
        offset: offset as u64,
    };
    let ranges: Vec<_> = items.iter().map(range).collect();
    let call = if way == Way::Read { kvikio_read_batch } else { kvikio_write_batch };
    started(|out| unsafe { call(ranges.as_ptr(), ranges.len(), options, out) })
}

/// Reads with mode r, and else writes.
pub fn path_batch(mode: &str, items: &[Item<impl AsRef<str>>]) -> Result<Future> {
    path_batch_with(mode, items, null(), null())
}

pub fn path_batch_with(
    mode: &str,
    items: &[Item<impl AsRef<str>>],
    opening: *const kvikio_file_options,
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
            "r" => kvikio_read_path_batch(ranges.as_ptr(), count, opening, options, out),
            _ => kvikio_write_path_batch(
                ranges.as_ptr(),
                count,
                c_string(mode).as_ptr(),
                opening,
                options,
                out,
            ),
        }
    })
}

/// A count, a memory stride and a file stride.
pub type Dimension = (usize, isize, isize);

impl File {
    pub fn start(
        self,
        way: Way,
        buffer: Buffer,
        offset: usize,
        options: &kvikio_io_options,
    ) -> Result<Future> {
        match way {
            Way::Read => self.pread_with(buffer, offset, options),
            Way::Write => started(|out| unsafe {
                kvikio_file_pwrite(
                    self.0,
                    buffer.address as _,
                    buffer.size,
                    offset as u64,
                    options,
                    out,
                )
            }),
        }
    }

    /// `element` is the one whose indices are all 0.
    pub fn strided(
        self,
        way: Way,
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
        let (Buffer { address, size, .. }, at, rank) = (element, offset as u64, shape.len());
        started(|out| unsafe {
            match way {
                Way::Read => kvikio_file_pread_strided(
                    self.0,
                    address as _,
                    size,
                    at,
                    shape.as_ptr(),
                    rank,
                    options,
                    out,
                ),
                Way::Write => kvikio_file_pwrite_strided(
                    self.0,
                    address as _,
                    size,
                    at,
                    shape.as_ptr(),
                    rank,
                    options,
                    out,
                ),
            }
        })
    }

    pub fn publish(self) -> Result<()> {
        checked(unsafe { kvikio_file_publish(self.0) })
    }
}

impl Future {
    pub fn item(self, index: usize) -> Result<usize> {
        counted(|done| unsafe { kvikio_future_item(self.0, index, done) })
    }

    pub fn collect(self, timeout_ns: i64, capacity: usize) -> Result<Vec<usize>> {
        let mut indices = vec![0; capacity];
        let count = counted(|out| unsafe {
            kvikio_future_collect_items(self.0, timeout_ns, indices.as_mut_ptr(), capacity, out)
        })?;
        indices.truncate(count);
        Ok(indices)
    }
}

impl Context {
    pub fn prepare_stream(self, stream: usize) -> Result<()> {
        checked(unsafe { kvikio_context_prepare_stream(self.0, stream as _) })
    }

    /// Picks the settings that shape a request's way.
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

/// The names in the current folder that the library has made for itself.
pub fn drafts() -> Vec<String> {
    let names = std::fs::read_dir(".").unwrap().map(|entry| entry.unwrap().file_name());
    names
        .map(|name| name.into_string().unwrap())
        .filter(|name| name.ends_with(".kvikio-draft"))
        .collect()
}
