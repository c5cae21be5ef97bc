//! Finding out, without a wait, whether a context's work has ended.
//!
//! Loading kernels waits for every running kernel, and stalls all driver calls meanwhile. If a running
//! kernel waits for a transfer, that is a deadlock.

use std::ffi::CString;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::context::{CudaContext, EnteredContext};
use super::event::Event;
use super::graph::Graph;
use crate::error::Result;
use crate::sync::{lock, spin_for};

/// An event that follows all the work that a context had at some time.
struct Marker {
    context: CudaContext,
    event: usize,
}

impl Marker {
    /// Returns None if the driver is older than CUDA 12.5, or if a stream may be being captured, since
    /// this would invalidate the capture.
    fn record(entered: &EnteredContext) -> Option<Self> {
        let context @ CudaContext { driver, handle, .. } = entered.context;
        let marker = Self { context, event: Event::create(context, false, false).ok()? };
        // SAFETY: both handles are live.
        let record = || unsafe { driver.cuCtxRecordEvent(handle, marker.event as _) }.ok();
        has_no_graphs(entered).then(record).flatten().map(|()| marker)
    }

    fn is_reached(&self) -> bool {
        // SAFETY: the event is live until the drop.
        !matches!(unsafe { Event::named(self.event) }.and_then(Event::is_complete), Ok(false))
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is this marker's alone.
        let _ = self.context.clean_up(|entered| unsafe { Event::destroy(entered, self.event) });
    }
}

/// Returns whether the process has never made a graph, and so is not capturing one. The driver has no
/// call for that, but it numbers graphs and captures in order.
fn has_no_graphs(entered: &EnteredContext) -> bool {
    /// The number of graphs that this function has made, until it has seen another.
    static OWN_GRAPHS: Mutex<Option<u64>> = Mutex::new(Some(0));
    let mut own = lock(&OWN_GRAPHS);
    *own = own.map(|count| count + 1).filter(|number| {
        describe_new_graph(entered).is_ok_and(|text| text.contains(&format!("\"graph_{number}\"")))
    });
    own.is_some()
}

fn describe_new_graph(entered: &EnteredContext) -> Result<String> {
    let (graph, mut text) = (Graph::empty(entered)?, String::new());
    let (mut reader, writer) = std::io::pipe()?;
    let path = CString::new(format!("/proc/self/fd/{}", writer.as_raw_fd())).expect("it has no 0");
    // SAFETY: the graph is live. Its few lines fit in the pipe.
    unsafe { entered.context.driver.cuGraphDebugDotPrint(graph.handle() as _, path.as_ptr(), 0) }?;
    drop(writer);
    reader.read_to_string(&mut text)?;
    Ok(text)
}

/// Returns false if the context is known to have work. A wait for every running kernel is harmless otherwise,
/// as far as the library can tell.
pub(super) fn seems_idle(entered: &EnteredContext) -> bool {
    const ROUND_TRIP: Duration = Duration::from_micros(50);
    Marker::record(entered)
        .is_none_or(|marker| spin_for(ROUND_TRIP, || marker.is_reached().then_some(())).is_some())
}

/// The work that a context has beside one request. If that ends first, it did not wait for the request.
#[derive(Default)]
pub(crate) struct OtherWork(Mutex<Watch>);

#[derive(Default)]
enum Watch {
    #[default]
    NotBegun,
    Since(Instant),
    Until(Marker),
}

impl OtherWork {
    /// Returns whether that work has ended, or whether the library cannot tell. This never waits.
    pub fn has_ended(&self, entered: &EnteredContext) -> bool {
        /// The application may launch a kernel that waits for a request just after it has started that.
        const LAUNCH_TIME: Duration = Duration::from_millis(1);
        let mut watch = lock(&self.0);
        match &*watch {
            Watch::Since(start) if start.elapsed() < LAUNCH_TIME => {}
            Watch::Since(_) => match Marker::record(entered) {
                Some(marker) => *watch = Watch::Until(marker),
                None => return true,
            },
            Watch::Until(marker) if marker.context == entered.context => {
                return marker.is_reached();
            }
            _ => *watch = Watch::Since(Instant::now()),
        }
        false
    }
}
