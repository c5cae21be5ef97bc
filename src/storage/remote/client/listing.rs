//! Lists the folders of an object store, which are its keys' common prefixes.

use object_store::path::Path;

use super::adapter::from_store_error;
use super::object::RemoteObject;
use super::{RetryControl, endpoint_of};
use crate::error::{Error, Result};
use crate::storage::remote::RemoteOptions;

/// Returns the names of the folders beside the object, or None unless the URL names a bucket.
pub(crate) fn folders_beside(
    url: &[u8],
    options: &RemoteOptions,
    retry: &RetryControl,
) -> Result<Option<Vec<String>>> {
    let object = RemoteObject::new(url, endpoint_of(url, options)?, options, retry.settings())?;
    let (Some((_, key)), false) = (&object.bucket, url.starts_with(b"http")) else {
        return Ok(None);
    };
    let folder = Path::parse(key.rsplit_once('/').map_or("", |(folder, _)| folder))
        .map_err(|_| Error::invalid("a key that is listed must have text around each slash"))?;
    retry.block_on(async move {
        let store = object.cloud()?.client();
        let list =
            || async { store.list_with_delimiter(Some(&folder)).await.map_err(from_store_error) };
        let folders = object.with_fresh_credentials(list).await?.common_prefixes;
        Ok(Some(folders.iter().filter_map(Path::filename).map(String::from).collect()))
    })
}
