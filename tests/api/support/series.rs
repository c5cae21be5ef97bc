//! Series.

use std::ptr::{null, null_mut};

use super::*;

/// An open series.
#[derive(Clone, Copy, Debug)]
pub struct Series(pub *mut kvikio_series);

unsafe impl Send for Series {}

pub fn as_rank(rank: usize, ranks: usize) -> kvikio_series_options {
    kvikio_series_options { process_rank: rank as i32, process_count: ranks as i32, ..sized() }
}

pub fn whole(shape: &[u64]) -> kvikio_field_spec {
    kvikio_field_spec {
        element_type: KVIKIO_TYPE_UINT8,
        rank: shape.len(),
        shape: leak_slice(shape),
        ..sized()
    }
}

impl Series {
    pub fn open(path: &str, mode: &str, options: *const kvikio_series_options) -> Result<Self> {
        out_value(null_mut(), |out| unsafe {
            kvikio_series_open(leak_str(path), leak_str(mode), options, out)
        })
        .map(Self)
    }

    /// Opens a series with a field "u" of two elements.
    pub fn small(path: &str, mode: &str, options: *const kvikio_series_options) -> Self {
        Self::open(path, mode, options).inspect(|it| it.add("u", &whole(&[2])).unwrap()).unwrap()
    }

    pub fn add(self, name: &str, spec: &kvikio_field_spec) -> Result<()> {
        checked(unsafe { kvikio_series_add_field(self.0, leak_str(name), spec) })
    }

    pub fn put(self, name: &str, from: Buffer, options: *const kvikio_io_options) -> Result<()> {
        checked(unsafe {
            kvikio_series_put(
                self.0,
                c_string(name).as_ptr(),
                from.address as _,
                from.size,
                options,
            )
        })
    }

    pub fn get(self, name: &str, step: i64, into: Buffer) -> Result<Vec<u8>> {
        checked(unsafe {
            kvikio_series_get(self.0, leak_str(name), step, into.address as _, into.size, null())
        })
        .map(|()| into.bytes())
    }

    pub fn end(self, time: f64) -> Result<()> {
        checked(unsafe { kvikio_series_end_step(self.0, time) })
    }

    /// Saves a step of a small series, in which each element is the time.
    pub fn step(self, time: u8) -> Result<()> {
        self.put("u", Buffer::on_host(&[time; 2]), null()).and_then(|()| self.end(time.into()))
    }

    pub fn times(self) -> Vec<f64> {
        let count = out_value(0, |out| unsafe { kvikio_series_step_count(self.0, out) }).unwrap();
        (0..count as i64)
            .map(|at| out_value(0.0, |out| unsafe { kvikio_series_time(self.0, at, out) }).unwrap())
            .collect()
    }

    pub fn rewind(self, time: f64) -> Result<()> {
        checked(unsafe { kvikio_series_rewind(self.0, time) })
    }

    pub fn sync(self) -> Result<()> {
        checked(unsafe { kvikio_series_sync(self.0) })
    }

    pub fn close(self) -> Result<()> {
        checked(unsafe { kvikio_series_close(self.0) })
    }
}
