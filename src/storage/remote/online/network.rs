//! The process's runtime and connections. A forked child abandons its parent's, and makes its own.

use std::error::Error as StdError;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use object_store::client::HttpRequest;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Body, Client, Response};
use tokio::runtime::Runtime;
use tower::util::MapFutureLayer;
use url::Url;

use super::retry::{Failure, RetryControl};
use super::tls;
use crate::config::Settings;
use crate::error::{Error, Kind, Native, Result};
use crate::monitor;
use crate::process::{MadeOnce, PerProcess, stay_loaded, without_signals};
use crate::storage::remote::display_path;

pub struct Network {
    pub runtime: Runtime,
    /// They differ only in the total that their connections count in.
    plain: Client,
    secure: Client,
}

impl Network {
    pub fn get() -> Result<&'static Self> {
        static NETWORK: PerProcess<MadeOnce<Network>> = PerProcess::new();
        NETWORK.get_or_init(MadeOnce::new).get_or_try_init(Self::start)
    }

    fn start() -> Result<Self> {
        stay_loaded();
        let tls = tls::configuration()?;
        let (plain, secure) = (client(&tls, false)?, client(&tls, true)?);
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(Settings::default().nthreads).thread_name("kvikio-net").enable_all();
        // With signals blocked, a write to a closed socket raises no SIGPIPE either.
        let runtime = without_signals(|| builder.build())
            .map_err(|error| Error::from(error).during("start the network's threads"))?;
        Ok(Self { runtime, plain, secure })
    }
}

struct TimedResolver;

impl Resolve for TimedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let start = Instant::now();
            let found = tokio::net::lookup_host((name.as_str().to_owned(), 0)).await;
            monitor::add_to_remote(|totals| totals.dns_ns += start.elapsed().as_nanos() as u64);
            Ok(Box::new(found?) as Addrs)
        })
    }
}

fn client(tls: &rustls::ClientConfig, is_secure: bool) -> Result<Client> {
    let timed = move |connecting: futures_util::future::BoxFuture<'static, _>| {
        let start = Instant::now();
        connecting.inspect(move |_| match is_secure {
            true => {
                monitor::note_remote(|totals| (&mut totals.connections, &mut totals.tls_ns), start)
            }
            false => {
                monitor::note_remote(|totals| (&mut totals.connections, &mut totals.tcp_ns), start)
            }
        })
    };
    Client::builder()
        .user_agent(concat!("kvikio-rs/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .tls_backend_preconfigured(tls.clone())
        .dns_resolver(Arc::new(TimedResolver))
        .connector_layer(MapFutureLayer::new(timed))
        .pool_idle_timeout(Duration::from_secs(15))
        .build()
        .map_err(|error| Error::new(Kind::Io, causes(&error)).during("set up HTTP"))
}

pub fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // An I/O error's `source` skips the error that it wraps.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

fn causes(error: &(dyn StdError + 'static)) -> String {
    let mut texts: Vec<_> = chain(error).map(ToString::to_string).collect();
    texts.dedup();
    // The outer ones only say that a request has failed.
    texts[texts.len().saturating_sub(2)..].join(": ")
}

/// For a connection that could not be made, or was lost.
pub fn failure_of(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let failure = Error::new(Kind::Io, causes(&error));
    if let Some(refusal) = chain(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        return Failure::Final(tls::explain(refusal));
    }
    let errno =
        chain(&error).find_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error());
    Failure::Passing(failure.with_native(errno.map_or(Native::None, Native::Errno)), None)
}

/// One request, whose reply may have any status.
pub async fn send(retry: &RetryControl, request: HttpRequest) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let url =
        Url::parse(&parts.uri.to_string()).map_err(|_| Error::invalid("a URL is not valid"))?;
    let network = Network::get()?;
    let client = if url.scheme() == "https" { &network.secure } else { &network.plain };
    let is_noted = retry.settings().is_verbose || log::log_enabled!(log::Level::Trace);
    let line = is_noted.then(|| {
        let range = parts.headers.get(http::header::RANGE).and_then(|range| range.to_str().ok());
        format!(
            "{} {} {}",
            parts.method,
            display_path(url.as_str().as_ref()),
            range.unwrap_or_default()
        )
    });
    let mut request = reqwest::Request::new(parts.method, url);
    *request.headers_mut() = parts.headers;
    *request.body_mut() =
        Some(body.as_bytes().cloned().map_or_else(|| Body::wrap(body), Body::from));

    retry.stats().remote.requests.add(1);
    let reply = client.execute(request).await;
    if let Some(line) = line {
        let status = reply.as_ref().map_or("no reply".into(), |reply| reply.status().to_string());
        log::trace!("{}: {status}", line.trim_end());
        if retry.settings().is_verbose {
            let _ = writeln!(std::io::stderr(), "kvikio: {}: {status}", line.trim_end());
        }
    }
    reply.map_err(failure_of)
}
