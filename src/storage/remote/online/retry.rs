//! How long, and how often, one request of the engine's tries, and how it is interrupted.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Wake};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinHandle;

use super::network::Network;
use crate::config::RemoteSettings;
use crate::error::{Error, Kind, Result};
use crate::monitor;
use crate::process::PerProcess;
use crate::stats::Stats;
use crate::sync::{lock, sleep_until};

#[derive(Clone)]
pub struct RetryControl(Arc<Inner>);

struct Inner {
    settings: RemoteSettings,
    stats: Arc<Stats>,
    /// In a forked child, a thread of the parent's may hold its lock.
    interruption: PerProcess<watch::Sender<Option<Error>>>,
}

tokio::task_local! {
    /// For the requests that object_store makes.
    pub(super) static CURRENT: RetryControl;
}

/// How one attempt has failed.
pub enum Failure {
    Final(Error),
    /// With the pause that the server asks for.
    Passing(Error, Option<Duration>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl RetryControl {
    pub fn new(settings: RemoteSettings, stats: Arc<Stats>) -> Self {
        Self(Arc::new(Inner { settings, stats, interruption: PerProcess::new() }))
    }

    /// With the same settings, for work that outlasts the request.
    pub(super) fn detached(&self) -> Self {
        Self::new(self.0.settings, self.0.stats.clone())
    }

    pub(super) fn settings(&self) -> &RemoteSettings {
        &self.0.settings
    }

    pub(super) fn stats(&self) -> &Stats {
        &self.0.stats
    }

    fn interruption(&self) -> &watch::Sender<Option<Error>> {
        self.0.interruption.get_or_init(watch::Sender::default)
    }

    /// Ends all work under these retry, now and later.
    pub fn interrupt(&self, cause: &Error) {
        self.interruption().send_modify(|first| _ = first.get_or_insert_with(|| cause.clone()));
    }

    /// `work` has been dropped by the time its result is there.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<JoinHandle<Result<T>>> {
        let mut watcher = self.interruption().subscribe();
        let work = async move {
            let interruption = async { watcher.wait_for(Option::is_some).await.ok()?.clone() };
            match select(pin!(interruption), pin!(work)).await {
                Either::Left((cause, _)) => Err(cause.expect("the task keeps the sender")),
                Either::Right((result, _)) => result,
            }
        };
        Ok(Network::get()?.runtime.spawn(CURRENT.scope(self.clone(), work)))
    }

    pub(super) fn block_on<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        joined(wait_for(tokio::task::unconstrained(self.spawn(work)?)))
    }

    /// One for each request in flight. Contexts that have the same limit share it.
    pub(super) async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        static GATES: PerProcess<Mutex<HashMap<u32, Arc<Semaphore>>>> = PerProcess::new();
        let most = Some(self.settings().most_requests).filter(|&most| most > 0)?;
        let open = || Arc::new(Semaphore::new(most as usize));
        let gate = lock(GATES.get_or_init(Mutex::default)).entry(most).or_insert_with(open).clone();
        gate.acquire_owned().await.ok()
    }

    pub(super) fn attempts(&self) -> Attempts<'_> {
        Attempts { retry: self, failed: 0 }
    }

    pub(super) async fn persist<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut attempts = self.attempts();
        loop {
            let permit = self.permit().await;
            let outcome = self.in_time(1, attempt()).await;
            drop(permit);
            match outcome {
                Ok(value) => return Ok(value),
                Err(failure) => attempts.back_off(failure).await?,
            }
        }
    }

    /// Gives an attempt so many times the timeout.
    pub(super) async fn in_time<T>(
        &self,
        times: usize,
        attempt: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let seconds = u64::from(self.settings().timeout_seconds) * times as u64;
        tokio::time::timeout(Duration::from_secs(seconds), attempt).await.unwrap_or_else(|_| {
            let error =
                Error::from_errno(libc::ETIMEDOUT).during(format!("no whole reply in {seconds} s"));
            Err(Failure::Passing(error.with_remedy("KVIKIO_HTTP_TIMEOUT sets that time"), None))
        })
    }
}

/// Other executors need thread-locals, which are gone by the time an exit handler reads or closes a file.
fn wait_for<F: Future + Unpin>(mut future: F) -> F::Output {
    #[derive(Default)]
    struct Bell(Mutex<bool>, Condvar);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            *lock(&self.0) = true;
            self.1.notify_one();
        }
    }
    let bell = Arc::new(Bell::default());
    let waker = bell.clone().into();
    loop {
        if let Poll::Ready(output) = Pin::new(&mut future).poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        *sleep_until(&bell.1, lock(&bell.0), None, |has_rung| *has_rung) = false;
    }
}

pub(super) fn joined<T>(result: Result<Result<T>, tokio::task::JoinError>) -> Result<T> {
    result.unwrap_or_else(|bug| Err(Error::new(Kind::Internal, format!("a bug in kvikio: {bug}"))))
}

pub struct Attempts<'a> {
    retry: &'a RetryControl,
    failed: u32,
}

impl Attempts<'_> {
    /// After an attempt that has brought some bytes, the count starts again.
    pub fn note_progress(&mut self) {
        self.failed = 0;
        self.retry.stats().remote.retries.add(1);
        monitor::note_remote(
            |totals| (&mut totals.retries, &mut totals.backoff_ns),
            Instant::now(),
        );
    }

    /// Returns when it is time for another attempt, if there is to be one.
    pub async fn back_off(&mut self, failure: Failure) -> Result<()> {
        const FIRST: Duration = Duration::from_millis(500);
        const LONGEST: Duration = Duration::from_secs(8);
        let (error, asked) = match failure {
            Failure::Final(error) => return Err(error),
            Failure::Passing(error, asked) => (error, asked.unwrap_or_default()),
        };
        let &RemoteSettings { max_attempts, timeout_seconds, .. } = self.retry.settings();
        self.failed += 1;
        if self.failed >= max_attempts {
            return Err(error.with_remedy(format!("that was attempt {0} of {0}", self.failed)));
        }
        if asked.as_secs() > timeout_seconds.into() {
            let seconds = asked.as_secs();
            return Err(error.with_remedy(format!(
                "the server asks for {seconds} s, more than KVIKIO_HTTP_TIMEOUT"
            )));
        }
        // Jitter keeps the ranks of a job from all coming back at once.
        let own = (FIRST * (1 << (self.failed - 1).min(8)))
            .min(LONGEST)
            .mul_f64(0.5 + fastrand::f64() / 2.0);
        let (pause, start) = (own.max(asked), Instant::now());
        log::warn!("{error}; trying again in {} ms", pause.as_millis());
        self.retry.stats().remote.retries.add(1);
        tokio::time::sleep(pause).await;
        monitor::note_remote(|totals| (&mut totals.retries, &mut totals.backoff_ns), start);
        Ok(())
    }
}
