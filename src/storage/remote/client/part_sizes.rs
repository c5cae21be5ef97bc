//! The sizes of an upload's parts. A store takes 10,000 of them, and the object's size is not known beforehand.

use super::object::RemoteObject;
use crate::config::RemoteSettings;
use crate::error::{Error, Result};
use crate::storage::remote::Endpoint;

const PARTS_OF_ONE_SIZE: usize = 1000;

/// How an upload is cut into parts.
#[derive(Clone, Copy)]
pub(super) enum PartSizes {
    /// Small at first, and large enough in the end for a store's largest object.
    Growing,
    Equal {
        size: usize,
        max_count: usize,
    },
}

impl PartSizes {
    /// Returns the sizes that the settings give, or else those that suit the store.
    pub fn choose(object: &RemoteObject, settings: &RemoteSettings) -> Result<Self> {
        let max_count = if object.endpoint == Endpoint::Azure { 50_000 } else { 10_000 };
        match settings.part_size {
            0 => Ok(Self::for_host(object.url().host_str().unwrap_or_default())),
            size if (5 << 20..=5 << 30).contains(&size) => Ok(Self::Equal { size, max_count }),
            _ => Err(Error::invalid("KVIKIO_UPLOAD_PART_SIZE must be 0, or from 5 MiB to 5 GiB")),
        }
    }

    fn for_host(host: &str) -> Self {
        match host.ends_with(".r2.cloudflarestorage.com") {
            true => Self::Equal { size: 32 << 20, max_count: 10_000 },
            false => Self::Growing,
        }
    }

    /// Returns the size of a part, and fails if the store would not take so many.
    pub fn of_part(self, index: usize) -> Result<usize> {
        match self {
            Self::Growing => Ok((8 << 20) << (index / PARTS_OF_ONE_SIZE).min(9)),
            Self::Equal { size, max_count } if index < max_count => Ok(size),
            Self::Equal { size, max_count } => {
                let problem = format!("the store takes only {max_count} parts, of {size} bytes");
                Err(Error::invalid(problem).with_remedy("raise KVIKIO_UPLOAD_PART_SIZE"))
            }
        }
    }

    /// Returns whether so many parts all have one size, but for a shorter last one.
    pub fn are_equal(self, count: usize) -> bool {
        matches!(self, Self::Equal { .. }) || count <= PARTS_OF_ONE_SIZE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_that_s3_allows_hold_its_largest_object() {
        let size = |index| PartSizes::for_host("b.s3.amazonaws.com").of_part(index).unwrap();
        assert!((0..10_000).map(size).sum::<usize>() >= 5 << 40);
        assert!((0..20_000).map(size).all(|size| (5 << 20..=5 << 30).contains(&size)));
    }

    #[test]
    fn r2_gets_equal_parts_up_to_its_limit() {
        let sizes = PartSizes::for_host("account.eu.r2.cloudflarestorage.com");
        assert!((0..10_000).all(|index| sizes.of_part(index) == Ok(32 << 20)));
        assert!(sizes.of_part(10_000).unwrap_err().to_string().contains("UPLOAD_PART_SIZE"));
    }
}
