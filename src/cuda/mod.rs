//! NVIDIA's libraries, found at run time. Nothing here is needed for host memory.

mod context;
pub mod cufile;
pub mod device;
mod driver;
pub mod gds;
mod kernels;
mod loader;
pub mod memory;
pub mod nvrtc;
mod stream;
mod user_stream;

pub(crate) use context::PerContext;
pub use context::{CudaContext, Entered};
pub use kernels::{Kernels, Table, Tile};
pub use memory::{Location, Locator, MemoryKind};
pub use stream::{HostToDevice, Stream};
pub use user_stream::{Owner, UserStream};
