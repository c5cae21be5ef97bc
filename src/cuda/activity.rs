//! Finding out, without a wait, whether a context's work has ended.
//!
//! Loading kernels waits for every running kernel, and stalls all driver calls meanwhile. If a running
//! kernel waits for a transfer, that is a deadlock.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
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

/// The driver numbers graphs and captures in order. This is the last number, until one was not the library's own.
static LAST_GRAPH: Mutex<Option<u64>> = Mutex::new(Some(0));

/// Runs `make`, which takes so many of those numbers for a graph that is not captured.
pub(super) fn with_own_graph<T>(numbers: u64, make: impl FnOnce() -> T) -> T {
    let mut last = lock(&LAST_GRAPH);
    *last = last.map(|last| last + numbers);
    make()
}

/// Returns whether the application has never made a graph, and so is not capturing one. The driver has no call
/// for that, but it tells a new graph's number.
fn has_no_graphs(entered: &EnteredContext) -> bool {
    let mut last = lock(&LAST_GRAPH);
    *last = last.map(|last| last + 1).filter(|number| {
        describe_new_graph(entered).is_ok_and(|text| text.contains(&format!("\"graph_{number}\"")))
    });
    last.is_some()
}

fn describe_new_graph(entered: &EnteredContext) -> Result<String> {
    let graph = Graph::empty(entered)?;
    // SAFETY: the name is a C string, and a descriptor that the call returns is new.
    let file = match unsafe { libc::memfd_create(c"graph".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(std::io::Error::last_os_error().into()),
        // SAFETY: as above.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).expect("it has no 0");
    // SAFETY: the graph is live.
    unsafe { entered.context.driver.cuGraphDebugDotPrint(graph.handle() as _, path.as_ptr(), 0) }?;
    Ok(std::io::read_to_string(file)?)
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
    First(Marker),
    /// This follows what was queued while the first was awaited.
    Second(Marker),
}

impl OtherWork {
    /// Returns whether that work has ended, or whether the library cannot tell. This never waits.
    pub fn has_ended(&self, entered: &EnteredContext) -> bool {
        /// The application may launch a kernel that waits for a request just after it has started that.
        const LAUNCH_TIME: Duration = Duration::from_millis(1);
        let mut watch = lock(&self.0);
        let next: fn(Marker) -> Watch = match &*watch {
            Watch::First(it) | Watch::Second(it)
                if it.context == entered.context && !it.is_reached() =>
            {
                return false;
            }
            Watch::Second(it) if it.context == entered.context => return true,
            Watch::First(it) if it.context == entered.context => Watch::Second,
            Watch::Since(start) if start.elapsed() >= LAUNCH_TIME => Watch::First,
            Watch::Since(_) => return false,
            _ => {
                *watch = Watch::Since(Instant::now());
                return false;
            }
        };
        Marker::record(entered).map(|marker| *watch = next(marker)).is_none()
    }
}
