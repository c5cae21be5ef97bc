//! Gives object_store this library's connections, retries and credentials, and takes its errors back.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};

use super::network::{chain, send};
use super::reply::{body_of, code_in, refusal};
use super::retry::{CURRENT, Failure, RetryControl};
use crate::error::{Error, Kind, Result};
use crate::storage::remote::{Credentials, Identity};

/// object_store's own retries know neither `Retry-After` nor the settings.
pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Self))
    }
}

fn completes_an_upload(request: &HttpRequest) -> bool {
    request.method() == "POST"
        && request.uri().query().is_some_and(|query| query.contains("uploadId="))
}

/// S3 sends its status before it joins the parts, so only the body tells how that went.
fn check_completion(body: &str) -> Result<(), Failure> {
    if body.contains("</CompleteMultipartUploadResult>") {
        return Ok(());
    }
    let code = code_in(body);
    let error = Error::new(
        Kind::Io,
        format!("the parts were not joined ({})", code.unwrap_or("no reason")),
    );
    match code {
        None | Some("InternalError" | "SlowDown" | "ServiceUnavailable") => {
            Err(Failure::Passing(error, None))
        }
        _ => Err(error.into()),
    }
}

async fn exchange(retry: &RetryControl, mut request: HttpRequest) -> Result<HttpResponse, Failure> {
    // A page of a listing may have 1,000 keys of 1,024 bytes, each of them escaped.
    const LONGEST_REPLY: usize = 16 << 20;
    // An unsigned GCS upload comes with this.
    if request.headers().get(AUTHORIZATION).is_some_and(|value| value == "Bearer ") {
        request.headers_mut().remove(AUTHORIZATION);
    }
    let completes = completes_an_upload(&request);
    let mut reply = send(retry, request).await?;
    if !reply.status().is_success() {
        return Err(refusal(retry, reply).await);
    }
    let mut body = body_of(&mut reply, LONGEST_REPLY).await?;
    if completes {
        check_completion(&String::from_utf8_lossy(&body))?;
        // The real one repeats the key, in which object_store would look for the names of errors.
        body =
            "<CompleteMultipartUploadResult><ETag>-</ETag></CompleteMultipartUploadResult>".into();
    }
    let mut whole = HttpResponse::new(body.into());
    (*whole.status_mut(), *whole.headers_mut()) = (reply.status(), reply.headers().clone());
    Ok(whole)
}

#[async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let retry = CURRENT.get();
        let mut attempts = retry.attempts();
        // Many parts share the link, and joining them may take minutes.
        let for_the_body = request.body().content_length().div_ceil(2 << 20).max(1);
        let timeouts = if completes_an_upload(&request) { 10 } else { for_the_body };
        loop {
            let attempt = exchange(&retry, request.clone());
            match retry.in_time(timeouts, attempt).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => {
                    let paused = attempts.back_off(failure).await;
                    paused.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
                }
            }
        }
    }
}

/// Ours, or the system's, if that is what it wraps. Other words may quote a URL or a key.
pub fn from_store(error: object_store::Error) -> Error {
    let ours = || chain(&error).find_map(|cause| cause.downcast_ref::<Error>()).cloned();
    let errno =
        || chain(&error).find_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error());
    let unreadable = || Error::new(Kind::Io, "something is missing, or is not in its proper form");
    ours().or_else(|| errno().map(Error::from_errno)).unwrap_or_else(unreadable)
}

impl Identity {
    pub(super) fn credentials(&self) -> Result<Arc<Credentials>> {
        match self {
            Self::Fixed(credentials) => Ok(credentials.clone()),
            // Not on another thread, where the application's function could wait_with_callbacks the file.
            Self::Refreshed(refresher) => refresher
                .at_hand()
                .map_or_else(|| tokio::task::block_in_place(|| refresher.get()), Ok),
        }
    }
}

struct Provider<T> {
    identity: Identity,
    convert: fn(&Credentials) -> Result<T>,
}

pub fn provider<T: Send + Sync + 'static>(
    identity: &Identity,
    convert: fn(&Credentials) -> Result<T>,
) -> Arc<dyn CredentialProvider<Credential = T>> {
    Arc::new(Provider { identity: identity.clone(), convert })
}

impl<T> fmt::Debug for Provider<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the application's credentials")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let converted = self.identity.credentials().and_then(|found| (self.convert)(&found));
        converted
            .map(Arc::new)
            .map_err(|error| object_store::Error::Generic { store: "", source: error.into() })
    }
}
