//! Changes of an array's shape and attributes.

use std::ptr::{null, null_mut};

use super::*;

impl Array {
    pub fn shape(self) -> Vec<u64> {
        self.info().shape[..self.info().rank].into()
    }

    pub fn resize(self, shape: &[u64]) -> Result<()> {
        checked(unsafe { kvikio_array_resize(self.0, shape.as_ptr(), shape.len()) })
    }

    pub fn append(self, dimension: usize, count: u64, from: Buffer) -> Result<()> {
        checked(unsafe {
            kvikio_array_append(self.0, dimension, count, from.address as _, from.size, null())
        })
    }

    pub fn pappend(
        self,
        dimension: usize,
        count: u64,
        from: Buffer,
        stream: Option<usize>,
    ) -> Result<Future> {
        let (Buffer { address, size, .. }, options) = (from, as_snapshot(stream));
        out_value(null_mut(), |out| unsafe {
            kvikio_array_pappend(
                self.0,
                dimension,
                count,
                address as _,
                size,
                null(),
                &options,
                out,
            )
        })
        .map(Future)
    }

    pub fn refresh(self) -> Result<()> {
        checked(unsafe { kvikio_array_refresh(self.0) })
    }

    pub fn update_attributes(self, changes: &str) -> Result<()> {
        checked(unsafe { kvikio_array_update_attributes(self.0, leak_str(changes)) })
    }
}
