//! Options and credentials for URLs.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::time::Duration;

use super::boundary;
use super::extensible;
use crate::error::{Error, Kind, Result};
use crate::storage::remote::{Credentials, Endpoint, Identity, Refresher, RemoteOptions};

/// A local path. Each KVIKIO_ENDPOINT_ constant is one bit.
pub const KVIKIO_ENDPOINT_LOCAL: u32 = 1;
/// Any http:// or https:// URL.
pub const KVIKIO_ENDPOINT_HTTP: u32 = 2;
/// An s3:// URL, or a URL with an AWS host. If the options name this endpoint, any http:// or
/// https:// URL.
pub const KVIKIO_ENDPOINT_S3: u32 = 4;
/// As KVIKIO_ENDPOINT_S3, without credentials.
pub const KVIKIO_ENDPOINT_S3_PUBLIC: u32 = 8;
/// A URL that has S3's signature in its query.
pub const KVIKIO_ENDPOINT_S3_PRESIGNED: u32 = 16;
/// webhdfs://, swebhdfs://, or a URL whose path starts with /webhdfs/v1/.
pub const KVIKIO_ENDPOINT_WEBHDFS: u32 = 32;
/// A gs:// URL, for Google Cloud Storage.
pub const KVIKIO_ENDPOINT_GCS: u32 = 64;
/// An az:// URL, for Azure Blob Storage.
pub const KVIKIO_ENDPOINT_AZURE: u32 = 128;

const _: () = assert!(
    Endpoint::Local as u32 == KVIKIO_ENDPOINT_LOCAL
        && Endpoint::Http as u32 == KVIKIO_ENDPOINT_HTTP
        && Endpoint::S3 as u32 == KVIKIO_ENDPOINT_S3
        && Endpoint::S3Public as u32 == KVIKIO_ENDPOINT_S3_PUBLIC
        && Endpoint::S3Presigned as u32 == KVIKIO_ENDPOINT_S3_PRESIGNED
        && Endpoint::WebHdfs as u32 == KVIKIO_ENDPOINT_WEBHDFS
        && Endpoint::Gcs as u32 == KVIKIO_ENDPOINT_GCS
        && Endpoint::Azure as u32 == KVIKIO_ENDPOINT_AZURE
);

/// Credentials for a server: a key, a token, or both.
#[repr(C)]
pub struct kvikio_credentials {
    /// Set this to sizeof(kvikio_credentials).
    pub struct_size: usize,
    /// S3's access key, Azure's account, or the user for HTTP.
    pub key_id: *const c_char,
    /// The secret, key or password that goes with `key_id`.
    pub secret: *const c_char,
    /// S3's session token, WebHDFS's delegation token, or else a bearer token.
    pub token: *const c_char,
    /// Set by a kvikio_refresher: how long the credentials last. With 0, they are used until the
    /// server refuses them.
    pub lifetime_seconds: u64,
}

/// The application's function that supplies fresh credentials. It fills in `out`, which arrives
/// zeroed and with `struct_size` set, and returns 0. Any other result fails the request with
/// KVIKIO_ERROR_CALLBACK.
///
/// The library reads the texts after the function has returned, so keep them valid until the next
/// call or the close. The function runs on a thread of the library, one call at a time for each
/// open file or batch, and must not call CUDA.
pub type kvikio_refresher =
    Option<unsafe extern "C" fn(user: *mut c_void, out: *mut kvikio_credentials) -> i32>;

/// Options for a URL. All texts are copied.
#[repr(C)]
pub struct kvikio_remote_options {
    /// Set this to sizeof(kvikio_remote_options).
    pub struct_size: usize,
    /// A KVIKIO_ENDPOINT_ constant. The default is inferred from the URL.
    pub endpoint: u32,
    /// The KVIKIO_ENDPOINT_ constants that may be used, combined with OR. The default is all.
    pub allowed_endpoints: u32,
    /// The object's size, which saves the open one request. A wrong size fails the first read.
    pub size: u64,
    /// S3's region, unless the URL's host has it. The default is from AWS_DEFAULT_REGION.
    pub region: *const c_char,
    /// For s3://, gs:// and az://: the URL of another server, as in AWS_ENDPOINT_URL.
    pub server: *const c_char,
    /// WebHDFS's user, or Azure's account.
    pub user_name: *const c_char,
    /// Fixed credentials. The default is those of the environment, if there are any.
    pub credentials: *const kvikio_credentials,
    /// A function to use instead of `credentials`. It is called when credentials are first needed,
    /// before they expire, and after the server has refused them. It is not called after the file
    /// or array is closed, or the batch of paths has completed.
    pub refresh: kvikio_refresher,
    /// The first argument of `refresh`.
    pub user: *mut c_void,
}

extensible::sizes!(kvikio_credentials: 40);
extensible::sizes!(kvikio_remote_options: 72);

unsafe fn credentials(given: &kvikio_credentials) -> Result<Option<Credentials>> {
    let text = |pointer, name| boundary::optional_text(pointer, name);
    let (key_id, secret) = (text(given.key_id, "key_id")?, text(given.secret, "secret")?);
    Credentials::new([key_id, secret, text(given.token, "token")?])
}

fn refresher(refresh: kvikio_refresher, user: usize) -> Option<Identity> {
    let refresh = refresh?;
    Some(Identity::Refreshed(Refresher::new(Box::new(move || unsafe {
        let struct_size = size_of::<kvikio_credentials>();
        let mut given = kvikio_credentials { struct_size, ..std::mem::zeroed() };
        let failure = |problem| {
            Error::new(Kind::Callback, format!("the function that refreshes credentials {problem}"))
        };
        match refresh(user as _, &mut given) {
            0 => {}
            result => return Err(failure(format!("has returned {result}"))),
        }
        let lifetime =
            (given.lifetime_seconds > 0).then(|| Duration::from_secs(given.lifetime_seconds));
        Ok((credentials(&given)?.ok_or_else(|| failure("has given none".into()))?, lifetime))
    }))))
}

/// Checks and converts a `kvikio_remote_options`. NULL gives the defaults.
pub(super) unsafe fn remote_options(
    options: *const kvikio_remote_options,
) -> Result<RemoteOptions> {
    let given = extensible::read(options)?;
    let text =
        |pointer, name| boundary::optional_text(pointer, name).map(|text| text.map(String::from));
    let fixed = credentials(&extensible::read(given.credentials)?)?;
    if fixed.is_some() && given.refresh.is_some() {
        return Err(Error::invalid("the options have both `credentials` and `refresh`"));
    }
    let endpoint = (given.endpoint != 0).then(|| Endpoint::from_number(given.endpoint));
    let fixed = fixed.map(|fixed| Identity::Fixed(Arc::new(fixed)));
    Ok(RemoteOptions {
        was_public: Default::default(),
        endpoint: endpoint.transpose()?,
        allowed: given.allowed_endpoints,
        size: (given.size != 0).then_some(given.size),
        region: text(given.region, "region")?,
        server: text(given.server, "server")?,
        user_name: text(given.user_name, "user_name")?,
        identity: fixed.or(refresher(given.refresh, given.user as usize)),
    })
}
