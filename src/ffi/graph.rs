//! Capturing and launching graphs.

use std::ffi::c_void;
use std::ptr;

use super::boundary::{self, guard};
use super::launch::{kvikio_launch_options, with_launch_options};
use super::status::kvikio_status;
use super::stream::stream_handle;
use crate::compute::launch_graph;
use crate::cuda::Graph;

/// Work that was captured from a stream, and that one call launches again. The graph keeps the
/// values of the arguments. The caller must keep the memory that they point to.
pub struct kvikio_graph(Graph);

/// Starts capturing the stream into a graph. Work that any library then queues on the stream is
/// recorded, and does not run. Any thread may end the capture. The legacy default stream cannot be
/// captured.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_begin_capture(stream: *mut c_void) -> kvikio_status {
    guard(|| stream_handle(stream).begin_capture())
}

/// Ends the stream's capture, and gets the graph. An invalidated capture ends with a failure.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_stream_end_capture(
    stream: *mut c_void,
    out: *mut *mut kvikio_graph,
) -> kvikio_status {
    boundary::produce_handle(out, || stream_handle(stream).end_capture().map(kvikio_graph))
}

/// Gets the graph's CUgraph, which lasts as long as the graph. A change to the CUgraph takes effect
/// only if it is made before the graph is instantiated.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_graph_handle(
    graph: *const kvikio_graph,
    out: *mut *mut c_void,
) -> kvikio_status {
    boundary::produce(out, || Ok(boundary::required(graph, "graph")?.0.handle() as _))
}

/// Prepares the graph for launching. Without this call, the first launch does so. `executable`,
/// unless NULL, gets the CUgraphExec, which lasts as long as the graph.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_graph_instantiate(
    graph: *mut kvikio_graph,
    executable: *mut *mut c_void,
) -> kvikio_status {
    guard(|| {
        boundary::store(executable, ptr::null_mut());
        let made = boundary::required(graph, "graph")?.0.instantiate()?;
        boundary::store(executable, made as _);
        Ok(())
    })
}

/// Queues the graph's work on the options' stream. Launches of one graph run one after another.
///
/// Errors: CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_graph_launch(
    graph: *mut kvikio_graph,
    options: *const kvikio_launch_options,
) -> kvikio_status {
    with_launch_options(options, |stream, scope| {
        launch_graph(&boundary::required(graph, "graph")?.0, stream, scope)
    })
}

/// Frees the graph. Launches that are queued still run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kvikio_graph_free(graph: *mut kvikio_graph) {
    boundary::free_handle(graph)
}
