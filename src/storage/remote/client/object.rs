//! One remote object: its URL, its credentials, and the version that is being read.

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

use super::address::{ParsedUrl, add_delegation_token, set_webhdfs_query, url_of, web_url};
use super::cloud::{Bucket, CloudClient};
use super::failure::AttemptError;
use super::network::{secret_header, send};
use super::reply::{bad_reply, header};
use super::retry::RetryControl;
use crate::config::RemoteSettings;
use crate::error::{Cause, Error, Kind, Result};
use crate::process::{MadeOnce, PerProcess};
use crate::storage::remote::{Credentials, Endpoint, Identity, RemoteOptions, display_path};

/// What all HTTP requests for one remote file share.
pub(crate) struct RemoteObject {
    pub name: String,
    pub endpoint: Endpoint,
    /// The URL that requests go to, without a user and a password.
    pub url: Url,
    /// The bucket and the key, if the server is an object store.
    pub bucket: Option<(Bucket, String)>,
    cloud: PerProcess<MadeOnce<Arc<CloudClient>>>,
    identity: Option<Identity>,
    given_size: Option<u64>,
    version: OnceBox<ObjectVersion>,
    /// Whether a multi-range request has failed, so that no other is tried.
    pub refuses_multi_range: AtomicBool,
    /// Whether a reply has ever come within a millisecond.
    pub is_near: AtomicBool,
}

/// One version of an object's contents, as the server identifies it.
#[derive(Clone, PartialEq)]
pub(crate) struct ObjectVersion {
    pub size: u64,
    /// The ETag, or whatever else the server has that changes with the contents.
    pub version_tag: Option<String>,
    /// The generation number, which Google Cloud Storage needs for a conditional write.
    pub generation: Option<String>,
}

/// Removes the user and the password from `url`, and returns them as credentials.
fn take_identity(url: &mut Url) -> Option<Identity> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let key = (decode(url.username()), decode(url.password().unwrap_or_default()));
    let _ = url.set_username("").and(url.set_password(None));
    (key != Default::default())
        .then(|| Identity::Fixed(Arc::new(Credentials { key: Some(key), token: None })))
}

impl RemoteObject {
    /// Works out the object's URL and credentials, without any request.
    pub fn new(
        url: &[u8],
        endpoint: Endpoint,
        options: &RemoteOptions,
        settings: &RemoteSettings,
    ) -> Result<Self> {
        let (name, mut identity) =
            (display_path(OsStr::from_bytes(url).as_ref()), options.identity.clone());
        let (url, bucket) = match (ParsedUrl::parse(url)?, endpoint) {
            (ParsedUrl::Web(url), Endpoint::S3Presigned) => {
                identity = None;
                (url, None)
            }
            (ParsedUrl::Web(mut url), Endpoint::Http | Endpoint::WebHdfs) => {
                identity = identity.or(take_identity(&mut url));
                if endpoint == Endpoint::WebHdfs {
                    set_webhdfs_query(&mut url, options, settings);
                }
                (url, None)
            }
            (parsed, _) => {
                let (bucket, key) = Bucket::of(&parsed, endpoint, options, settings)?;
                let mut url = url_of(&bucket.root, &key)?;
                if let ParsedUrl::Web(given) = &parsed {
                    url.set_query(given.query());
                }
                (url, Some((bucket, key)))
            }
        };
        let is_unsigned = bucket.as_ref().is_some_and(|(bucket, _)| !bucket.is_signed);
        let is_public = endpoint == Endpoint::S3 && is_unsigned && options.endpoint.is_none();
        let is_public = is_public && options.allows(Endpoint::S3Public);
        Ok(Self {
            name,
            endpoint: if is_public { Endpoint::S3Public } else { endpoint },
            url,
            bucket,
            cloud: PerProcess::new(),
            identity: identity.filter(|_| !is_unsigned),
            given_size: options.size,
            version: OnceBox::new(),
            refuses_multi_range: false.into(),
            is_near: false.into(),
        })
    }

    /// Returns the object store's client, made on first use. Panics if the object has no bucket.
    pub fn cloud(&self) -> Result<&CloudClient> {
        let (bucket, _) = self.bucket.as_ref().expect("only an object store has one");
        let cloud = self.cloud.get_or_init(MadeOnce::new);
        Ok(cloud.get_or_try_init(|| bucket.connect(self.identity.as_ref()))?)
    }

    /// Returns the size that a reply, or else the caller, has given.
    pub fn known_size(&self) -> Option<u64> {
        self.version.get().map(|version| version.size).or(self.given_size)
    }

    /// Returns the pinned version, or None before the first reply.
    pub fn version(&self) -> Option<&ObjectVersion> {
        self.version.get()
    }

    /// Returns whether a reply has fixed the version that all later replies must have.
    pub fn is_pinned(&self) -> bool {
        self.version.get().is_some()
    }

    /// Pins the version in the first reply, and fails if a later reply has another.
    pub fn pin(&self, seen: ObjectVersion) -> Result<()> {
        let size = seen.size;
        if let Some(given) = self.given_size.filter(|&given| given != size && !self.is_pinned()) {
            let problem = format!("it has {size} bytes, and not the {given} that were given");
            return Err(Error::invalid(problem));
        }
        let pinned = self.version.get_or_init(|| Box::new(seen.clone()));
        if *pinned == seen { Ok(()) } else { Err(changed_error()) }
    }

    /// Runs `operation`, and once more after a refusal if the application can give new credentials.
    pub async fn with_fresh_credentials<T, F>(&self, operation: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Some(identity @ Identity::Refreshed(refresher)) = &self.identity else {
            return operation().await.map_err(|error| self.explain_unsigned(error));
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

    fn explain_unsigned(&self, error: Error) -> Error {
        let is_unsigned = self.bucket.as_ref().is_some_and(|(bucket, _)| !bucket.is_signed);
        let remedy = "the request was not signed, since there were no credentials to use";
        if is_unsigned && error.kind == Kind::Permission {
            error.with_remedy(remedy)
        } else {
            error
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
                return add_delegation_token(request, token);
            }
            (None, token) => secret_header("Bearer", token)?,
        };
        request.headers_mut().insert(AUTHORIZATION, value);
        Ok(())
    }
}

/// An object, with the retry control under which one call's HTTP requests for it run.
pub(crate) struct Session {
    pub object: Arc<RemoteObject>,
    pub retry: RetryControl,
}

impl Session {
    /// Makes one GET for `ranges`, or for everything if there are none, and follows redirects.
    /// Only the object's own server sees the credentials.
    pub async fn get(&self, mut url: Url, ranges: &[Range<u64>]) -> Result<Response, AttemptError> {
        const MAX_REDIRECTS: usize = 10;
        let (Self { object, retry }, start) = (self, Instant::now());
        for _ in 0..=MAX_REDIRECTS {
            let mut request = http::Request::get(url.as_str());
            if !ranges.is_empty() {
                let spell = |range: &Range<u64>| format!("{}-{}", range.start, range.end - 1);
                let ranges: Vec<_> = ranges.iter().map(spell).collect();
                request = request.header(RANGE, format!("bytes={}", ranges.join(",")));
            }
            let request = request.body(HttpRequestBody::empty());
            let mut request = request
                .map_err(|error| Error::invalid(format!("the URL is not valid: {error}")))?;
            if url.origin() == object.url.origin() {
                object.sign(&mut request).await?;
            }
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            let reply = send(retry.settings(), retry.stats(), request).await?;
            let is_redirect = matches!(reply.status().as_u16(), 301..=303 | 307 | 308);
            let Some(location) = header(&reply, LOCATION).filter(|_| is_redirect) else {
                let is_quick =
                    reply.status().is_success() && start.elapsed() < Duration::from_millis(1);
                object.is_near.fetch_or(is_quick, Relaxed);
                return Ok(reply);
            };
            let next = url.join(location).ok().and_then(|next| web_url(next.as_str()).ok());
            let next =
                next.ok_or_else(|| bad_reply("it redirects to something other than an HTTP URL"))?;
            if (url.scheme(), next.scheme()) == ("https", "http") {
                return Err(bad_reply("it redirects from HTTPS to plain HTTP").into());
            }
            url = next;
        }
        Err(bad_reply(format!("it redirects more than {MAX_REDIRECTS} times")).into())
    }
}

/// Returns the error for an object that has been replaced since it was opened.
pub(crate) fn changed_error() -> Error {
    Error::new(Kind::Io, "the object has changed since it was opened")
        .with_remedy("open it again")
        .with_cause(Cause::Changed)
}
