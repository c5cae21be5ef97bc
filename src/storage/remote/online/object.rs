//! One object: its address, who asks for it, and the version that is being read.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, LOCATION, RANGE};
use object_store::client::{HttpRequest, HttpRequestBody};
use once_cell::race::OnceBox;
use percent_encoding::percent_decode_str;
use reqwest::Response;
use url::Url;

use super::address::{Written, url_of, web_url};
use super::cloud::{Bucket, Cloud};
use super::network::send;
use super::reply::{header, wrong};
use super::retry::{Failure, RetryControl};
use super::webhdfs;
use crate::config::RemoteSettings;
use crate::error::{Cause, Error, Kind, Result};
use crate::process::{MadeOnce, PerProcess};
use crate::storage::remote::{Credentials, Endpoint, Identity, RemoteOptions, display_path};

pub struct Object {
    pub name: String,
    pub endpoint: Endpoint,
    /// Without a user and a password.
    pub url: Url,
    /// For an object store, with the key.
    pub bucket: Option<(Bucket, String)>,
    cloud: PerProcess<MadeOnce<Arc<Cloud>>>,
    identity: Option<Identity>,
    given_size: Option<u64>,
    version: OnceBox<Version>,
    pub refuses_several: AtomicBool,
    /// Whether a reply has ever come within a millisecond.
    pub is_near: AtomicBool,
}

#[derive(Clone, PartialEq)]
pub struct Version {
    pub size: u64,
    /// Whatever the server has that changes with the contents.
    pub stamp: Option<String>,
    /// What Google Cloud Storage wants in a condition.
    pub generation: Option<String>,
}

pub fn secret_header(scheme: &str, secret: &str) -> Result<HeaderValue> {
    let value = HeaderValue::try_from(format!("{scheme} {secret}"));
    let mut value = value.map_err(|_| Error::invalid("a token must be printable ASCII"))?;
    value.set_sensitive(true);
    Ok(value)
}

fn take_identity(url: &mut Url) -> Option<Identity> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let key = (decode(url.username()), decode(url.password().unwrap_or_default()));
    let _ = url.set_username("").and(url.set_password(None));
    (key != Default::default())
        .then(|| Identity::Fixed(Arc::new(Credentials { key: Some(key), token: None })))
}

impl Object {
    pub fn new(
        url: &[u8],
        endpoint: Endpoint,
        options: &RemoteOptions,
        settings: &RemoteSettings,
    ) -> Result<Self> {
        let (name, mut identity) =
            (display_path(OsStr::from_bytes(url).as_ref()), options.identity.clone());
        let (url, bucket) = match (Written::parse(url)?, endpoint) {
            (Written::Web(url), Endpoint::S3Presigned) => {
                identity = None;
                (url, None)
            }
            (Written::Web(mut url), Endpoint::Http | Endpoint::WebHdfs) => {
                identity = identity.or(take_identity(&mut url));
                (
                    if endpoint == Endpoint::WebHdfs {
                        webhdfs::address(url, options, settings)
                    } else {
                        url
                    },
                    None,
                )
            }
            (written, _) => {
                let (bucket, key) =
                    Bucket::of(&written, endpoint, options, settings.asks_the_machine)?;
                let mut url = url_of(&bucket.root, &key)?;
                if let Written::Web(given) = &written {
                    url.set_query(given.query());
                }
                (url, Some((bucket, key)))
            }
        };
        let is_unsigned = bucket.as_ref().is_some_and(|(bucket, _)| !bucket.is_signed);
        let is_public = endpoint == Endpoint::S3 && is_unsigned && options.endpoint.is_none();
        Ok(Self {
            name,
            endpoint: if is_public && options.allows(Endpoint::S3Public) {
                Endpoint::S3Public
            } else {
                endpoint
            },
            url,
            bucket,
            cloud: PerProcess::new(),
            identity: identity.filter(|_| !is_unsigned),
            given_size: options.size,
            version: OnceBox::new(),
            refuses_several: false.into(),
            is_near: false.into(),
        })
    }

    pub fn cloud(&self) -> Result<&Cloud> {
        let (bucket, _) = self.bucket.as_ref().expect("only an object store has one");
        let cloud = self.cloud.get_or_init(MadeOnce::new);
        Ok(cloud.get_or_try_init(|| bucket.connect(self.identity.as_ref()))?)
    }

    pub fn known_size(&self) -> Option<u64> {
        self.version.get().map(|version| version.size).or(self.given_size)
    }

    pub fn version(&self) -> Option<&Version> {
        self.version.get()
    }

    pub fn is_pinned(&self) -> bool {
        self.version.get().is_some()
    }

    /// Holds every reply to the first.
    pub fn pin(&self, seen: Version) -> Result<()> {
        if let Some(given) =
            self.given_size.filter(|&given| given != seen.size && !self.is_pinned())
        {
            return Err(Error::invalid(format!(
                "it has {} bytes, and not the {given} that were given",
                seen.size
            )));
        }
        match *self.version.get_or_init(|| Box::new(seen.clone())) == seen {
            true => Ok(()),
            false => Err(changed()),
        }
    }

    /// Runs it once more if it is refused, and the application can give new credentials.
    pub async fn with_fresh_credentials<T, F>(&self, operation: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Some(identity @ Identity::Refreshed(refresher)) = &self.identity else {
            return operation().await.map_err(|error| self.advise(error));
        };
        let used = identity.credentials()?;
        match operation().await {
            Err(refusal) if refusal.kind == Kind::Permission => {
                tokio::task::block_in_place(|| refresher.forget(&used));
            }
            result => return result,
        }
        operation().await
    }

    fn advise(&self, error: Error) -> Error {
        match self.bucket.as_ref().is_some_and(|(bucket, _)| !bucket.is_signed)
            && error.kind == Kind::Permission
        {
            true => error
                .with_remedy("the request was not signed, since there were no credentials to use"),
            false => error,
        }
    }

    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        let credentials = match (&self.bucket, &self.identity) {
            (Some((bucket, _)), _) if bucket.is_signed => return self.cloud()?.sign(request).await,
            (None, Some(identity)) => identity.credentials()?,
            _ => return Ok(()),
        };
        let value = match (&credentials.key, credentials.token.as_deref().unwrap_or_default()) {
            (Some((user, password)), _) => {
                secret_header("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}")))?
            }
            (None, token) if self.endpoint == Endpoint::WebHdfs => {
                return webhdfs::delegate(request, token);
            }
            (None, token) => secret_header("Bearer", token)?,
        };
        request.headers_mut().insert(AUTHORIZATION, value);
        Ok(())
    }

    /// One attempt, through any redirects. Only the object's own server sees the credentials.
    pub async fn get(
        &self,
        retry: &RetryControl,
        mut url: Url,
        ranges: &[Range<u64>],
    ) -> Result<Response, Failure> {
        const MOST_REDIRECTS: usize = 10;
        let start = Instant::now();
        for _ in 0..=MOST_REDIRECTS {
            let mut request = http::Request::get(url.as_str());
            if !ranges.is_empty() {
                let spell = |range: &Range<u64>| format!("{}-{}", range.start, range.end - 1);
                let ranges: Vec<_> = ranges.iter().map(spell).collect();
                request = request.header(RANGE, format!("bytes={}", ranges.join(",")));
            }
            let request = request.body(HttpRequestBody::empty());
            let mut request = request
                .map_err(|error| Error::invalid(format!("the URL is not valid: {error}")))?;
            if url.origin() == self.url.origin() {
                self.sign(&mut request).await?;
            }
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            let reply = send(retry, request).await?;
            let is_redirect = matches!(reply.status().as_u16(), 301..=303 | 307 | 308);
            let Some(location) = header(&reply, LOCATION).filter(|_| is_redirect) else {
                let is_quick =
                    reply.status().is_success() && start.elapsed() < Duration::from_millis(1);
                self.is_near.fetch_or(is_quick, Relaxed);
                return Ok(reply);
            };
            let next = url.join(location).ok().and_then(|next| web_url(next.as_str()).ok());
            let next =
                next.ok_or_else(|| wrong("it redirects to something other than an HTTP URL"))?;
            if (url.scheme(), next.scheme()) == ("https", "http") {
                return Err(wrong("it redirects from HTTPS to plain HTTP").into());
            }
            url = next;
        }
        Err(wrong(format!("it redirects more than {MOST_REDIRECTS} times")).into())
    }
}

pub fn changed() -> Error {
    Error::new(Kind::Io, "the object has changed since it was opened")
        .with_remedy("open it again")
        .with_cause(Cause::Changed)
}
