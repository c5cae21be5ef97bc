//! Waiting until a web server's version of an object can tell it from the next.
//!
//! `Last-Modified` has whole seconds, and so has the `ETag` of many servers. By RFC 9110, 8.8.2.2, such
//! a version is strong only if the reply's `Date` is at least a second later.

use std::time::{Duration, SystemTime};

use http::header::{DATE, ETAG, HeaderName, LAST_MODIFIED};
use reqwest::Response;

use super::reply::header;
use super::retry::Failure;
use crate::error::{Error, Kind};

const SECOND: Duration = Duration::from_secs(1);
/// Servers read the clock seldom, and a file server's clock may run a little ahead of theirs.
const SKEW: Duration = Duration::from_secs(2);
const MOST_WAITS: usize = 4;

/// Whether the object could be replaced now, and keep this reply's version.
fn is_too_fresh(reply: &Response) -> bool {
    let time = |name: HeaderName| httpdate::parse_http_date(header(reply, name)?).ok();
    let now = time(DATE).unwrap_or_else(SystemTime::now);
    let is_near = |changed: SystemTime| now < changed + SECOND && changed <= now + SKEW;
    reply.status().is_success() && time(LAST_MODIFIED).is_some_and(is_near)
}

/// Repeats a request until its reply has a version that later replies can be held to.
pub async fn with_strong_version<F>(request: impl Fn() -> F) -> Result<Response, Failure>
where
    F: Future<Output = Result<Response, Failure>>,
{
    let (mut reply, mut waits) = (request().await?, 0);
    while is_too_fresh(&reply) {
        if waits == MOST_WAITS {
            return Err(Error::new(
                Kind::Io,
                "the object changes every second, so no version of it can be read",
            )
            .into());
        }
        let version = |reply: &Response| {
            [ETAG, LAST_MODIFIED].map(|name| header(reply, name).map(String::from))
        };
        let [old_tag, old_date] = version(&reply);
        drop(reply);
        tokio::time::sleep(SECOND).await;
        (reply, waits) = (request().await?, waits + 1);
        // This server gives the time of the reply, and its tag does not come from that.
        let [tag, date] = version(&reply);
        if tag.is_some() && tag == old_tag && date != old_date {
            break;
        }
    }
    Ok(reply)
}
