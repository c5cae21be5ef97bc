//! The kinds of server, and telling a URL from a path.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use self::Endpoint::*;
use crate::config::path_in_file_url;
use crate::error::{Error, Result};

/// The kind of server behind a file. Each kind is one bit, so that an allow-list is a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Local = 1,
    Http = 2,
    S3 = 4,
    S3Public = 8,
    S3Presigned = 16,
    WebHdfs = 32,
    Gcs = 64,
    Azure = 128,
}

impl Endpoint {
    /// Every endpoint, in the order in which a URL is matched against them.
    pub const ALL: [Self; 8] = [Local, S3, S3Public, S3Presigned, WebHdfs, Gcs, Azure, Http];

    /// Returns the endpoint for a `KVIKIO_ENDPOINT_` constant.
    pub fn from_number(number: u32) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|&endpoint| endpoint as u32 == number);
        found.ok_or_else(|| Error::invalid(format!("{number} is no KVIKIO_ENDPOINT_ constant")))
    }

    /// Returns the name to show in messages.
    pub fn name(self) -> &'static str {
        match self {
            Local => "a local file",
            Http => "HTTP",
            S3 => "S3",
            S3Public => "public S3",
            S3Presigned => "presigned S3",
            WebHdfs => "WebHDFS",
            Gcs => "Google Cloud Storage",
            Azure => "Azure Blob Storage",
        }
    }
}

/// Returns the path's bytes if they start with a scheme and `://`, and None for a local path or
/// a `file://` URL of one.
pub fn as_url(path: &Path) -> Option<&[u8]> {
    let bytes = path.as_os_str().as_bytes();
    let is_of_a_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'+';
    let length = bytes.iter().take_while(is_of_a_scheme).count();
    let has_scheme = length > 0 && bytes[length..].starts_with(b"://");
    (has_scheme && path_in_file_url(path).is_none()).then_some(bytes)
}

/// Returns a path for messages. A URL, valid or not, loses its user, password and query: all may be secret.
pub fn display_path(path: &Path) -> String {
    let text = path.display().to_string();
    let Some((scheme, rest)) = as_url(path).and(text.split_once("://")) else { return text };
    // A password may hold any character, so all before an @ is cut, unless the @ is plainly in the path.
    let has_bucket = ["s3", "s3a", "gs", "az"].contains(&scheme.to_ascii_lowercase().as_str());
    let is_port = |port: &str| !has_bucket && port.parse::<u16>().is_ok();
    let is_host = |authority: &str| {
        let port = authority.rsplit_once(':').map(|(_, port)| port);
        !authority.contains('@') && (authority.ends_with(']') || port.is_none_or(is_port))
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let after_user = match authority.rfind('@') {
        _ if is_host(authority) => rest,
        Some(at) => &rest[at + 1..],
        None => rest.split_once('@').map_or(rest, |(_, after)| after),
    };
    format!("{scheme}://{}", after_user.split(['?', '#']).next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_the_host_and_the_path_and_loses_the_secrets() {
        for (given, wanted) in [
            ("a/b://c?d", "a/b://c?d"),
            ("https://host:8/a@b?X-Amz-Signature=secret", "https://host:8/a@b"),
            ("s3://id:12/secret@bucket/key#secret", "s3://bucket/key"),
            ("http://user:secret@[::1]/a", "http://[::1]/a"),
            ("http://user:se/cr?et@host/a", "http://host/a"),
            ("http://user:se@cret@host?key=a@b", "http://host"),
        ] {
            assert_eq!(display_path(Path::new(given)), wanted);
        }
    }
}
