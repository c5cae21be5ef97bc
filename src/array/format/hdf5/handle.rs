//! An HDF5 dataset as an open array, whether it is virtual or not.

use std::sync::Arc;

use super::access::Hdf5Source;
use super::dataset::{DatasetSession, Hdf5Dataset};
use super::external::ExternalFiles;
use super::virtual_dataset::{Nesting, VirtualSources};
use crate::array::dataset::{Dataset, PendingGrowth, Resizable, Sources};
use crate::array::description::{Description, Shape};
use crate::array::format::path::unless_absent;
use crate::array::region::Region;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::storage::{Direction, OpenMode};

/// A dataset that the application has opened, or one tile of a virtual dataset.
pub(crate) struct Hdf5Array {
    dataset: Arc<Hdf5Dataset>,
    tiles: Option<Arc<VirtualSources>>,
    /// Keeps writers out while the array is open in mode r.
    _session: Option<Arc<DatasetSession>>,
}

impl Hdf5Array {
    /// Wraps a dataset that the application has opened.
    pub fn new(
        dataset: Hdf5Dataset,
        session: Arc<DatasetSession>,
        is_sparse: bool,
    ) -> Result<Self> {
        let kept = (!dataset.writes).then(|| session.clone());
        Ok(Self { _session: kept, ..Self::nested(dataset, &session, Nesting::new(is_sparse))? })
    }

    /// Wraps a dataset without keeping its session, as a tile needs.
    pub fn nested(
        mut dataset: Hdf5Dataset,
        session: &DatasetSession,
        nesting: Nesting,
    ) -> Result<Self> {
        let tiles = VirtualSources::open(&mut dataset, session, nesting)?.map(Arc::new);
        Ok(Self { dataset: Arc::new(dataset), tiles, _session: None })
    }
}

impl Dataset for Hdf5Array {
    fn description(&self) -> &Description {
        &self.dataset.description
    }

    fn sources(&self, direction: Direction, region: Region) -> Result<Sources> {
        match (&self.tiles, direction) {
            (Some(_), Direction::Write) => {
                Err(Error::invalid("a virtual dataset cannot be written")
                    .with_remedy("write its tiles"))
            }
            (Some(tiles), _) => tiles.sources(region),
            (None, _) => Ok(vec![(Arc::new(Hdf5Source::new(&self.dataset, direction)?), region)]),
        }
    }

    fn is_virtual(&self) -> bool {
        self.tiles.is_some()
    }

    fn is_immutable(&self) -> bool {
        self.dataset.is_immutable
    }

    fn sync(&self) -> Result<()> {
        // An external file is made by the first write to it.
        for file in self.dataset.external_files.iter().flat_map(ExternalFiles::paths) {
            unless_absent(file.open(OpenMode::READ))?.map_or(Ok(()), |file| file.sync())?;
        }
        self.dataset.file.open(OpenMode::READ)?.sync()
    }

    fn resizable(&self) -> Result<&dyn Resizable> {
        self.tiles
            .is_none()
            .then_some(self as _)
            .ok_or_else(|| Error::invalid("a virtual dataset keeps its shape"))
    }
}

impl Resizable for Hdf5Array {
    fn stored_shape(&self) -> &[u64] {
        &self.dataset.storage.shape
    }

    fn check_shape(&self, shape: &[u64]) -> Result<()> {
        self.dataset.check_shape(shape)
    }

    fn extended(&self, stored: &[u64], shape: &[u64]) -> Arc<dyn Dataset> {
        Arc::new(Self {
            dataset: Arc::new(self.dataset.with_shapes(stored, shape, true)),
            tiles: None,
            _session: None,
        })
    }

    fn grown_to(&self, shape: &[u64]) -> Arc<dyn Dataset> {
        let shown = Vec::from_iter(
            shape.iter().zip(&self.description().shape).map(|(new, old)| *new.max(old)),
        );
        Arc::new(Self {
            dataset: Arc::new(self.dataset.with_shapes(shape, &shown, false)),
            tiles: None,
            _session: None,
        })
    }

    fn grow(&self) -> Result<PendingGrowth> {
        self.dataset.grow()
    }

    fn shrink(&self, shape: &[u64], settings: &Settings) -> Result<()> {
        self.dataset.shrink(shape, settings)
    }

    fn remove_outside(&self) -> Result<Vec<Shape>> {
        self.dataset.chunks_outside()
    }
}
