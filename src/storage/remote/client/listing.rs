//! Lists and removes the keys of an object store, whose folders are their common prefixes.

use futures_util::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::RetryControl;
use super::adapter::from_store_error;
use super::object::RemoteObject;
use crate::error::{Error, Result};
use crate::storage::remote::RemoteOptions;

fn parse(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|_| {
        Error::invalid("a key that is listed or removed must have text around each slash")
    })
}

/// Returns the object and its folder, or None unless the URL names a bucket.
fn folder_of(
    url: &[u8],
    options: &RemoteOptions,
    retry: &RetryControl,
) -> Result<Option<(RemoteObject, Path)>> {
    let object = RemoteObject::new(url, options, retry.settings())?;
    let (Some(key), false) = (object.key(), url.starts_with(b"http")) else {
        return Ok(None);
    };
    parse(key.rsplit_once('/').map_or("", |(folder, _)| folder))
        .map(|folder| Some((object, folder)))
}

/// Returns the names of the folders beside the object, or None unless the URL names a bucket.
pub(crate) fn folders_beside(
    url: &[u8],
    options: &RemoteOptions,
    retry: &RetryControl,
) -> Result<Option<Vec<String>>> {
    let Some((object, folder)) = folder_of(url, options, retry)? else { return Ok(None) };
    retry.block_on(async move {
        let list = || async {
            let cloud = object.cloud()?;
            cloud.client().list_with_delimiter(Some(&folder)).await.map_err(from_store_error)
        };
        let folders = object.call_or_try_unsigned(list).await?.common_prefixes;
        Ok(Some(folders.iter().filter_map(Path::filename).map(String::from).collect()))
    })
}

/// Returns all keys in and below the object's folder, counted from there, or None unless the URL names a bucket.
pub(crate) fn keys_beside(
    url: &[u8],
    options: &RemoteOptions,
    retry: &RetryControl,
) -> Result<Option<Vec<String>>> {
    let Some((object, folder)) = folder_of(url, options, retry)? else { return Ok(None) };
    retry.block_on(async move {
        let below =
            |key: Path| key.as_ref()[folder.as_ref().len()..].trim_start_matches('/').to_owned();
        let keys = || async {
            let found = object.cloud()?.client().list(Some(&folder));
            found.map_ok(|it| below(it.location)).map_err(from_store_error).try_collect().await
        };
        object.call_or_try_unsigned(keys).await.map(Some)
    })
}

/// Removes an object from its bucket.
pub(crate) fn remove_object(
    url: &[u8],
    options: &RemoteOptions,
    retry: &RetryControl,
) -> Result<()> {
    let object = RemoteObject::new(url, options, retry.settings())?;
    let key =
        object.key().ok_or_else(|| Error::unavailable("only an object store can remove a file"))?;
    let key = parse(key)?;
    retry.block_on(async move {
        let remove =
            || async { object.cloud()?.client().delete(&key).await.map_err(from_store_error) };
        object.call(remove).await
    })
}
