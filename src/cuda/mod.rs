//! NVIDIA's libraries, found at run time. Nothing here is needed for host memory.

mod context;
pub mod cufile;
pub mod device;
mod driver;
pub mod gds;
mod kernels;
mod loader;
pub mod memory;
mod stream;

pub use context::{CudaContext, Entered};
pub use kernels::CopyKernel;
pub use memory::{Location, MemoryKind};
pub use stream::{DefaultStream, HostToDevice, Stream};
