//! NVIDIA's libraries, found at run time. Nothing here is needed for host memory.

pub mod allocation;
mod context;
pub mod cufile;
pub mod current;
pub mod device;
mod driver;
pub mod event;
mod function;
pub mod gds;
mod graph;
pub mod image;
mod kernels;
mod launch_graphs;
pub mod memory;
mod module;
pub mod nvrtc;
mod stream;
mod user_stream;

pub(crate) use context::PerContext;
pub use context::{CudaContext, EnteredContext};
pub use function::{Geometry, LoadedFunction};
pub use graph::Graph;
pub use kernels::{BuiltinKernels, Conversion, Tile, TileTable};
pub use memory::{KernelAccess, Location, Locator, MemoryKind};
pub use module::LoadedModule;
pub use stream::{HostToDevice, Stream};
pub use user_stream::{
    StreamKey, StreamOwner, UserStream, create_stream, destroy_stream, is_default_stream_busy,
};
