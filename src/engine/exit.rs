//! What happens to requests in flight when the process exits: reads are cancelled, writes finish.
//!
//! Without this, workers would go on using buffers, and CUDA, while those are being torn down.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::ledger::Ledger;
use super::request::Request;
use crate::error::catch_panic;
use crate::process::{PerProcess, stay_loaded};
use crate::staging::Route;
use crate::storage::Direction;
use crate::sync::lock;

/// The exit goes on once nothing has moved for this long.
const PATIENCE: Duration = Duration::from_secs(5);

static LEDGERS: PerProcess<Mutex<Vec<Weak<Ledger>>>> = PerProcess::new();

pub fn track(ledger: &Arc<Ledger>) {
    let mut ledgers = lock(LEDGERS.get_or_init(Mutex::default));
    if ledgers.len() == ledgers.capacity() {
        ledgers.retain(|ledger| ledger.strong_count() > 0);
        let live = ledgers.len();
        ledgers.reserve(live);
    }
    ledgers.push(Arc::downgrade(ledger));
}

/// Registers the handler on each route's first use. Handlers run latest first, so it then runs
/// before the teardown of the libraries that the route needs.
pub fn prepare_for(route: &Route) {
    static REGISTERED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
    let registered = match route {
        Route::Host => &REGISTERED[0],
        Route::Bounce(_) | Route::Window(_) | Route::Lone(_) => &REGISTERED[1],
        Route::CuFile(..) => &REGISTERED[2],
    };
    if !registered.load(Relaxed) && !registered.swap(true, Relaxed) {
        stay_loaded();
        // SAFETY: the handler stays mapped, and lets no panic out.
        unsafe { libc::atexit(at_exit) };
    }
}

extern "C" fn at_exit() {
    let _ = catch_panic(|| {
        let Some(ledgers) = LEDGERS.get() else { return Ok(()) };
        let ledgers: Vec<_> = lock(ledgers).iter().filter_map(Weak::upgrade).collect();
        let requests: Vec<_> = ledgers.iter().flat_map(|ledger| ledger.in_flight()).collect();
        requests.iter().filter(|r| r.direction == Direction::Read).for_each(|read| read.cancel());
        wait_while_moving(&requests);
        Ok(())
    });
}

fn wait_while_moving(requests: &[Arc<Request>]) {
    let moved = || requests.iter().map(|request| request.progress.moved()).sum::<usize>();
    let mut moved_before = moved();
    for request in requests {
        while request.completion.wait(Some(Instant::now() + PATIENCE)).is_none() {
            if std::mem::replace(&mut moved_before, moved()) == moved_before {
                log::error!("exiting with a stalled request on {}", request.ledger.file_name());
                return requests.iter().for_each(|request| request.cancel());
            }
        }
    }
}
