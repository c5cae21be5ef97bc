//! Files behind URLs. Everything that needs a network stack is in `client`.
//!
//! # Adding a kind of server
//! 1. Add an [`Endpoint`], and its `KVIKIO_ENDPOINT_` constant in `ffi/remote.rs`.
//! 2. Map its URLs to the endpoint in `ParsedUrl`, in `client/address.rs`.
//! 3. For an object store, add a `Provider` in `client/bucket.rs`, its client in `client/cloud.rs`,
//!    and its scheme in [`display_path`].
//!    For a protocol without `Range` headers, follow the uses of `Endpoint::WebHdfs`.

#[cfg_attr(not(feature = "remote"), path = "disabled.rs")]
mod client;
mod endpoint;
mod options;

pub use client::RetryControl;
pub(crate) use client::{RemoteFile, endpoint_of, folders_beside, keys_beside, remove_object};
pub(crate) use endpoint::Endpoint;
pub use endpoint::{as_url, display_path};
pub(crate) use options::{Credentials, Identity, Refresher, RemoteOptions};
