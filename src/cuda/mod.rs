//! NVIDIA's libraries, found at run time. Nothing here is needed for host memory.

pub mod allocation;
mod context;
pub mod cufile;
pub mod current;
pub mod device;
mod driver;
pub mod event;
mod express;
mod function;
pub mod gds;
mod graph;
pub mod image;
mod kernels;
pub mod loader;
pub mod memory;
mod module;
pub mod nvrtc;
mod stream;
mod user_stream;

pub(crate) use context::PerContext;
pub use context::{CudaContext, Entered};
pub use function::{Geometry, LoadedFunction};
pub use graph::Graph;
pub use kernels::{Conversion, Kernels, Table, Tile};
pub use memory::{Location, Locator, MemoryKind, Reach};
pub use module::LoadedModule;
pub use stream::{HostToDevice, Stream};
pub use user_stream::{Owner, StreamName, UserStream, create_stream, destroy_stream};
