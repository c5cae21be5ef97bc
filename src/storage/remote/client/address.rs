//! Parses a URL, infers its kind of server, and builds the URL that requests are sent to.

use object_store::client::HttpRequest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::config::RemoteSettings;
use crate::error::{Error, Result};
use crate::storage::remote::{Endpoint, RemoteOptions};

const MAX_URL: usize = 32 << 10;
/// The characters of a key that request signatures need to be percent-encoded.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// A URL as the user wrote it.
pub(crate) enum ParsedUrl<'a> {
    /// A URL such as s3://bucket/key, whose key is taken literally.
    InBucket { store: Endpoint, bucket: &'a str, key: &'a str },
    /// An HTTP or HTTPS URL. A webhdfs:// URL becomes one too.
    Web(Url),
}

impl<'a> ParsedUrl<'a> {
    /// Parses a URL. Every known scheme is listed here.
    pub fn parse(url: &'a [u8]) -> Result<Self> {
        let text = str::from_utf8(url).map_err(|_| Error::invalid("the URL is not UTF-8"))?;
        if text.len() > MAX_URL || text.contains(char::is_control) {
            let problem = format!("the URL has a control character, or more than {MAX_URL} bytes");
            return Err(Error::invalid(problem));
        }
        let (scheme, rest) =
            text.split_once("://").ok_or_else(|| Error::invalid("it is not a URL"))?;
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let webhdfs = |web| web_url(&format!("{web}://{host}/webhdfs/v1/{path}")).map(Self::Web);
        let store = match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => return web_url(text).map(Self::Web),
            "webhdfs" => return webhdfs("http"),
            "swebhdfs" => return webhdfs("https"),
            "s3" | "s3a" => Endpoint::S3,
            "gs" => Endpoint::Gcs,
            "az" => Endpoint::Azure,
            "file" => {
                let error = Error::invalid("a file URL can name no other machine");
                return Err(error.with_remedy("write file:///PATH, with three slashes"));
            }
            _ => {
                let remedy = "use http, https, s3, gs, az, webhdfs or swebhdfs, or a plain path";
                let error = Error::invalid(format!("the scheme {scheme} is not known"));
                return Err(error.with_remedy(remedy));
            }
        };
        if path.is_empty() {
            return Err(Error::invalid(format!("it must be {scheme}://BUCKET/KEY")));
        }
        Ok(Self::InBucket { store, bucket: plain_name(host, "bucket")?, key: path })
    }

    /// Returns whether `endpoint` may be inferred from the URL alone.
    fn looks_like(&self, endpoint: Endpoint) -> bool {
        let Self::Web(url) = self else { return self.suits(endpoint) };
        let has = |wanted: &str| url.query_pairs().any(|(name, _)| name == wanted);
        let is_presigned = has("X-Amz-Signature") || (has("AWSAccessKeyId") && has("Signature"));
        match endpoint {
            Endpoint::S3 | Endpoint::S3Public => !is_presigned && aws_labels(url).is_some(),
            Endpoint::S3Presigned => is_presigned,
            Endpoint::WebHdfs => url.path().starts_with("/webhdfs/v1/"),
            _ => endpoint == Endpoint::Http,
        }
    }

    /// Returns whether a caller may choose `endpoint` for this URL.
    fn suits(&self, endpoint: Endpoint) -> bool {
        match (self, endpoint) {
            (Self::InBucket { store: Endpoint::S3, .. }, Endpoint::S3Public) => true,
            (Self::InBucket { store, .. }, _) => *store == endpoint,
            (Self::Web(_), Endpoint::S3Presigned) => self.looks_like(endpoint),
            (Self::Web(url), Endpoint::WebHdfs) => url.path().contains("/webhdfs/v1/"),
            (Self::Web(_), _) => {
                matches!(endpoint, Endpoint::Http | Endpoint::S3 | Endpoint::S3Public)
            }
        }
    }
}

/// Returns the endpoint that the options name, or else the first allowed one that the URL looks like.
pub(crate) fn endpoint_of(url: &[u8], options: &RemoteOptions) -> Result<Endpoint> {
    let parsed = ParsedUrl::parse(url)?;
    let refusal = |problem, kind: Endpoint| Error::invalid(format!("{problem} {}", kind.name()));
    let candidates: Vec<_> = match options.endpoint {
        Some(named) if parsed.suits(named) => vec![named],
        Some(named) => return Err(refusal("the URL is not one for", named)),
        None => Endpoint::ALL.into_iter().filter(|&kind| parsed.looks_like(kind)).collect(),
    };
    let allowed = candidates.iter().copied().find(|&endpoint| options.allows(endpoint));
    allowed.ok_or_else(|| refusal("the options do not allow", candidates[0]))
}

/// Parses an HTTP or HTTPS URL, and drops its fragment.
pub(crate) fn web_url(text: &str) -> Result<Url> {
    let lacks_scheme = || Error::invalid("a server's URL must start with http:// or https://");
    let mut url = Url::parse(text).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => lacks_scheme(),
        _ => Error::invalid(format!("the URL is not valid: {error}")),
    })?;
    url.set_fragment(None);
    match matches!(url.scheme(), "http" | "https") {
        true => Ok(url),
        false => Err(lacks_scheme()),
    }
}

/// Returns `text` if it is safe as part of a host name. `what` names the text in the error.
pub(crate) fn plain_name<'a>(text: &'a str, what: &str) -> Result<&'a str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._$".contains(letter);
    let is_valid = text.chars().all(is_plain) && text.bytes().any(|it| it.is_ascii_alphanumeric());
    let problem = || format!("the {what}'s name must be letters, digits, dots and dashes");
    if is_valid { Ok(text) } else { Err(Error::invalid(problem())) }
}

/// Returns the labels from "s3" on, for a host such as bucket.s3.dualstack.eu-west-1.amazonaws.com.
fn aws_labels(url: &Url) -> Option<Vec<&str>> {
    let host = url.host_str()?;
    let own = host.strip_suffix(".cn").unwrap_or(host).strip_suffix(".amazonaws.com")?;
    let labels: Vec<_> = own.split('.').collect();
    let service = labels.iter().rposition(|label| *label == "s3" || label.starts_with("s3-"))?;
    Some(labels[service..].to_vec())
}

/// Returns the region in the host name of an S3 URL, if it has one.
pub(crate) fn region_in(url: &Url) -> Option<&str> {
    let last = *aws_labels(url)?.last()?;
    let region = last.strip_prefix("s3-").unwrap_or(last);
    (region.matches('-').count() >= 2).then_some(region)
}

/// Returns the origin that serves the bucket of an S3 URL in another region. Only AWS has one for each.
pub(crate) fn origin_in_region(url: &Url, region: &str) -> String {
    let origin = url.origin().ascii_serialization();
    let service = aws_labels(url).map(|labels| labels.join(".")).unwrap_or_default();
    let moved = match region_in(url) {
        Some(old) => service.replace(&format!("-{old}"), &format!(".{old}")).replace(old, region),
        None if service == "s3" => format!("s3.{region}"),
        None => return origin,
    };
    origin.replace(&format!("{service}.amazonaws.com"), &format!("{moved}.amazonaws.com"))
}

/// Returns the URL's path as a decoded key.
pub(crate) fn key_in(url: &Url) -> Result<String> {
    let key = percent_decode_str(url.path().strip_prefix('/').unwrap_or_default()).decode_utf8();
    key.map(String::from).map_err(|_| Error::invalid("the key is not UTF-8"))
}

/// Returns the URL of `key` under `root`, which has no slash at its end.
pub(crate) fn url_of(root: &str, key: &str) -> Result<Url> {
    // HTTP resolves dot segments, so the URL would name another object.
    if key.split('/').any(|part| part == "." || part == "..") {
        return Err(Error::invalid("a key cannot have . or .. between its slashes"));
    }
    web_url(&format!("{root}/{}", utf8_percent_encode(key, ESCAPED)))
}

/// Adds the user to a WebHDFS URL, and removes the parameters that each request sets.
pub(crate) fn set_webhdfs_query(url: &mut Url, options: &RemoteOptions, settings: &RemoteSettings) {
    let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
    let in_query = pairs.iter().find(|(name, _)| name == "user.name").map(|(_, user)| user.clone());
    let of_setting = Some(settings.webhdfs_user.to_owned()).filter(|user| !user.is_empty());
    let user = options.user_name.clone().or(in_query).or(of_setting);
    let is_set_later =
        |name: &str| ["op", "offset", "length", "noredirect", "user.name"].contains(&name);
    pairs.retain(|(name, _)| !is_set_later(&name.to_ascii_lowercase()));
    pairs.extend(user.map(|user| ("user.name".into(), user)));
    url.query_pairs_mut().clear().extend_pairs(pairs);
}

/// Adds a WebHDFS delegation token to a request's query, unless the query has one.
pub(crate) fn add_delegation_token(request: &mut HttpRequest, token: &str) -> Result<()> {
    let mut url = web_url(&request.uri().to_string())?;
    if !url.query_pairs().any(|(name, _)| name == "delegation") {
        url.query_pairs_mut().append_pair("delegation", token);
    }
    *request.uri_mut() =
        url.as_str().parse().map_err(|_| Error::invalid("the token is too long"))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_of_aws_changes_with_the_region() {
        for (host, moved) in [
            ("b.s3.us-east-1.amazonaws.com", "b.s3.eu-north-1.amazonaws.com"),
            ("us-east-1.s3-us-east-1.amazonaws.com", "us-east-1.s3.eu-north-1.amazonaws.com"),
            ("s3.dualstack.us-east-1.amazonaws.com", "s3.dualstack.eu-north-1.amazonaws.com"),
            ("s3.amazonaws.com", "s3.eu-north-1.amazonaws.com"),
            ("b.s3-accelerate.amazonaws.com", "b.s3-accelerate.amazonaws.com"),
            ("s3.us-east-1.example.org:9000", "s3.us-east-1.example.org:9000"),
        ] {
            let url = web_url(&format!("https://{host}/key")).unwrap();
            assert_eq!(origin_in_region(&url, "eu-north-1"), format!("https://{moved}"));
        }
    }

    #[test]
    fn a_host_of_aws_gives_its_region() {
        for (host, region) in [
            ("a.s3.b.s3.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("s3.dualstack.us-gov-east-1.amazonaws.com", Some("us-gov-east-1")),
            ("b.s3-ap-south-1.amazonaws.com", Some("ap-south-1")),
            ("b.s3.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("b.s3-accelerate.amazonaws.com", None),
            ("b.s3.amazonaws.com", None),
            ("s3.eu-west-1.amazonaws.com.example.org", None),
        ] {
            let url = web_url(&format!("https://{host}/key")).unwrap();
            assert_eq!(region_in(&url), region, "{host}");
        }
    }
}
