//! Opens connections as fast as a server accepts them.
//!
//! A server with a full accept queue drops new connections silently, and the kernel tries again
//! only after a second or more. So an attempt that takes far longer than the fastest one to its
//! server is given up, and such attempts are repeated one at a time.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tower::BoxError;
use url::{Origin, Url};

use super::failure::chain;
use crate::process::PerProcess;
use crate::sync::lock;

/// Paces the attempts to connect to one server.
struct ConnectPacer {
    /// The time that an attempt gets. It has no end until one has succeeded.
    limit: Mutex<Duration>,
    least_limit: Duration,
    /// Held by the attempt that is being repeated.
    turn: tokio::sync::Mutex<()>,
}

impl ConnectPacer {
    fn of(url: &Url) -> Arc<Self> {
        const MAX_KNOWN: usize = 1024;
        static KNOWN: PerProcess<Mutex<HashMap<Origin, Arc<ConnectPacer>>>> = PerProcess::new();
        let mut known = KNOWN.lock();
        if known.len() > MAX_KNOWN {
            known.clear();
        }
        // Many TLS handshakes at once are slow for a good reason.
        let least_limit = Duration::from_millis(if url.scheme() == "https" { 250 } else { 10 });
        let unknown =
            || Self { limit: Duration::MAX.into(), least_limit, turn: Default::default() };
        known.entry(url.origin()).or_insert_with(|| unknown().into()).clone()
    }

    /// Runs one attempt. `given_up_at` is the limit that the request's last one ran into, or else zero.
    async fn connect<T>(
        &self,
        connecting: impl Future<Output = Result<T, BoxError>>,
        given_up_at: Duration,
    ) -> Result<T, BoxError> {
        // Every attempt waits for the repeated ones, which would otherwise never find room. Once
        // the limit has grown, the server may only be slow, and so they need not take turns.
        let turn = Some(self.turn.lock().await).filter(|_| *lock(&self.limit) <= given_up_at);
        let (mut connecting, start) = (pin!(connecting), Instant::now());
        loop {
            let result = tokio::time::timeout(self.least_limit, &mut connecting).await;
            let mut limit = lock(&self.limit);
            match result {
                Ok(result) => {
                    let enough = (8 * start.elapsed()).max(self.least_limit);
                    return result.inspect(|_| *limit = enough.min(*limit));
                }
                Err(_) if start.elapsed() >= *limit => {
                    let failure = NotAccepted(*limit);
                    *limit *= if turn.is_some() { 2 } else { 1 };
                    return Err(failure.into());
                }
                Err(_) => {}
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the server has not accepted the connection in {0:?}")]
struct NotAccepted(Duration);

tokio::task_local! {
    /// The running request's server, and the limit at which its last attempt was given up.
    static ATTEMPT: (Arc<ConnectPacer>, Duration);
}

/// Calls `send` until it has not failed for a connection that was given up, which carried no request.
pub(super) async fn repeat_until_accepted<T, F>(
    url: &Url,
    send: impl Fn() -> F,
) -> reqwest::Result<T>
where
    F: Future<Output = reqwest::Result<T>>,
{
    let (pacer, mut given_up_at) = (ConnectPacer::of(url), Duration::ZERO);
    loop {
        let result = ATTEMPT.scope((pacer.clone(), given_up_at), async { send().await }).await;
        match result.as_ref().err().and_then(|error| chain(error).find_map(|it| it.downcast_ref()))
        {
            Some(&NotAccepted(limit)) => given_up_at = limit,
            None => return result,
        }
    }
}

/// Wraps an attempt to connect, for the request that this task is sending.
pub(super) fn paced<T>(
    connecting: impl Future<Output = Result<T, BoxError>>,
) -> impl Future<Output = Result<T, BoxError>> {
    let attempt = ATTEMPT.try_with(Clone::clone);
    async move {
        let Ok((pacer, given_up_at)) = attempt else { return connecting.await };
        pacer.connect(connecting, given_up_at).await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[test]
    fn a_server_that_has_become_slow_gets_its_connections_side_by_side() {
        let pacer = ConnectPacer::of(&Url::parse("http://127.0.0.1:1").unwrap());
        let request = || async {
            let slow = || async {
                tokio::time::sleep(Duration::from_millis(100)).await;
                Ok(())
            };
            let mut given_up_at = Duration::ZERO;
            while let Err(error) = pacer.connect(slow(), given_up_at).await {
                given_up_at = error.downcast::<NotAccepted>().unwrap().0;
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            pacer.connect(async { Ok(()) }, Duration::ZERO).await.unwrap();
            // One at a time, they would take 100 s.
            let all = join_all((0..1000).map(|_| request()));
            assert!(tokio::time::timeout(Duration::from_secs(30), all).await.is_ok());
        });
    }
}
