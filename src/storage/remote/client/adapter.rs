//! Adapts object_store to this library's connections, retries, credentials and errors.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, CredentialProvider};

use super::failure::{AttemptError, chain, errno_in};
use super::network::send;
use super::reply::{error_code_in, read_body, status_failure};
use super::retry::{CURRENT_RETRY, RetryControl};
use crate::error::{Error, Kind, Result};
use crate::storage::remote::{Credentials, Identity};

/// The HTTP client for object_store, which sends through the shared network with retries.
#[derive(Debug)]
pub(crate) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Self))
    }
}

fn completes_an_upload(request: &HttpRequest) -> bool {
    request.method() == "POST"
        && request.uri().query().is_some_and(|query| query.contains("uploadId="))
}

/// Checks the reply that completes an upload. S3 sends its status first, so only the body has the result.
fn check_completion(body: &str) -> Result<(), AttemptError> {
    if body.contains("</CompleteMultipartUploadResult>") {
        return Ok(());
    }
    let code = error_code_in(body);
    let reason = code.unwrap_or("no reason");
    let error = Error::new(Kind::Io, format!("the parts were not joined ({reason})"));
    match code {
        None | Some("InternalError" | "SlowDown" | "ServiceUnavailable") => {
            Err(AttemptError::Transient(error, None))
        }
        _ => Err(error.into()),
    }
}

async fn send_and_read(
    retry: &RetryControl,
    mut request: HttpRequest,
) -> Result<HttpResponse, AttemptError> {
    // A page of a listing may have 1,000 keys of 1,024 bytes, each of them escaped.
    const MAX_REPLY: usize = 16 << 20;
    // An unsigned GCS upload comes with an empty token.
    if request.headers().get(AUTHORIZATION).is_some_and(|value| value == "Bearer ") {
        request.headers_mut().remove(AUTHORIZATION);
    }
    let completes = completes_an_upload(&request);
    let mut reply = send(retry.settings(), retry.stats(), request).await?;
    if !reply.status().is_success() {
        return Err(status_failure(retry, reply).await);
    }
    let mut body = read_body(&mut reply, MAX_REPLY).await?;
    if completes {
        check_completion(&String::from_utf8_lossy(&body))?;
        // The real body repeats the key, in which object_store would look for the names of errors.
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
        let retry = CURRENT_RETRY.get();
        let mut attempts = retry.attempts();
        // Many parts share the link, and joining them may take minutes.
        let for_body = request.body().content_length().div_ceil(2 << 20).max(1);
        let timeouts = if completes_an_upload(&request) { 10 } else { for_body };
        let give_up = |error| HttpError::new(HttpErrorKind::Unknown, error);
        loop {
            match retry.with_timeout(timeouts, send_and_read(&retry, request.clone())).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => attempts.back_off(failure).await.map_err(give_up)?,
            }
        }
    }
}

/// Returns the library's error or the `errno` inside `error`. Other text is dropped: it may quote secrets.
pub(crate) fn from_store_error(error: object_store::Error) -> Error {
    let wrapped = chain(&error).find_map(|cause| cause.downcast_ref::<Error>()).cloned();
    let unreadable = || Error::new(Kind::Io, "something is missing, or is not in its proper form");
    wrapped.or_else(|| errno_in(&error).map(Error::from_errno)).unwrap_or_else(unreadable)
}

impl Identity {
    /// Returns the current credentials. This may block the task's thread in the application's callback.
    pub(super) fn credentials(&self) -> Result<Arc<Credentials>> {
        match self {
            Self::Fixed(credentials) => Ok(credentials.clone()),
            // The callback runs on this thread: on another, it could outlive the file.
            Self::Refreshed(refresher) => refresher
                .try_get()
                .map_or_else(|| tokio::task::block_in_place(|| refresher.get()), Ok),
        }
    }
}

struct IdentityProvider<T> {
    identity: Identity,
    convert: fn(&Credentials) -> Result<T>,
}

/// Returns an object_store provider that gives the credentials of `identity`, through `convert`.
pub(crate) fn credential_provider<T: Send + Sync + 'static>(
    identity: &Identity,
    convert: fn(&Credentials) -> Result<T>,
) -> Arc<dyn CredentialProvider<Credential = T>> {
    Arc::new(IdentityProvider { identity: identity.clone(), convert })
}

impl<T> fmt::Debug for IdentityProvider<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the application's credentials")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for IdentityProvider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let converted = self.identity.credentials().and_then(|found| (self.convert)(&found));
        let wrap = |error: Error| object_store::Error::Generic { store: "", source: error.into() };
        converted.map(Arc::new).map_err(wrap)
    }
}
