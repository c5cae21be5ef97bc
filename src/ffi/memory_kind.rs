//! The kinds of memory.

use crate::cuda::MemoryKind;
use crate::error::{Error, Result};

/// Ordinary host memory, which CUDA does not know.
pub const KVIKIO_MEMORY_PAGEABLE: i32 = 1;
/// Host memory that CUDA has pinned.
pub const KVIKIO_MEMORY_PINNED: i32 = 2;
/// Device memory, including that of a stream-ordered pool.
pub const KVIKIO_MEMORY_DEVICE: i32 = 3;
/// Managed memory.
pub const KVIKIO_MEMORY_MANAGED: i32 = 4;

/// Returns the KVIKIO_MEMORY_ constant of a kind.
pub(super) fn number_of(kind: MemoryKind) -> i32 {
    match kind {
        MemoryKind::Pageable => KVIKIO_MEMORY_PAGEABLE,
        MemoryKind::Pinned => KVIKIO_MEMORY_PINNED,
        MemoryKind::Device => KVIKIO_MEMORY_DEVICE,
        MemoryKind::Managed => KVIKIO_MEMORY_MANAGED,
    }
}

/// Converts a KVIKIO_MEMORY_ constant.
pub(super) fn memory_kind(number: i32) -> Result<MemoryKind> {
    match number {
        KVIKIO_MEMORY_PAGEABLE => Ok(MemoryKind::Pageable),
        KVIKIO_MEMORY_PINNED => Ok(MemoryKind::Pinned),
        KVIKIO_MEMORY_DEVICE => Ok(MemoryKind::Device),
        KVIKIO_MEMORY_MANAGED => Ok(MemoryKind::Managed),
        _ => Err(Error::invalid(format!("{number} is no kind of memory"))),
    }
}
