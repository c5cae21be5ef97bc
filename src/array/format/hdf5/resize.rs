//! Changing the shape of a dataset, and the attributes of any object.

use super::dataset::{DatasetSession, Hdf5Dataset};
use super::file::{FileView, LockPurpose};
use super::index::Index;
use super::libhdf5::{AttributeRules, Hdf5Guard, Hdf5Lib, Hid};
use super::lookup::{Destination, Object, follow};
use super::metadata::{DatasetStorage, IndexKind, Layout, ObjectKind};
use super::netcdf;
use super::object_path::ObjectPath;
use crate::array::cells_outside::CellsOutside;
use crate::array::dataset::PendingGrowth;
use crate::array::description::{Format, Shape, format_list};
use crate::array::format::driver::NodePath;
use crate::array::json::Attributes;
use crate::config::Settings;
use crate::error::{Error, Result};

/// Lets libhdf5 change the object at `address` in the view's transaction, and returns the file's new size.
fn with_object(
    settings: &Settings,
    view: &mut FileView,
    address: u64,
    change: impl FnOnce(&Hdf5Lib, Hid) -> Result<()>,
) -> Result<u64> {
    let (hdf5, base) = (Hdf5Guard::lock(settings.hdf5_library)?, view.superblock.base);
    hdf5.change_file(&mut view.file, base, |file| change(&hdf5, *hdf5.open_at(file, address)?))
}

/// Loads libhdf5. That takes the loader's lock, for which a file's other users must not wait.
fn load_library(settings: &Settings) -> Result<()> {
    Hdf5Guard::lock(settings.hdf5_library).map(drop)
}

impl Hdf5Dataset {
    /// Fails for a shape that the dataset cannot have.
    pub fn check_shape(&self, shape: &[u64]) -> Result<()> {
        let DatasetStorage { layout, largest_shape, shape: stored, .. } = &*self.storage;
        let is_netcdf = self.description.format == Format::NetCdf4;
        let is_allowed = |at: usize| match largest_shape[at] {
            u64::MAX => true,
            most if is_netcdf => shape[at] == most,
            most => shape[at] <= most,
        };
        let remedy = match is_netcdf {
            true => "only a dimension that was made unlimited can change",
            false => {
                "a dataset grows only in dimensions that were made unlimited, as those of length 0 are"
            }
        };
        match layout {
            _ if shape == &stored[..] => Ok(()),
            Layout::Chunked(it) if it.skips_filters_at_edges || it.index == IndexKind::Implicit => {
                Err(Error::unavailable(
                    "a dataset whose edges are not filtered, or that has no index, cannot be resized",
                ))
            }
            Layout::Chunked(_) if (0..shape.len()).all(is_allowed) => Ok(()),
            Layout::Chunked(_) => {
                let limit = |&most: &u64| {
                    if most == u64::MAX { "unlimited".into() } else { most.to_string() }
                };
                let (shape, largest) = (
                    format_list(shape),
                    format_list(&Vec::from_iter(largest_shape.iter().map(limit))),
                );
                Err(Error::invalid(format!(
                    "the shape {shape} does not suit its limits, {largest}"
                ))
                .with_remedy(remedy))
            }
            _ => {
                Err(Error::invalid("a dataset without chunks keeps its shape").with_remedy(remedy))
            }
        }
    }

    /// Changes the shape in the header, unless that is not the one that this dataset expects.
    fn change_shape(&self, session: &DatasetSession, shape: &[u64]) -> Result<()> {
        session.lease.change(|view| match self.exact_storage_in(session, view) {
            Ok(storage) => storage.set_shape(view, shape).map(Ok),
            Err(error) => Ok(Err(error)),
        })?
    }

    /// Gives an extended dataset its shape. The file stays locked, and unchanged, until the result is called.
    pub fn grow(&self) -> Result<PendingGrowth> {
        let session = self.session(true, &Default::default())?;
        self.change_shape(&session, &self.description.shape)?;
        Ok(Box::new(move || session.lease.change(FileView::commit)))
    }

    /// Stores a smaller shape, and frees the chunks that lie outside it.
    pub fn shrink(&self, shape: &[u64], settings: &Settings) -> Result<()> {
        let (stored, chunk) = (&self.storage.shape, &self.description.chunk_shape);
        // libhdf5 would need the filters for a chunk that it cuts, so it stops at whole ones.
        let whole = Shape::from_iter(
            (0..shape.len()).map(|at| stored[at].min(shape[at].next_multiple_of(chunk[at]))),
        );
        (whole != *stored).then(|| load_library(settings)).transpose()?;
        let session = self.session(true, &Default::default())?;
        if whole != *stored {
            session.lease.rewrite(|view, _| {
                let address = self.exact_storage_in(&session, view)?.address;
                with_object(settings, view, address, |hdf5, it| {
                    // SAFETY: the shape has an entry for each dimension.
                    unsafe { hdf5.H5Dset_extent(it, whole.as_ptr()) }.map(drop)
                })
            })?;
        }
        self.with_shapes(&whole, shape, true).change_shape(&session, shape)?;
        session.lease.change(|view| {
            if self.description.format == Format::NetCdf4
                && let Destination::Here(path) =
                    follow(view, ObjectPath::root(view), &self.name, true)?
            {
                netcdf::shorten_placeholders(view, &path)?;
            }
            view.commit()
        })
    }

    /// Returns the chunks of an extended dataset that are stored, and have elements outside the stored shape.
    pub fn chunks_outside(&self) -> Result<Vec<Shape>> {
        // Further out, only a killed append of even more chunks could have left any.
        const MOST: u64 = 1 << 16;
        let (array, session) = (&self.description, self.session(false, &Default::default())?);
        let outside = CellsOutside {
            inner: &self.storage.shape,
            outer: &array.shape,
            cell_shape: &array.chunk_shape,
        };
        session.lease.read(|view| {
            let storage = self.exact_storage_in(&session, view)?;
            let Layout::Chunked(chunking) = &storage.layout else { return Ok(Vec::new()) };
            let index = Index { storage: &storage, chunking };
            let stored =
                |cell: Shape| index.find(view, &cell).map(|found| found.map(|_| cell)).transpose();
            outside.nearest(MOST).filter_map(stored).collect()
        })
    }
}

/// Sets some attributes of a dataset or a group, and removes those that are null.
pub(super) fn update_attributes(at: &NodePath, changes: &Attributes) -> Result<()> {
    load_library(at.settings)?;
    let Object { lease, path, kind, is_netcdf, .. } =
        Object::open(at.path, at.name, LockPurpose::WriteRequest)?;
    let has_fill = is_netcdf && kind == ObjectKind::Dataset && changes.get("_FillValue")?.is_some();
    if has_fill {
        return Err(Error::invalid(
            "in NetCDF, a variable keeps the _FillValue that it was made with",
        ));
    }
    lease.rewrite(|view, _| {
        let storage =
            (kind == ObjectKind::Dataset).then(|| DatasetStorage::read(view, path.address()));
        let element = storage.transpose()?.and_then(|it| it.stored.element.plain_number());
        let rules = AttributeRules {
            is_netcdf,
            is_classic: is_netcdf && netcdf::is_classic(view)?,
            element,
        };
        with_object(at.settings, view, path.address(), |hdf5, object| {
            hdf5.update_attributes(object, changes, rules)
        })
    })
}
