//! Making groups and datasets. Each appears whole, in one commit, or not at all.

mod dataset;
mod joining;
mod site;
mod variable;

use std::sync::Arc;

use self::dataset::NewDataset;
use self::site::{Found, Site};
use super::file::{Access, Image, Lease, Transaction};
use super::libhdf5::{Api, Table, check_attributes};
use super::lookup::{MOST_LINKS, SearchPath, no_such_object};
use super::only_read_remotely;
use crate::array::formats::{Address, name_is_taken, tidy_name};
use crate::array::json::Attributes;
use crate::array::spec::{ArraySpec, SourceTile};
use crate::error::{Error, Result};
use crate::storage::{OpenMode, Store};

/// Makes the new object in the image's transaction, and returns the file's new size.
type Addition<'a> = dyn Fn(&Address, &Table, &mut Image, Site) -> Result<u64> + 'a;

/// Adds to the file that the name leads to, which is made if it is missing.
fn add(at: &Address, makes_netcdf: bool, links_left: usize, addition: &Addition) -> Result<()> {
    let path = at.place.local().ok_or_else(only_read_remotely)?;
    if !path.try_exists()? {
        match add_to_new_file(at, makes_netcdf, addition) {
            // Another rank has been faster.
            Err(taken) if taken.is_errno(libc::EEXIST) => {}
            added => return added,
        }
    }
    // Another kind of file is not blamed on a missing libhdf5.
    let found = Lease::new(at.place, Access::Read, Default::default())?
        .read(|image| Site::find(image, at, makes_netcdf))?;
    if let Found::Elsewhere { file, name } = found {
        let (name, links_left) =
            (&*tidy_name(&name)?, links_left.checked_sub(1).ok_or_else(no_such_object)?);
        return SearchPath::for_link(at.place, &file).open(&file, |place| {
            place
                .open(OpenMode::READ)
                .and_then(|_| add(&Address { place, name, ..*at }, false, links_left, addition))
        });
    }
    // Loading takes the loader's lock, for which the file's other users must not wait.
    drop(Api::lock(at.settings.hdf5_library)?);
    Lease::new(at.place, Access::Write, Default::default())?.rewrite(|image, is_alone| {
        let Found::Here(site) = Site::find(image, at, makes_netcdf)? else {
            return Err(name_is_taken());
        };
        addition(at, &*Api::lock(at.settings.hdf5_library)?, image, Site { is_alone, ..site })
    })
}

fn add_to_new_file(at: &Address, makes_netcdf: bool, addition: &Addition) -> Result<()> {
    let hdf5 = Api::lock(at.settings.hdf5_library)?;
    let (file, mut draft) = at.place.draft(OpenMode::parse("w+x")?)?;
    let store = Arc::new(Store::Local(file));
    let mut empty = Transaction::new(store.clone())?;
    hdf5.create_file(&mut empty, makes_netcdf).and_then(|size| empty.commit(size))?;
    let mut image = Image::load(store.clone(), true)?;
    let Found::Here(site) = Site::find(&mut image, at, makes_netcdf)? else {
        unreachable!("it has no links")
    };
    addition(at, &hdf5, &mut image, Site { is_new_file: true, ..site })
        .and_then(|size| image.file.commit(size))?;
    drop((hdf5, empty, image));
    let Some(Store::Local(file)) = Arc::into_inner(store) else {
        unreachable!("nothing else has the draft")
    };
    draft.name(&file).and(file.close()).and_then(|()| draft.rename())
}

pub fn group(at: &Address, makes_netcdf: bool, attributes: &Attributes) -> Result<()> {
    add(at, makes_netcdf, MOST_LINKS, &|at, hdf5, image, site| {
        let (dialect, is_root) = (site.dialect(None), at.name.is_empty());
        if site.old.is_some() || (is_root && !site.is_new_file) {
            return Err(name_is_taken());
        }
        site.check_may_have_groups().and(check_attributes(attributes, dialect))?;
        site.change(hdf5, image, |parent| {
            if is_root {
                return hdf5.set_attributes(parent, attributes, dialect);
            }
            let group = hdf5.new_group(parent, site.is_netcdf)?;
            hdf5.set_attributes(*group, attributes, dialect)
                .and_then(|()| hdf5.link(parent, &site.name, *group))
        })
    })
}

/// With tiles, it is virtual.
pub fn dataset(
    at: &Address,
    makes_netcdf: bool,
    spec: &ArraySpec,
    tiles: Option<&[SourceTile]>,
) -> Result<()> {
    if at.name.is_empty() {
        return Err(Error::invalid("a dataset in an HDF5 file needs a name"));
    }
    let new = NewDataset::check(at, spec, tiles)?;
    add(at, makes_netcdf, MOST_LINKS, &|at, hdf5, image, site| new.add(at, hdf5, image, &site))
}
