//! What the `kvikio` command and the tests of thread interleavings use. It may change at any time.

pub use crate::array::{
    Array, ArrayItem, ArrayRequest, Description, Node, OpenGroup, Selection, TypeKind, format_list,
    hdf5_library, unravel,
};
pub use crate::compiler::{CompileRequest, compile};
pub use crate::compute::memory::copy as copy_memory;
pub use crate::compute::{Scalar, ScalarBytes};
pub use crate::config::parse::size as parse_size;
pub use crate::config::{CompatMode, GpuDecode, SETTINGS, Settings, Value, local_path};
pub use crate::cuda::MemoryKind;
pub use crate::cuda::allocation::allocate;
pub use crate::cuda::cufile::{open as open_cufile, version as cufile_version};
pub use crate::cuda::decode::check_device as check_decoding;
pub use crate::cuda::device::{Device, count as device_count, driver_version};
pub use crate::cuda::gds::{confirmed as gds_confirmed, mechanism as gds_mechanism};
pub use crate::cuda::nvrtc::{Architecture, Installation};
pub use crate::engine::{Context, File, FileOptions, IoOptions};
pub use crate::error::{Error, Kind, Result, catch_panic};
pub use crate::logging::print_warning;
pub use crate::monitor::{Backend, MonitoredRequest, RequestInfo};
pub use crate::profile::{Span, is_attached};
pub use crate::staging::{Segment, SegmentOwner};
pub use crate::stats::{DirectionStats, Stats};
pub use crate::storage::remote::{RetryControl, as_url, display_path};
pub use crate::storage::{Direction, Piece, require_cufile};
