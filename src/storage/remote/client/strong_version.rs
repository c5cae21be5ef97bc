//! Waits until a web server's version of an object differs from that of any later change.
//!
//! `Last-Modified` has whole seconds, and so has the `ETag` of many servers. By RFC 9110, 8.8.2.2, such
//! a version is strong only if the reply's `Date` is at least a second later.

use std::time::{Duration, SystemTime};

use http::header::{DATE, ETAG, HeaderName, LAST_MODIFIED};
use reqwest::Response;

use super::failure::AttemptError;
use super::reply::header;
use crate::error::{Error, Kind};

const SECOND: Duration = Duration::from_secs(1);
/// Servers read the clock seldom, and a file server's clock may run a little ahead of theirs.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(2);
const MAX_WAITS: usize = 4;

/// Returns whether the object could be replaced now, and still keep this reply's version.
fn is_too_fresh(reply: &Response) -> bool {
    let time = |name: HeaderName| httpdate::parse_http_date(header(reply, name)?).ok();
    let now = time(DATE).unwrap_or_else(SystemTime::now);
    let is_recent = |changed: SystemTime| now < changed + SECOND && changed <= now + MAX_CLOCK_SKEW;
    reply.status().is_success() && time(LAST_MODIFIED).is_some_and(is_recent)
}

/// Repeats a request until its reply has a version that later replies can be checked against.
pub(crate) async fn with_strong_version<F>(
    request: impl Fn() -> F,
) -> Result<Response, AttemptError>
where
    F: Future<Output = Result<Response, AttemptError>>,
{
    let (mut reply, mut waits) = (request().await?, 0);
    while is_too_fresh(&reply) {
        if waits == MAX_WAITS {
            let problem = "the object changes every second, so no version of it can be read";
            return Err(Error::new(Kind::Io, problem).into());
        }
        let version = |reply: &Response| {
            [ETAG, LAST_MODIFIED].map(|name| header(reply, name).map(String::from))
        };
        let [old_tag, old_date] = version(&reply);
        drop(reply);
        tokio::time::sleep(SECOND).await;
        (reply, waits) = (request().await?, waits + 1);
        // This server puts the reply's time in `Last-Modified`, and its tag does not depend on that.
        let [tag, date] = version(&reply);
        if tag.is_some() && tag == old_tag && date != old_date {
            break;
        }
    }
    Ok(reply)
}
