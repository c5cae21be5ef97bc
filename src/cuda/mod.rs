//! NVIDIA's libraries, found at run time. Nothing here is needed for host memory.

mod activity;
pub(crate) mod allocation;
mod box_copy;
mod context;
pub(crate) mod cufile;
pub(crate) mod current;
pub(crate) mod device;
mod driver;
pub(crate) mod event;
mod function;
pub(crate) mod gds;
mod graph;
pub(crate) mod image;
mod kernels;
mod launch_graphs;
pub(crate) mod memory;
mod module;
pub(crate) mod nvrtc;
pub(crate) mod pageable;
mod setup;
mod stream;
mod user_stream;

pub(crate) use activity::OtherWork;
pub(crate) use box_copy::BoxCopy;
pub(crate) use context::PerContext;
pub(crate) use context::{CudaContext, EnteredContext};
pub(crate) use function::{Geometry, LoadedFunction};
pub(crate) use graph::Graph;
pub(crate) use kernels::{
    BuiltinKernels, Contention, Conversion, GatedLaunches, KernelChain, Tile, TileTable, decode,
};
pub use memory::MemoryKind;
pub(crate) use memory::{KernelAccess, Location, Locator};
pub(crate) use module::LoadedModule;
pub(crate) use setup::Setup;
pub(crate) use stream::{BlockedQueue, MemoryCopy, Stream};
pub(crate) use user_stream::{
    StreamKey, StreamOwner, UserStream, create_stream, destroy_stream, is_default_stream_busy,
};
