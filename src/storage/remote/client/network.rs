//! The process's runtime and connections. A forked child abandons its parent's, and makes its own.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use http::HeaderValue;
use object_store::client::HttpRequest;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Body, Client, Response};
use tokio::runtime::Runtime;
use tower::util::MapFutureLayer;
use url::Url;

use super::connecting::{paced, repeat_until_accepted};
use super::failure::{AttemptError, causes};
use super::tls;
use crate::config::{RemoteSettings, Settings};
use crate::error::{Error, Kind, Result};
use crate::monitor::{self, RemoteTotals};
use crate::process::{MadeOnce, PerProcess, stay_loaded, without_signals};
use crate::stats::Stats;
use crate::storage::remote::display_path;

/// The tokio runtime and the HTTP connection pools that all remote files share.
pub(crate) struct Network {
    pub runtime: Runtime,
    /// The two clients differ only in the total to which their connection times are added.
    plain: Client,
    secure: Client,
}

impl Network {
    /// Returns this process's network, starting it on first use.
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
    let places: fn(&mut RemoteTotals) -> [&mut u64; 2] = match is_secure {
        true => |totals| [&mut totals.connections, &mut totals.tls_ns],
        false => |totals| [&mut totals.connections, &mut totals.tcp_ns],
    };
    let timed = move |connecting: futures_util::future::BoxFuture<'static, _>| {
        paced(async move {
            let start = Instant::now();
            connecting.inspect(|_| monitor::note_remote(places, start)).await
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

/// Returns an `Authorization` value that is marked as sensitive.
pub(crate) fn secret_header(scheme: &str, secret: &str) -> Result<HeaderValue> {
    let value = HeaderValue::try_from(format!("{scheme} {secret}"));
    let mut value = value.map_err(|_| Error::invalid("a token must be printable ASCII"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Sends one request, counts it and logs it. A reply with any status is `Ok`.
pub(crate) async fn send(
    settings: &RemoteSettings,
    stats: &Stats,
    request: HttpRequest,
) -> Result<Response, AttemptError> {
    let (parts, body) = request.into_parts();
    let url =
        Url::parse(&parts.uri.to_string()).map_err(|_| Error::invalid("a URL is not valid"))?;
    let network = Network::get()?;
    let client = if url.scheme() == "https" { &network.secure } else { &network.plain };
    let is_logged = settings.is_verbose || log::log_enabled!(log::Level::Trace);
    let line = is_logged.then(|| {
        let range = parts.headers.get(http::header::RANGE).and_then(|range| range.to_str().ok());
        let url = display_path(url.as_str().as_ref());
        format!("{} {url} {}", parts.method, range.unwrap_or_default())
    });
    let execute = || {
        let mut request = reqwest::Request::new(parts.method.clone(), url.clone());
        *request.headers_mut() = parts.headers.clone();
        *request.body_mut() =
            Some(body.as_bytes().cloned().map_or_else(|| Body::wrap(body.clone()), Body::from));
        client.execute(request)
    };

    stats.remote.requests.add(1);
    let reply = repeat_until_accepted(&url, execute).await;
    if let Some(line) = line {
        let status = reply.as_ref().map_or("no reply".into(), |reply| reply.status().to_string());
        log::trace!("{}: {status}", line.trim_end());
        if settings.is_verbose {
            let _ = writeln!(std::io::stderr(), "kvikio: {}: {status}", line.trim_end());
        }
    }
    reply.map_err(|error| match (error.is_connect(), AttemptError::from(error)) {
        // Variables and profiles may have chosen the server.
        (true, AttemptError::Transient(error, pause)) => AttemptError::Transient(
            error.during(format!("connect to {}", url.origin().ascii_serialization())),
            pause,
        ),
        (_, failure) => failure,
    })
}
