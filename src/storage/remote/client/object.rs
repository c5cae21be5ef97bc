//! One remote object: its URL, its credentials, and the version that is being read.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryFutureExt;
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, LOCATION, RANGE};
use object_store::client::{HttpRequest, HttpRequestBody};
use once_cell::race::OnceBox;
use percent_encoding::percent_decode_str;
use reqwest::Response;
use url::Url;

use super::address::{
    ParsedUrl, add_delegation_token, endpoint_of, set_webhdfs_query, url_of, web_url,
};
use super::bucket::{Bucket, Signing};
use super::cloud::CloudClient;
use super::failure::AttemptError;
use super::network::{secret_header, send};
use super::reply::{bad_reply, header};
use super::retry::RetryControl;
use crate::config::RemoteSettings;
use crate::error::{Cause, Error, Kind, Result};
use crate::process::{MadeOnce, PerProcess};
use crate::storage::remote::{Credentials, Endpoint, Identity, RemoteOptions, display_path};

tokio::task_local! {
    /// Whether the running operation leaves out the signature that it could have.
    static GOES_UNSIGNED: bool;
}

fn goes_unsigned() -> bool {
    GOES_UNSIGNED.try_with(|it| *it).unwrap_or(false)
}

/// What all HTTP requests for one remote file share.
pub(crate) struct RemoteObject {
    pub name: String,
    pub endpoint: Endpoint,
    first_address: ObjectAddress,
    /// The address in the region that S3 has named, once it has.
    moved: OnceBox<ObjectAddress>,
    /// Whether a read that is refused may be repeated without a signature.
    may_be_public: bool,
    was_public: Arc<AtomicBool>,
    takes_denied_as_absent: bool,
    identity: Option<Identity>,
    given_size: Option<u64>,
    version: OnceBox<ObjectVersion>,
    /// Whether a multi-range request has failed, so that no other is tried.
    pub refuses_multi_range: AtomicBool,
    /// Whether a reply has ever come within a millisecond.
    pub is_near: AtomicBool,
}

/// Where an object's requests go.
struct ObjectAddress {
    /// The URL, without a user and a password.
    url: Url,
    /// The bucket and the key, if the server is an object store.
    bucket: Option<(Bucket, String)>,
    cloud: PerProcess<MadeOnce<Arc<CloudClient>>>,
}

impl ObjectAddress {
    fn of_url(url: Url) -> Self {
        Self { url, bucket: None, cloud: PerProcess::new() }
    }

    fn in_bucket(bucket: Bucket, key: &str, query: Option<&str>) -> Result<Self> {
        let mut url = url_of(&bucket.root, key)?;
        url.set_query(query);
        Ok(Self { bucket: Some((bucket, key.into())), ..Self::of_url(url) })
    }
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
    pub fn new(url: &[u8], options: &RemoteOptions, settings: &RemoteSettings) -> Result<Self> {
        let endpoint = endpoint_of(url, options)?;
        let (name, mut identity) =
            (display_path(OsStr::from_bytes(url).as_ref()), options.identity.clone());
        let address = match (ParsedUrl::parse(url)?, endpoint) {
            (ParsedUrl::Web(url), Endpoint::S3Presigned) => {
                identity = None;
                ObjectAddress::of_url(url)
            }
            (ParsedUrl::Web(mut url), Endpoint::Http | Endpoint::WebHdfs) => {
                identity = identity.or(take_identity(&mut url));
                if endpoint == Endpoint::WebHdfs {
                    set_webhdfs_query(&mut url, options, settings);
                }
                ObjectAddress::of_url(url)
            }
            (parsed, _) => {
                let (bucket, key) = Bucket::of(&parsed, endpoint, options, settings)?;
                let query = if let ParsedUrl::Web(given) = &parsed { given.query() } else { None };
                ObjectAddress::in_bucket(
                    bucket.in_known_region(&key).unwrap_or(bucket),
                    &key,
                    query,
                )?
            }
        };
        let is_unsigned = address.bucket.as_ref().is_some_and(|(bucket, _)| !bucket.is_signed());
        let may_be_public = endpoint == Endpoint::S3
            && options.endpoint.is_none()
            && options.allows(Endpoint::S3Public);
        Ok(Self {
            name,
            endpoint: if may_be_public && is_unsigned { Endpoint::S3Public } else { endpoint },
            first_address: address,
            moved: OnceBox::new(),
            may_be_public: may_be_public && !is_unsigned,
            was_public: options.was_public.clone(),
            takes_denied_as_absent: settings.takes_denied_as_absent,
            identity: identity.filter(|_| !is_unsigned),
            given_size: options.size,
            version: OnceBox::new(),
            refuses_multi_range: false.into(),
            is_near: false.into(),
        })
    }

    fn address(&self) -> &ObjectAddress {
        self.moved.get().unwrap_or(&self.first_address)
    }

    /// Returns the URL that requests go to.
    pub fn url(&self) -> &Url {
        &self.address().url
    }

    /// Returns the key, if the server is an object store.
    pub fn key(&self) -> Option<&str> {
        Some(&self.first_address.bucket.as_ref()?.1)
    }

    /// Returns whether S3 has refused the signature, and reads go without it.
    pub fn is_taken_as_public(&self) -> bool {
        self.may_be_public && self.was_public.load(Relaxed)
    }

    /// Returns the object store's client, made on first use. Panics if the object has no bucket.
    pub fn cloud(&self) -> Result<Arc<CloudClient>> {
        let ObjectAddress { bucket, cloud, .. } = self.address();
        let (bucket, _) = bucket.as_ref().expect("only an object store has one");
        if goes_unsigned() {
            return Bucket { signing: Signing::NoCredentials, ..bucket.clone() }.connect(None);
        }
        let cloud = cloud.get_or_init(MadeOnce::new);
        cloud.get_or_try_init(|| bucket.connect(self.identity.as_ref())).cloned()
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

    /// Runs a read of the object, as [`Self::call_or_try_unsigned`] does, and explains a denial.
    pub async fn read<T, F>(&self, operation: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.call_or_try_unsigned(operation).await.map_err(|error| {
            // A URL with a signature in its query is denied once that has expired.
            let may_be_absent = error.cause == Cause::AccessDenied
                && self.url().query().is_none()
                && !self.is_pinned();
            match (may_be_absent, self.takes_denied_as_absent) {
                (true, true) => error.with_kind(Kind::NotFound),
                (true, false) => error.with_remedy(
                    "without the right to list the bucket, an absent key gets this answer too, \
                     and KVIKIO_S3_DENIED_AS_ABSENT=ON takes it so",
                ),
                _ => error,
            }
        })
    }

    /// Runs an operation that changes nothing, as [`Self::call`] does, both with and without a signature
    /// if need be. S3 refuses even a public object if the signature is another account's, or has expired.
    pub async fn call_or_try_unsigned<T, F>(&self, operation: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        if !self.may_be_public {
            return self.call(operation).await;
        }
        let attempt = |is_unsigned| {
            let call = self
                .call(&operation)
                .inspect_ok(move |_| self.was_public.store(is_unsigned, Relaxed));
            GOES_UNSIGNED.scope(is_unsigned, call)
        };
        let was_public = self.was_public.load(Relaxed);
        // A signature may still be refused in the region that the reply has named.
        let is_refusal = |error: &Error| {
            error.kind == Kind::Permission || matches!(error.cause, Cause::WrongRegion(_))
        };
        let refusal = match attempt(was_public).await {
            Err(refusal) if is_refusal(&refusal) => refusal,
            result => return result,
        };
        attempt(!was_public).await.map_err(|error| {
            if is_refusal(&error) || error.cause == Cause::MissingBucket { refusal } else { error }
        })
    }

    /// Runs `operation`, and once more if S3 says that the bucket is in another region.
    pub async fn call<T, F>(&self, operation: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let result = self.with_fresh_credentials(&operation).await;
        let ObjectAddress { url, bucket, .. } = &self.first_address;
        if let (Err(Error { cause: Cause::WrongRegion(region), .. }), Some((bucket, key))) =
            (&result, bucket)
            && let Some(bucket) = bucket.follow_to_region(key, region)
        {
            let _ = self.moved.set(ObjectAddress::in_bucket(bucket, key, url.query())?.into());
            return self.with_fresh_credentials(&operation).await;
        }
        result
    }

    /// Runs `operation`, and once more after a refusal if the application can give new credentials.
    async fn with_fresh_credentials<T, F>(&self, operation: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let identity = self.identity.as_ref().filter(|_| !goes_unsigned());
        let Some(identity @ Identity::Refreshed(refresher)) = identity else {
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
        // Azure hides a private blob from a stranger.
        let is_refusal = error.kind == Kind::Permission
            || (error.kind == Kind::NotFound && self.endpoint == Endpoint::Azure);
        let reason = match self.first_address.bucket.as_ref().map(|(bucket, _)| &bucket.signing) {
            Some(Signing::NoCredentials) if is_refusal => "there were no credentials to use",
            Some(Signing::Unusable(reason)) if is_refusal => reason,
            _ => return error,
        };
        error.with_remedy(format!("the request was not signed: {reason}"))
    }

    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        let credentials = match (&self.first_address.bucket, &self.identity) {
            (Some((bucket, _)), _) if bucket.is_signed() && !goes_unsigned() => {
                return self.cloud()?.sign(request).await;
            }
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
            if url.origin() == object.url().origin() {
                object.sign(&mut request).await.map_err(not_of_the_object)?;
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

/// Keeps a failure to get credentials from passing for an absent object.
fn not_of_the_object(error: Error) -> Error {
    let kind = if error.kind == Kind::NotFound { Kind::Permission } else { error.kind };
    error.with_kind(kind).with_cause(Cause::Other)
}

/// Returns the error for an object that has been replaced since it was opened.
pub(crate) fn changed_error() -> Error {
    Error::new(Kind::Io, "the object has changed since it was opened")
        .with_remedy("open it again")
        .with_cause(Cause::Changed)
}
