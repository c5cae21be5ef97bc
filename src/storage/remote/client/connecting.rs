//! Opens connections as fast as a server accepts them.
//!
//! A server with a full accept queue drops new connections silently, and the kernel tries again
//! only after a second or more. So an attempt that takes far longer than the fastest one to its
//! server is given up, and such attempts are repeated one at a time.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tower::BoxError;
use url::{Origin, Url};

use super::failure::chain;
use crate::process::PerProcess;

/// What is known of how a server accepts connections.
struct Listener {
    fastest_micros: AtomicU64,
    /// The least time that an attempt gets.
    patience: Duration,
    /// Held by the attempt that is being repeated.
    turn: tokio::sync::Mutex<()>,
}

impl Listener {
    fn of(url: &Url) -> Arc<Self> {
        const MAX_KNOWN: usize = 1024;
        static KNOWN: PerProcess<Mutex<HashMap<Origin, Arc<Listener>>>> = PerProcess::new();
        let mut known = KNOWN.lock();
        if known.len() > MAX_KNOWN {
            known.clear();
        }
        // Many TLS handshakes at once are slow for a good reason.
        let patience = Duration::from_millis(if url.scheme() == "https" { 250 } else { 10 });
        let unknown =
            || Self { fastest_micros: u64::MAX.into(), patience, turn: Default::default() };
        known.entry(url.origin()).or_insert_with(|| unknown().into()).clone()
    }

    /// Returns the time for an attempt. It grows with each repeat, so that a server which has become slow is reached.
    fn limit(&self, repeats: u32) -> Duration {
        let usual = Duration::from_micros(self.fastest_micros.load(Relaxed).saturating_mul(8));
        usual.max(self.patience).saturating_mul(1 << repeats.saturating_sub(1).min(20))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the server has not accepted the connection")]
struct NotAccepted;

tokio::task_local! {
    /// The running request's server, and how many of its attempts to connect have been given up.
    static ATTEMPT: (Arc<Listener>, u32);
}

/// Calls `send` until it has not failed for a connection that was given up, which carried no request.
pub(super) async fn repeat_until_accepted<T, F>(
    url: &Url,
    send: impl Fn() -> F,
) -> reqwest::Result<T>
where
    F: Future<Output = reqwest::Result<T>>,
{
    let (listener, mut repeats) = (Listener::of(url), 0);
    loop {
        match ATTEMPT.scope((listener.clone(), repeats), async { send().await }).await {
            Err(error) if chain(&error).any(|cause| cause.is::<NotAccepted>()) => repeats += 1,
            result => return result,
        }
    }
}

/// Wraps an attempt to connect, for the request that this task is sending.
pub(super) fn paced<T>(
    connecting: impl Future<Output = Result<T, BoxError>>,
) -> impl Future<Output = Result<T, BoxError>> {
    let attempt = ATTEMPT.try_with(Clone::clone);
    async move {
        let Ok((listener, repeats)) = attempt else { return connecting.await };
        // A first attempt only waits for the repeated ones, which would otherwise never find room.
        let _turn = Some(listener.turn.lock().await).filter(|_| repeats > 0);
        let (mut connecting, start) = (pin!(connecting), Instant::now());
        while start.elapsed() < listener.limit(repeats) {
            if let Ok(result) = tokio::time::timeout(listener.patience, &mut connecting).await {
                let micros = start.elapsed().as_micros() as u64;
                return result.inspect(|_| _ = listener.fastest_micros.fetch_min(micros, Relaxed));
            }
        }
        Err(NotAccepted.into())
    }
}
