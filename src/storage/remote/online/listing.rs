//! The folders of an object store, which are the keys' common beginnings.

use std::sync::Arc;

use object_store::path::Path;

use super::bridge::from_store;
use super::object::Object;
use super::{RetryControl, endpoint_of};
use crate::error::{Error, Result};
use crate::storage::remote::RemoteOptions;

/// The names of the folders beside the object. None where the server is not one that lists them.
pub fn folders_beside(
    url: &[u8],
    options: &RemoteOptions,
    retry: &RetryControl,
) -> Result<Option<Vec<String>>> {
    let object = Arc::new(Object::new(url, endpoint_of(url, options)?, options, retry.settings())?);
    let (Some((_, key)), false) = (&object.bucket, url.starts_with(b"http")) else {
        return Ok(None);
    };
    let folder = Path::parse(key.rsplit_once('/').map_or("", |(folder, _)| folder))
        .map_err(|_| Error::invalid("a key that is listed must have text around each slash"))?;
    retry.block_on(async move {
        let store = object.cloud()?.uploads();
        let list = || async { store.list_with_delimiter(Some(&folder)).await.map_err(from_store) };
        let folders = object.with_fresh_credentials(list).await?.common_prefixes;
        Ok(Some(folders.iter().filter_map(Path::filename).map(String::from).collect()))
    })
}
