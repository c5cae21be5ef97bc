//! A new dataset's type, storage and attributes.

use std::ops::Range;

use super::new_link::NewLink;
use super::tiles::{CheckedTile, set_tiles};
use super::variable;
use crate::array::codec::Compression;
use crate::array::description::bytes_of;
use crate::array::format::driver::NodePath;
use crate::array::format::hdf5::file::FileView;
use crate::array::format::hdf5::libhdf5::{DEFAULT, Hdf5Lib, Hid, Id, check_attributes};
use crate::array::format::hdf5::scales::LABELS;
use crate::array::spec::{ArraySpec, SourceTile};
use crate::compute::ScalarBytes;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::storage::Store;

/// A spec that has been checked for HDF5.
pub(crate) struct NewDataset<'a> {
    spec: &'a ArraySpec,
    element: Element,
    /// Set for a virtual dataset.
    tiles: Option<Vec<CheckedTile>>,
}

fn wants_chunks(spec: &ArraySpec) -> bool {
    spec.chunk_shape.is_some() || spec.compression.is_some() || spec.shuffles || spec.has_checksum
}

impl<'a> NewDataset<'a> {
    /// Fails for a spec that HDF5 cannot store, or for a tile that does not fit.
    pub fn check(at: &NodePath, spec: &'a ArraySpec, tiles: Option<&[SourceTile]>) -> Result<Self> {
        let no_number = || {
            Error::invalid(format!("a new HDF5 dataset cannot have {}", spec.element))
                .with_remedy("use Zarr or a .npy file")
        };
        let element = spec.element.plain_number().ok_or_else(no_number)?;
        let problem = match spec.compression {
            _ if spec.shard_shape.is_some() => "HDF5 has no shards",
            _ if tiles.is_some() && wants_chunks(spec) => {
                "a virtual dataset has no chunks, compression or checksum of its own"
            }
            Some(other) if other != Compression::Gzip => {
                "HDF5 is written only with gzip, which all its readers have"
            }
            _ if bytes_of(&spec.chunk_shape(), spec.element.size())? > 2 << 30 => {
                "a chunk is over the limit of 2 GiB"
            }
            _ => {
                let fit = |tiles: &[SourceTile]| {
                    tiles.iter().map(|tile| CheckedTile::new(at, spec, tile)).collect()
                };
                return Ok(Self { spec, element, tiles: tiles.map(fit).transpose()? });
            }
        };
        Err(Error::invalid(problem))
    }

    /// Creates the dataset in the view's transaction, and returns the file's new size.
    pub fn add(
        &self,
        at: &NodePath,
        hdf5: &Hdf5Lib,
        view: &mut FileView,
        link: &NewLink,
    ) -> Result<u64> {
        let spec = self.spec;
        link.check_name_is_free(view, spec.replaces)?;
        let plan = || variable::plan(view, link, spec, self.tiles.is_some());
        let dimensions = link.is_netcdf.then(plan).transpose()?;
        let attributes = match spec.dimension_names.as_deref() {
            Some(names @ [_, ..]) if !link.is_netcdf => {
                spec.attributes.with(LABELS, Some(names.into()))?
            }
            _ => spec.attributes.clone(),
        };
        let rules = link.rules(Some(self.element));
        check_attributes(&attributes, rules)?;
        let fill = if link.is_netcdf {
            variable::fill_of(spec, self.element)?
        } else {
            ScalarBytes::of(&spec.fill)
        };
        let limit = |at| {
            if spec.is_unlimited(at) && self.tiles.is_none() { u64::MAX } else { spec.shape[at] }
        };
        let largest = dimensions
            .as_ref()
            .map_or_else(|| (0..spec.shape.len()).map(limit).collect(), variable::largest_shape);
        let (store, old_size) = (view.file.store.clone(), view.file.committed_size());
        link.change(hdf5, view, |parent| {
            let creation = hdf5.object_properties("DATASET_CREATE", link.is_netcdf)?;
            let is_contiguous = match &self.tiles {
                Some(tiles) => set_tiles(at, hdf5, *creation, &spec.shape, tiles).map(|()| false),
                None => self.set_storage(hdf5, *creation, &largest),
            }?;
            let dataset = self.create(hdf5, parent, *creation, &largest, fill)?;
            let bytes = bytes_of(&spec.shape, spec.element.size())?;
            if is_contiguous && bytes > 0 && fill == ScalarBytes::default() {
                // SAFETY: the call takes only an identifier.
                let start = unsafe { hdf5.H5Dget_offset(*dataset) }? as u64;
                erase(&store, start..old_size.min(start.saturating_add(bytes)))?;
            }
            hdf5.set_attributes(*dataset, &attributes, rules)?;
            match &dimensions {
                Some(dimensions) => {
                    variable::link_with_scales(hdf5, link, parent, *dataset, dimensions)
                }
                None => link
                    .remove_old(hdf5, parent)
                    .and_then(|()| hdf5.link(parent, &link.name, *dataset)),
            }
        })
    }

    /// Sets the layout and the filters, and returns whether the dataset is contiguous.
    fn set_storage(&self, hdf5: &Hdf5Lib, creation: Hid, largest: &[u64]) -> Result<bool> {
        const ALLOC_TIME_EARLY: i32 = 1;
        let spec = self.spec;
        // No chunk may be larger than its dataset.
        let mut chunk = spec.chunk_shape();
        chunk.iter_mut().zip(largest).for_each(|(size, &length)| *size = length.min(*size));
        let needs_chunks = wants_chunks(spec) || largest.contains(&u64::MAX);
        // SAFETY: the chunk shape is passed with its length.
        unsafe {
            if !needs_chunks || chunk.is_empty() || chunk.contains(&0) {
                // With its space allocated now, many processes can write to the dataset at once.
                return hdf5.H5Pset_alloc_time(creation, ALLOC_TIME_EARLY).map(|_| true);
            }
            hdf5.H5Pset_chunk(creation, chunk.len() as i32, chunk.as_ptr())?;
            spec.shuffles.then(|| hdf5.H5Pset_shuffle(creation)).transpose()?;
            if let Some((compression, level)) = spec.compressor() {
                assert_eq!(compression, Compression::Gzip, "`check` refuses the others");
                hdf5.H5Pset_deflate(creation, level as u32)?;
            }
            spec.has_checksum.then(|| hdf5.H5Pset_fletcher32(creation)).transpose().map(|_| false)
        }
    }

    fn create<'t>(
        &self,
        hdf5: &'t Hdf5Lib,
        parent: Hid,
        creation: Hid,
        largest: &[u64],
        fill: ScalarBytes,
    ) -> Result<Id<'t>> {
        let (kind, shape) = (hdf5.datatype(self.element)?, &self.spec.shape);
        // SAFETY: the fill value has the type's size.
        unsafe {
            // Zero is the default, and libhdf5 would write an explicit fill value to the whole
            // dataset.
            if fill != ScalarBytes::default() {
                hdf5.H5Pset_fill_value(creation, *kind, fill.0.as_ptr().cast())?;
            }
            let space = hdf5.growing_space(shape, largest)?;
            hdf5.H5Dcreate_anon(parent, *kind, *space, creation, DEFAULT)
        }
    }
}

/// Writes zeros, since a new dataset may get the space of one that was removed.
fn erase(store: &Store, range: Range<u64>) -> Result<()> {
    const BLOCK: usize = 1 << 20;
    let zeros = vec![0; BLOCK];
    let block = |at: u64| store.write_all(at, &zeros[..BLOCK.min((range.end - at) as usize)]);
    range.clone().step_by(BLOCK).try_for_each(block)
}
