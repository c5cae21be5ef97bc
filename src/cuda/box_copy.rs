//! Copies of several rows, or of several planes of rows, in one operation of the copy engine.

use std::ptr;

use cudarc::driver::sys::{CUDA_MEMCPY3D, CUmemorytype};

use super::stream::{MemoryCopy, Stream};
use crate::error::Result;

/// A copy of planes of rows. On each side, the rows' stride is from their size to 2^31 - 1, and that of the
/// planes is a multiple of it.
#[derive(Clone, Copy)]
pub struct BoxCopy {
    pub first: MemoryCopy,
    /// The rows in a plane, and the planes.
    pub counts: [usize; 2],
    pub to_strides: [usize; 2],
    pub from_strides: [usize; 2],
}

impl Stream {
    /// Queues a copy between any two kinds of memory.
    ///
    /// # Safety
    /// As for [`Self::copy_to_device`].
    pub unsafe fn copy_box(&self, copy: BoxCopy) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_box_from(CUmemorytype::CU_MEMORYTYPE_UNIFIED, copy) }
    }

    /// Does the same, but fails unless the source is device memory.
    ///
    /// # Safety
    /// As for [`Self::copy_to_device`], for the destination.
    pub unsafe fn copy_box_from_device(&self, copy: BoxCopy) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_box_from(CUmemorytype::CU_MEMORYTYPE_DEVICE, copy) }
    }

    unsafe fn copy_box_from(&self, kind: CUmemorytype, copy: BoxCopy) -> Result<()> {
        let BoxCopy { first, counts: [rows, planes], to_strides, from_strides } = copy;
        let copy = CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: kind,
            srcHost: ptr::null(),
            srcDevice: first.from as u64,
            srcArray: ptr::null_mut(),
            reserved0: ptr::null_mut(),
            srcPitch: from_strides[0],
            srcHeight: from_strides[1] / from_strides[0],
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            dstHost: ptr::null_mut(),
            dstDevice: first.to as u64,
            dstArray: ptr::null_mut(),
            reserved1: ptr::null_mut(),
            dstPitch: to_strides[0],
            dstHeight: to_strides[1] / to_strides[0],
            WidthInBytes: first.size,
            Height: rows,
            Depth: planes,
        };
        // SAFETY: the callers' promises.
        unsafe { self.driver.cuMemcpy3DAsync_v2(&copy, self.handle) }
    }
}
