//! Zarr: a folder, or a prefix of keys, with JSON metadata and a file for each chunk or shard.

mod array;
mod chain;
mod codecs;
mod consolidated;
mod create;
mod fill_attribute;
mod metadata;
mod node;
mod options;
mod shard;
mod types;
mod watch;
mod writing;

use std::sync::Arc;

use self::array::ZarrArray;
use self::node::Node;
use super::dataset::Opened;
use super::formats::{Address, Store};
use super::json::Attributes;
use super::spec::ArraySpec;
use crate::error::{Error, Kind, Result};

pub struct Zarr;

impl Store for Zarr {
    fn open(&self, at: &Address, writes: bool) -> Result<Opened> {
        let place = at.place.join(at.name);
        let absent = || Error::new(Kind::NotFound, "there is no zarr.json, .zarray or .zgroup");
        let (node, stamp) = Node::read_stamped(&place)?.ok_or_else(absent)?;
        Ok(match node.is_group()? {
            true => Opened::Group(node.into_group(at)?),
            false => {
                Opened::Array(Arc::new(Arc::new(ZarrArray::new(place, node, Some(stamp), writes)?)))
            }
        })
    }

    fn create(&self, at: &Address, spec: &ArraySpec) -> Result<()> {
        create::array(at, spec)
    }

    fn create_group(&self, at: &Address, attributes: &Attributes) -> Result<()> {
        create::group(at, attributes)
    }
}
