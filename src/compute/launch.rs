//! What surrounds every launch: a profiler's range, and with CUDA_DEBUG a wait before and after.

use super::CallContext;
use super::stream::StreamHandle;
use crate::cuda::{Graph, UserStream};
use crate::error::Result;
use crate::profile;

/// Runs `body` in a profiler's range, and adds "launch `name`" to an error.
#[inline(always)]
pub(crate) fn traced(name: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
    let describe = || format!("launch {name}");
    profile::in_range(describe, body).map_err(|error| error.during(describe()))
}

/// Runs `queue`, which puts work on the stream. With CUDA_DEBUG, waits before and after.
#[inline(always)]
pub(crate) fn with_debug_waits(
    stream: &UserStream,
    scope: &CallContext,
    queue: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if !scope.settings.cuda_debug || stream.is_captured() {
        return queue();
    }
    stream.synchronize().map_err(|error| error.during("work before it has failed"))?;
    queue()?;
    stream.synchronize().map_err(|error| error.during("it failed as it ran"))
}

/// Queues a graph on the stream, and counts the launch.
pub(crate) fn launch_graph(graph: &Graph, stream: StreamHandle, scope: &CallContext) -> Result<()> {
    traced("a graph", || {
        let context = stream.context(|| graph.context.device().map(Some))?;
        stream.enter(context, |stream| with_debug_waits(stream, scope, || graph.launch(stream)))?;
        scope.stats.launches.graphs.add(1);
        Ok(())
    })
}
