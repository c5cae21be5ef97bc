//! Files behind URLs. All that needs a network stack is in `online`.

mod endpoint;
#[cfg(not(feature = "remote"))]
#[path = "offline.rs"]
mod online;
#[cfg(feature = "remote")]
mod online;
mod options;

pub use endpoint::{Endpoint, as_url, display_path};
pub use online::{RemoteFile, RetryControl, endpoint_of, folders_beside};
pub use options::{Credentials, Identity, Refresher, RemoteOptions};
