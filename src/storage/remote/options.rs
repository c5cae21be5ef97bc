//! The options and credentials that a caller may give for a remote file.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Endpoint;
use crate::error::{Error, Result};
use crate::process::PerProcess;

/// How to open a URL. Whatever is None comes from the URL, the environment or the server.
#[derive(Clone, Default)]
pub struct RemoteOptions {
    pub endpoint: Option<Endpoint>,
    /// The sum of the [`Endpoint`]s that may be used, or 0 for all.
    pub allowed: u32,
    pub size: Option<u64>,
    pub region: Option<String>,
    pub server: Option<String>,
    pub user_name: Option<String>,
    /// None means to use the environment's credentials.
    pub identity: Option<Identity>,
    /// Whether S3 last served a read only without the signature. Clones share it, and so do the
    /// chunks of an array and the paths of a batch.
    pub was_public: Arc<AtomicBool>,
}

impl RemoteOptions {
    /// Returns whether `endpoint` is on the allow-list.
    pub fn allows(&self, endpoint: Endpoint) -> bool {
        self.allowed == 0 || self.allowed & endpoint as u32 != 0
    }

    /// Fails if the options rule out a local file.
    pub fn check_local(&self) -> Result<()> {
        match self.allows(Endpoint::Local) && self.endpoint.is_none_or(|it| it == Endpoint::Local) {
            true => Ok(()),
            false => Err(Error::invalid("it is not a URL, and the options allow no local file")),
        }
    }
}

/// A key, a token, or both. The type is not `Debug`, so that secrets cannot reach a message.
#[derive(Default)]
pub struct Credentials {
    /// An id and its secret.
    pub key: Option<(String, String)>,
    pub token: Option<String>,
}

impl Credentials {
    /// Checks and copies the three parts. Returns None if all three are absent.
    pub fn new([id, secret, token]: [Option<&str>; 3]) -> Result<Option<Self>> {
        let fits_a_header = |text: &&str| text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        if ![id, token].iter().flatten().all(fits_a_header) {
            return Err(Error::invalid("a key's id and a token must be printable ASCII"));
        }
        if id.is_some() != secret.is_some() {
            return Err(Error::invalid("a key needs both its id and its secret"));
        }
        let key = id.zip(secret).map(|(id, secret)| (id.into(), secret.into()));
        Ok((key.is_some() || token.is_some()).then(|| Self { key, token: token.map(String::from) }))
    }
}

/// Where a file's credentials come from: fixed values, or a callback of the application's.
#[derive(Clone)]
pub enum Identity {
    Fixed(Arc<Credentials>),
    Refreshed(Arc<Refresher>),
}

type Fetch = dyn Fn() -> Result<(Credentials, Option<Duration>)> + Send + Sync;

/// Asks the application for credentials, one call at a time, and keeps them for their lifetime.
pub struct Refresher {
    fetch: Box<Fetch>,
    latest: PerProcess<Mutex<Option<Cached>>>,
}

struct Cached {
    credentials: Arc<Credentials>,
    since: Instant,
    lifetime: Option<Duration>,
}

impl Cached {
    /// Returns whether enough lifetime is left for a request signed now to be accepted on arrival.
    fn is_valid(&self) -> bool {
        self.lifetime.is_none_or(|lifetime| self.since.elapsed() < lifetime.mul_f64(0.8))
    }
}

impl Refresher {
    /// Wraps a callback that returns credentials and their lifetime, which is None if they never expire.
    pub fn new(fetch: Box<Fetch>) -> Arc<Self> {
        Arc::new(Self { fetch, latest: PerProcess::new() })
    }

    /// Returns the cached credentials if they are still valid. Never waits for the lock or the callback.
    pub fn try_get(&self) -> Option<Arc<Credentials>> {
        let latest = self.latest.get()?.try_lock().ok()?;
        latest.as_ref().filter(|cached| cached.is_valid()).map(|cached| cached.credentials.clone())
    }

    /// Returns valid credentials, calling the application if the cached ones are about to expire.
    pub fn get(&self) -> Result<Arc<Credentials>> {
        let mut latest = self.latest.lock();
        let cached = match latest.take_if(|cached| cached.is_valid()) {
            Some(cached) => cached,
            None => {
                let (credentials, lifetime) = (self.fetch)()?;
                Cached { credentials: Arc::new(credentials), since: Instant::now(), lifetime }
            }
        };
        Ok(latest.insert(cached).credentials.clone())
    }

    /// Drops credentials that a server has refused, unless another request has replaced them already.
    pub fn forget(&self, refused: &Arc<Credentials>) {
        self.latest.lock().take_if(|cached| Arc::ptr_eq(&cached.credentials, refused));
    }
}
