//! An open Zarr array, and noticing that it has been replaced, moved or resized.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::metadata::{ArrayMetadata, KeyEncoding};
use super::node::ZarrNode;
use super::shard::Sharding;
use crate::array::chunk_cache::SourceId;
use crate::array::dataset::Grid;
use crate::array::description::{Description, Shape};
use crate::array::format::path::{FileId, FileVersion, StorePath};
use crate::array::unpacking::check_same_packing;
use crate::error::{Cause, Error, Kind, Result};
use crate::storage::{Direction, OpenMode};

/// An open Zarr array.
pub(crate) struct ZarrArray {
    pub id: SourceId,
    pub description: Description,
    pub path: StorePath,
    pub keys: KeyEncoding,
    pub grid: Grid,
    pub sharding: Option<Arc<Sharding>>,
    pub metadata_file: &'static str,
    pub stored: Stored,
    /// None for a remote array.
    folder: Option<FileId>,
    verified: ArcSwapOption<VerifiedVersion>,
}

/// What an array expects its stored metadata to say.
#[derive(Clone, PartialEq)]
pub(crate) enum Stored {
    /// The array's own shape, or a larger one.
    AsOpened,
    /// Exactly this shape, although the array's own is larger.
    WithShape(Shape),
    /// Anything: the array is a series', which checks that itself. A write makes new files, and syncs them.
    InSeries { may_go_direct: bool },
}

/// A version of the metadata that has been found to be the array's.
struct VerifiedVersion {
    version: FileVersion,
    /// Whether the array has grown within the shards at its edge.
    has_grown: bool,
    same_packing: Result<()>,
}

fn identity_of(folder: &StorePath) -> Result<Option<FileId>> {
    Ok(folder.local().map(std::fs::metadata).transpose()?.as_ref().map(FileId::of))
}

fn changed() -> Error {
    Error::new(Kind::Io, "the array has changed since it was opened")
        .with_remedy("refresh it, or open it again")
        .with_cause(Cause::Changed)
}

impl ZarrArray {
    /// Builds the array from its metadata. `version` is that file's version, or None if it is not
    /// stored.
    pub fn new(
        path: StorePath,
        node: ZarrNode,
        version: Option<FileVersion>,
        writes: bool,
    ) -> Result<Self> {
        let attributes = node.attributes(&path)?;
        let ArrayMetadata { mut description, chain, keys } =
            ArrayMetadata::new(&node, attributes).map_err(|error| error.during(node.file))?;
        let grid = chain.sharding.as_ref().map_or(chain.grid, |sharding| sharding.inner.clone());
        if writes { grid.check_fits_memory() } else { grid.check_decodable() }?;
        description.chunk_shape = grid.chunk_shape.clone();
        let folder = if version.is_some() { identity_of(&path)? } else { None };
        let first = version.map(|version| VerifiedVersion {
            version,
            has_grown: false,
            same_packing: Ok(()),
        });
        let (metadata_file, verified) = (node.file, ArcSwapOption::from_pointee(first));
        Ok(Self {
            id: SourceId::default(),
            description,
            path,
            keys,
            grid,
            sharding: chain.sharding,
            metadata_file,
            stored: Stored::AsOpened,
            folder,
            verified,
        })
    }

    /// Returns the same array with another shape.
    pub fn with_shape(&self, shape: &[u64], stored: Stored) -> Self {
        Self {
            id: SourceId::default(),
            description: Description { shape: shape.into(), ..self.description.clone() },
            path: self.path.clone(),
            grid: Grid { shape: shape.into(), ..self.grid.clone() },
            sharding: self.sharding.clone(),
            stored,
            verified: ArcSwapOption::empty(),
            ..*self
        }
    }

    /// Fails if the stored array is no longer this one. An array that has grown can still be read,
    /// but a write could take the chunks at its old edge for whole ones. New attributes matter only
    /// to a read that `unpacks`.
    pub fn check_unchanged(
        &self,
        path: &StorePath,
        direction: Direction,
        unpacks: bool,
    ) -> Result<()> {
        if let Stored::InSeries { .. } = self.stored {
            return Ok(());
        }
        if let Some(archive) = path.archive() {
            return archive.check_unchanged();
        }
        let gone = |error: Error| match error.kind {
            Kind::NotFound => error.during("the array is gone").with_cause(Cause::Changed),
            _ => error,
        };
        let store = path.join(self.metadata_file).open(OpenMode::READ);
        let version = store.and_then(|store| FileVersion::of(&store)).map_err(gone)?;
        let seen = match self.verified.load_full().filter(|seen| seen.version == version) {
            Some(seen) => seen,
            None => self
                .verify_again(path)
                .map(Arc::new)
                .inspect(|seen| self.verified.store(Some(seen.clone())))?,
        };
        match direction {
            Direction::Write if seen.has_grown => Err(changed()),
            _ if unpacks => seen.same_packing.clone(),
            _ => Ok(()),
        }
    }

    /// Compares new metadata by meaning, since zarr-python respells all fields with the attributes.
    fn verify_again(&self, path: &StorePath) -> Result<VerifiedVersion> {
        let (node, version) = ZarrNode::read_with_version(path)?.ok_or_else(changed)?;
        let now = Self::new(path.clone(), node, None, false)
            .map_err(|error| if error.kind == Kind::Io { error } else { changed() })?;
        let layout = |array: &Self| {
            let (grid, key) = (&array.grid, array.keys.of(&vec![0; array.grid.shape.len()]));
            let shapes = [&grid.chunk_shape, &grid.shard_shape, &grid.strides].map(Clone::clone);
            let index = array.sharding.as_ref().map(|it| (it.is_index_at_start, it.index_size()));
            (
                grid.element.clone(),
                grid.is_big_endian,
                grid.fill.clone(),
                shapes,
                grid.codecs.names(),
                key,
                index,
            )
        };
        let (old, new) = (&self.grid.shape, &now.grid.shape);
        let has_other_shape = match &self.stored {
            Stored::WithShape(shape) => shape != new,
            _ => old.iter().zip(new).any(|(old, new)| new < old),
        };
        if has_other_shape || layout(self) != layout(&now) || identity_of(path)? != self.folder {
            return Err(changed());
        }
        let same_packing =
            check_same_packing(&self.description.attributes, &now.description.attributes);
        let has_grown =
            (0..old.len()).any(|at| new[at] > old[at] && old[at] % self.grid.shard_shape[at] != 0);
        Ok(VerifiedVersion { version, has_grown, same_packing })
    }
}
