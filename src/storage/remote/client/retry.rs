//! Timeouts, retries, the limit on concurrent requests, and cancellation of remote I/O.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Wake};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinHandle;

use super::failure::AttemptError;
use super::network::Network;
use crate::config::RemoteSettings;
use crate::error::{Error, Kind, Result};
use crate::monitor;
use crate::process::PerProcess;
use crate::stats::Stats;
use crate::sync::{lock, sleep_until};

/// The retry settings and the cancellation state of one request's remote I/O. Clones share them.
#[derive(Clone)]
pub struct RetryControl(Arc<Inner>);

struct Inner {
    settings: RemoteSettings,
    stats: Arc<Stats>,
    /// This is per process, since in a forked child a thread of the parent may hold the channel's lock.
    interruption: PerProcess<watch::Sender<Option<Error>>>,
}

tokio::task_local! {
    /// The control of the running task, for the HTTP requests that object_store makes.
    pub(super) static CURRENT_RETRY: RetryControl;
}

impl RetryControl {
    /// Makes a control that has not been interrupted.
    pub fn new(settings: RemoteSettings, stats: Arc<Stats>) -> Self {
        Self(Arc::new(Inner { settings, stats, interruption: PerProcess::new() }))
    }

    /// Returns a control with the same settings and its own cancellation, for work that outlives a request.
    pub(super) fn detached(&self) -> Self {
        Self::new(self.0.settings, self.0.stats.clone())
    }

    /// Returns the settings as they were when this control was made.
    pub(super) fn settings(&self) -> &RemoteSettings {
        &self.0.settings
    }

    /// Returns the counters to which requests are added.
    pub(super) fn stats(&self) -> &Stats {
        &self.0.stats
    }

    /// Makes all work under this control, now and later, fail with the first `cause` given.
    pub fn interrupt(&self, cause: &Error) {
        let sender = self.0.interruption.get_or_init(watch::Sender::default);
        sender.send_modify(|first| _ = first.get_or_insert_with(|| cause.clone()));
    }

    /// Fails with the cause of any interruption.
    pub(super) fn check(&self) -> Result<()> {
        self.0.interruption.get().and_then(|sender| sender.borrow().clone()).map_or(Ok(()), Err)
    }

    /// Starts `work` on the network's runtime. The future has been dropped by the time its result is ready.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<JoinHandle<Result<T>>> {
        let mut watcher = self.0.interruption.get_or_init(watch::Sender::default).subscribe();
        let work = async move {
            let interruption = async { watcher.wait_for(Option::is_some).await.ok()?.clone() };
            match select(pin!(interruption), pin!(work)).await {
                Either::Left((cause, _)) => Err(cause.expect("the task keeps the sender")),
                Either::Right((result, _)) => result,
            }
        };
        Ok(Network::get()?.runtime.spawn(CURRENT_RETRY.scope(self.clone(), work)))
    }

    /// Runs `work` on the network's runtime, and blocks this thread until it has ended.
    pub(super) fn block_on<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        task_result(wait_for(tokio::task::unconstrained(self.spawn(work)?)))
    }

    /// Waits until another HTTP request may be in flight. Contexts that have the same limit share it.
    pub(super) async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        static SEMAPHORES: PerProcess<Mutex<HashMap<u32, Arc<Semaphore>>>> = PerProcess::new();
        let limit = Some(self.settings().max_requests).filter(|&limit| limit > 0)?;
        let open = || Arc::new(Semaphore::new(limit as usize));
        let semaphore = SEMAPHORES.lock().entry(limit).or_insert_with(open).clone();
        semaphore.acquire_owned().await.ok()
    }

    /// Starts counting the attempts at one operation.
    pub(super) fn attempts(&self) -> Attempts<'_> {
        Attempts { retry: self, failed: 0 }
    }

    /// Makes one attempt, within the limit on concurrent requests and the timeout.
    pub(super) async fn try_once<T>(
        &self,
        attempt: impl Future<Output = Result<T, AttemptError>>,
    ) -> Result<T, AttemptError> {
        let _permit = self.permit().await;
        self.with_timeout(1, attempt).await
    }

    /// Repeats `attempt` until it succeeds, fails permanently, or has used up its attempts.
    pub(super) async fn with_retries<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, AttemptError>>,
    {
        let mut attempts = self.attempts();
        loop {
            match self.try_once(attempt()).await {
                Ok(value) => return Ok(value),
                Err(failure) => attempts.back_off(failure).await?,
            }
        }
    }

    /// Fails `attempt` as transient if it takes longer than `times` the configured timeout.
    pub(super) async fn with_timeout<T>(
        &self,
        times: usize,
        attempt: impl Future<Output = Result<T, AttemptError>>,
    ) -> Result<T, AttemptError> {
        let seconds = u64::from(self.settings().timeout_seconds) * times as u64;
        tokio::time::timeout(Duration::from_secs(seconds), attempt).await.unwrap_or_else(|_| {
            let error =
                Error::from_errno(libc::ETIMEDOUT).during(format!("no whole reply in {seconds} s"));
            Err(AttemptError::Transient(
                error.with_remedy("KVIKIO_HTTP_TIMEOUT sets that time"),
                None,
            ))
        })
    }
}

/// Blocks on `future`. Other executors need thread-locals, which are gone when an exit handler does I/O.
fn wait_for<F: Future + Unpin>(mut future: F) -> F::Output {
    #[derive(Default)]
    struct Wakeup(Mutex<bool>, Condvar);
    impl Wake for Wakeup {
        fn wake(self: Arc<Self>) {
            *lock(&self.0) = true;
            self.1.notify_one();
        }
    }
    let wakeup = Arc::new(Wakeup::default());
    let waker = wakeup.clone().into();
    loop {
        if let Poll::Ready(output) = Pin::new(&mut future).poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        *sleep_until(&wakeup.1, lock(&wakeup.0), None, |is_woken| *is_woken) = false;
    }
}

/// Returns a task's result, with a panic turned into an error.
pub(super) fn task_result<T>(result: Result<Result<T>, tokio::task::JoinError>) -> Result<T> {
    result.unwrap_or_else(|bug| Err(Error::new(Kind::Internal, format!("a bug in kvikio: {bug}"))))
}

/// The count of one operation's consecutive failed attempts.
pub(crate) struct Attempts<'a> {
    retry: &'a RetryControl,
    failed: u32,
}

impl Attempts<'_> {
    /// Counts a retry with no pause, and restarts the count, after an attempt that got some bytes.
    pub fn note_progress(&mut self) {
        self.failed = 0;
        self.retry.stats().remote.retries.add(1);
        monitor::note_remote(|all| [&mut all.retries, &mut all.backoff_ns], Instant::now());
    }

    /// Sleeps until the next attempt is due, or returns the error if there is to be no other.
    pub async fn back_off(&mut self, failure: AttemptError) -> Result<()> {
        const FIRST_PAUSE: Duration = Duration::from_millis(500);
        const MAX_PAUSE: Duration = Duration::from_secs(8);
        let (error, asked) = match failure {
            AttemptError::Permanent(error) => return Err(error),
            AttemptError::Transient(error, asked) => (error, asked.unwrap_or_default()),
        };
        let &RemoteSettings { max_attempts, timeout_seconds, .. } = self.retry.settings();
        self.failed += 1;
        if self.failed >= max_attempts {
            return Err(error.with_remedy(format!("that was attempt {0} of {0}", self.failed)));
        }
        let seconds = asked.as_secs();
        if seconds > timeout_seconds.into() {
            let remedy = format!("the server asks for {seconds} s, more than KVIKIO_HTTP_TIMEOUT");
            return Err(error.with_remedy(remedy));
        }
        // Jitter keeps the ranks of a job from all coming back at once.
        let doubled = (FIRST_PAUSE * (1 << (self.failed - 1).min(8))).min(MAX_PAUSE);
        let pause = doubled.mul_f64(0.5 + fastrand::f64() / 2.0).max(asked);
        let start = Instant::now();
        log::warn!("{error}; trying again in {} ms", pause.as_millis());
        self.retry.stats().remote.retries.add(1);
        tokio::time::sleep(pause).await;
        monitor::note_remote(|totals| [&mut totals.retries, &mut totals.backoff_ns], start);
        Ok(())
    }
}
