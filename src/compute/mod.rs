//! Computing for the application: its memory, streams, modules and kernels.

mod argument;
mod function;
mod kernel;
mod launch;
pub(crate) mod memory;
mod module;
mod owned_handles;
mod scalar;
pub(crate) mod stream;

use std::sync::Arc;

pub(crate) use argument::{Argument, ArgumentKind};
pub(crate) use function::Function;
pub(crate) use kernel::{
    HostFunction, Kernel, KernelBody, KernelDefinition, KernelOptions, Reduction,
};
pub(crate) use launch::launch_graph;
pub(crate) use memory::Allocators;
pub(crate) use module::Module;
pub(crate) use owned_handles::{EVENTS, STREAMS};
pub use scalar::Scalar;
pub use scalar::ScalarBytes;

use crate::config::Settings;
use crate::stats::Stats;

/// What a call uses of its `kvikio_context`: the settings, the counters and the allocators.
pub struct CallContext<'a> {
    pub settings: Settings,
    pub stats: &'a Arc<Stats>,
    pub allocators: &'a Allocators,
}

impl CallContext<'_> {
    /// Returns whether repeated launches may use graphs. A profiler would show such a launch
    /// without the kernel's name.
    fn may_launch_as_graph(&self) -> bool {
        self.settings.graph_launch && !self.settings.cuda_debug && !crate::profile::is_attached()
    }
}
