//! The completion of requests.

#[path = "../../../src/engine/admit.rs"]
mod admit;
#[path = "../../../src/engine/request/mod.rs"]
mod request;

mod tasks;

mod exit {
    pub fn prepare(_uses_cuda: bool) {}
}

mod route {
    pub mod batch {
        pub mod results {
            pub struct ItemResults;
        }
    }
}

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::spawn;

use admit::{Admission, admit};
use request::completion::Callback;
use request::tracker::RequestTracker;
use request::workers::WorkerPool;
use request::{Request, TrackedWork};
use tasks::Tasks;

use crate::{explore, toss};

struct File {
    tracker: Arc<RequestTracker>,
    workers: Arc<WorkerPool>,
}

impl File {
    fn with_workers(count: usize) -> Self {
        let workers = WorkerPool::new(count, Arc::default());
        Self { tracker: RequestTracker::new("file"), workers }
    }

    /// Admits a request, and leaves it on hold.
    fn admit(&self, work: &Arc<Tasks>, is_serial: bool) -> Arc<Request> {
        let trackers = [self.tracker.clone()].into();
        let tracked = TrackedWork { work: work.clone(), trackers, results: None };
        // SAFETY: the work has no memory.
        let request = unsafe { Request::new(tracked, self.workers.clone(), None) };
        admit(std::slice::from_ref(&request), Admission { is_serial, ..Admission::USUAL });
        request
    }

    fn close(&self) {
        self.tracker.drain_with_callbacks();
        self.workers.resize(0);
    }
}

fn notify(request: &Request, action: impl FnOnce() + Send + 'static) {
    let late = request.completion.keep_if_pending(Callback::Closure(Box::new(action)));
    late.into_iter().for_each(Callback::call);
}

#[test]
fn a_request_completes_once_and_after_its_last_task() {
    explore(|| {
        let (file, work) = (File::with_workers(2), Tasks::new(3, None));
        let (request, calls) = (file.admit(&work, false), Arc::new(AtomicUsize::new(0)));
        let (cancelled, waited, counter) = (request.clone(), request.clone(), calls.clone());
        let canceller = toss().then(|| spawn(move || cancelled.cancel()));
        let waiter = spawn(move || {
            if toss() {
                waited.help_and_wait().done
            } else {
                waited.completion.wait(None).unwrap().done
            }
        });
        if toss() {
            request.release_and_run()
        } else {
            request.clone().release()
        }
        notify(&request, move || assert_eq!(counter.fetch_add(1, SeqCst), 0));
        file.close();
        assert_eq!(calls.load(SeqCst), 1);
        let done = request.completion.outcome().unwrap().done;
        assert!(done == 3 || canceller.is_some());
        assert_eq!(waiter.join().unwrap(), done);
    });
}

#[test]
fn appends_keep_their_order_around_one_that_is_cancelled() {
    explore(|| {
        let file = File::with_workers(2);
        let first = Tasks::new(2, None);
        let works = [first.clone(), Tasks::new(1, Some(&first)), Tasks::new(1, Some(&first))];
        let requests = works.each_ref().map(|work| {
            let request = file.admit(work, true);
            request.clone().release();
            request
        });
        requests[1].cancel();
        assert_eq!(requests[2].help_and_wait().done, 1);
        assert!(works[1].has_concluded());
        file.close();
    });
}

#[test]
fn a_callback_on_the_only_worker_can_wait_for_another_request() {
    explore(|| {
        let file = File::with_workers(1);
        let [first, second] = [(); 2].map(|()| file.admit(&Tasks::new(1, None), false));
        let (awaited, (sender, receiver)) = (second.clone(), crate::unbounded());
        notify(&first, move || sender.send(awaited.completion.wait(None).unwrap().done).unwrap());
        first.release();
        second.release();
        assert_eq!(receiver.recv(), Ok(1));
        file.close();
    });
}

#[test]
fn no_job_is_lost_while_the_workers_are_resized_and_stopped() {
    explore(|| {
        let (workers, (sender, receiver)) =
            (WorkerPool::new(2, Arc::default()), crate::unbounded());
        let resized = workers.clone();
        spawn(move || [1, 0].map(|count| resized.resize(count)));
        for _ in 0..3 {
            let sender = sender.clone();
            workers.run(move || sender.send(()).unwrap());
        }
        assert_eq!([(); 3].map(|()| receiver.recv()), [Ok(()); 3]);
    });
}

#[test]
fn shared_work_is_whole_when_the_call_returns() {
    explore(|| {
        let (workers, sum) = (WorkerPool::new(2, Arc::default()), Arc::new(AtomicUsize::new(0)));
        let total = sum.clone();
        workers.share(3, move |index| _ = sum.fetch_add(1 << (4 * index), SeqCst));
        assert_eq!(total.load(SeqCst), 0x111);
        workers.resize(0);
    });
}
