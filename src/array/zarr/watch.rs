//! Noticing that an open array has been replaced, moved or resized.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::array::ZarrArray;
use super::node::Node;
use crate::array::place::{Identity, Place, Stamp};
use crate::array::unpacking::check_same_packing;
use crate::error::{Cause, Error, Kind, Result};
use crate::storage::{Direction, OpenMode};

/// What is known of an open array's metadata in its store.
pub struct Watch {
    file: &'static str,
    folder: Option<Identity>,
    last: ArcSwapOption<Seen>,
}

/// A version of the metadata that has been found to be the array's.
struct Seen {
    stamp: Stamp,
    has_grown: bool,
    same_packing: Result<()>,
}

fn identity_of(folder: &Place) -> Result<Option<Identity>> {
    Ok(folder.local().map(std::fs::metadata).transpose()?.as_ref().map(Identity::of))
}

fn changed() -> Error {
    Error::new(Kind::Io, "the array has changed since it was opened")
        .with_remedy("open it again")
        .with_cause(Cause::Changed)
}

impl Watch {
    pub fn new(place: &Place, file: &'static str, stamp: Option<Stamp>) -> Result<Self> {
        let folder = stamp.as_ref().map(|_| identity_of(place)).transpose()?.flatten();
        Ok(Self {
            file,
            folder,
            last: ArcSwapOption::from_pointee(stamp.map(|stamp| Seen {
                stamp,
                has_grown: false,
                same_packing: Ok(()),
            })),
        })
    }
}

impl ZarrArray {
    /// An array that has grown can still be read, but a write would take the chunks at its old edge for
    /// whole ones. New attributes matter only to a read that `unpacks`.
    pub fn check_is_same(&self, place: &Place, direction: Direction, unpacks: bool) -> Result<()> {
        let gone = |error: Error| {
            if error.kind == Kind::NotFound {
                error.during("the array is gone").with_cause(Cause::Changed)
            } else {
                error
            }
        };
        let stamp = place
            .join(self.watch.file)
            .open(OpenMode::READ)
            .and_then(|store| Stamp::of(&store))
            .map_err(gone)?;
        let seen = match self.watch.last.load_full().filter(|seen| seen.stamp == stamp) {
            Some(seen) => seen,
            None => self
                .look_again(place)
                .map(Arc::new)
                .inspect(|seen| self.watch.last.store(Some(seen.clone())))?,
        };
        match direction {
            Direction::Write if seen.has_grown => Err(changed()),
            _ if unpacks => seen.same_packing.clone(),
            _ => Ok(()),
        }
    }

    /// zarr-python spells all fields anew with the attributes, so only what they mean is compared.
    fn look_again(&self, place: &Place) -> Result<Seen> {
        let (node, stamp) = Node::read_stamped(place)?.ok_or_else(changed)?;
        let now = Self::new(place.clone(), node, None, false)
            .map_err(|error| if error.kind == Kind::Io { error } else { changed() })?;
        let layout = |array: &Self| {
            let (grid, key) = (
                &array.grid,
                array.keys.of(&array.grid.shape.iter().map(|_| 0).collect::<Vec<_>>()),
            );
            let shapes = [&grid.chunk_shape, &grid.shard_shape, &grid.strides].map(Clone::clone);
            let index = array
                .sharding
                .as_ref()
                .map(|shards| (shards.is_index_at_start, shards.index_size()));
            (grid.element, grid.is_big_endian, grid.fill, shapes, grid.codecs.names(), key, index)
        };
        let has_shrunk = self.grid.shape.iter().zip(&now.grid.shape).any(|(old, new)| new < old);
        if has_shrunk || layout(self) != layout(&now) || identity_of(place)? != self.watch.folder {
            return Err(changed());
        }
        let same_packing =
            check_same_packing(&self.description.attributes, &now.description.attributes);
        Ok(Seen { stamp, has_grown: now.grid.shape != self.grid.shape, same_packing })
    }
}
