//! Making groups and datasets. Each appears whole, in one commit, or not at all.

mod dataset;
mod new_link;
mod tiles;
mod variable;

use std::sync::Arc;

use self::dataset::NewDataset;
use self::new_link::{NewLink, Resolved};
use super::file::{FileView, Lease, LockPurpose, Transaction};
use super::libhdf5::{Hdf5Guard, Hdf5Lib, check_attributes};
use super::lookup::{MAX_LINKS, SearchPath, no_such_object};
use crate::array::format::driver::{NodePath, name_is_taken, normalize_name};
use crate::array::json::Attributes;
use crate::array::spec::{ArraySpec, SourceTile};
use crate::error::{Error, Result};
use crate::storage::{OpenMode, Store};

/// A callback that makes the new object in the view's transaction, and returns the file's new size.
type Addition<'a> = dyn Fn(&NodePath, &Hdf5Lib, &mut FileView, NewLink) -> Result<u64> + 'a;

/// Adds to the file that the name leads to, which is made if it is missing.
fn add(at: &NodePath, makes_netcdf: bool, links_left: usize, addition: &Addition) -> Result<()> {
    let path = at.path.local().ok_or_else(remote_is_read_only)?;
    if !path.try_exists()? {
        match add_to_new_file(at, makes_netcdf, addition) {
            // Another rank has been faster.
            Err(taken) if taken.is_errno(libc::EEXIST) => {}
            added => return added,
        }
    }
    // Read the file first, so that one that is not HDF5 is not reported as a missing libhdf5.
    let found = Lease::new(at.path, LockPurpose::ReadRequest, Default::default())?
        .read(|view| NewLink::find(view, at, makes_netcdf))?;
    if let Resolved::Elsewhere { file, name } = found {
        let (name, links_left) =
            (&*normalize_name(&name)?, links_left.checked_sub(1).ok_or_else(no_such_object)?);
        return SearchPath::for_link(at.path, &file).open(&file, |path| {
            path.open(OpenMode::READ)
                .and_then(|_| add(&NodePath { path, name, ..*at }, false, links_left, addition))
        });
    }
    // Loading takes the loader's lock, for which the file's other users must not wait.
    drop(Hdf5Guard::lock(at.settings.hdf5_library)?);
    Lease::new(at.path, LockPurpose::WriteRequest, Default::default())?.rewrite(|view, is_alone| {
        let Resolved::Here(link) = NewLink::find(view, at, makes_netcdf)? else {
            return Err(name_is_taken());
        };
        let hdf5 = Hdf5Guard::lock(at.settings.hdf5_library)?;
        addition(at, &hdf5, view, NewLink { is_alone, ..link })
    })
}

fn add_to_new_file(at: &NodePath, makes_netcdf: bool, addition: &Addition) -> Result<()> {
    let hdf5 = Hdf5Guard::lock(at.settings.hdf5_library)?;
    let (file, mut draft) = at.path.draft(OpenMode::parse("w+x")?)?;
    let store = Arc::new(Store::Local(file));
    let mut empty = Transaction::new(store.clone())?;
    hdf5.create_file(&mut empty, makes_netcdf).and_then(|size| empty.commit(size))?;
    let mut view = FileView::load(store.clone(), true)?;
    let Resolved::Here(link) = NewLink::find(&mut view, at, makes_netcdf)? else {
        unreachable!("it has no links")
    };
    addition(at, &hdf5, &mut view, NewLink { is_new_file: true, ..link })
        .and_then(|size| view.file.commit(size))?;
    drop((hdf5, empty, view));
    let Some(Store::Local(file)) = Arc::into_inner(store) else {
        unreachable!("nothing else has the draft")
    };
    draft.link_temporary_name(&file).and(file.close()).and_then(|()| draft.rename())
}

/// Creates a group, and the file and the groups above it if they are missing.
pub(crate) fn group(at: &NodePath, makes_netcdf: bool, attributes: &Attributes) -> Result<()> {
    add(at, makes_netcdf, MAX_LINKS, &|at, hdf5, view, link| {
        let (rules, is_root) = (link.rules(None), at.name.is_empty());
        if link.old.is_some() || (is_root && !link.is_new_file) {
            return Err(name_is_taken());
        }
        link.check_may_have_groups().and(check_attributes(attributes, rules))?;
        link.change(hdf5, view, |parent| {
            if is_root {
                return hdf5.set_attributes(parent, attributes, rules);
            }
            let group = hdf5.new_group(parent, link.is_netcdf)?;
            hdf5.set_attributes(*group, attributes, rules)
                .and_then(|()| hdf5.link(parent, &link.name, *group))
        })
    })
}

/// Creates a dataset, which is virtual if there are `tiles`.
pub(crate) fn dataset(
    at: &NodePath,
    makes_netcdf: bool,
    spec: &ArraySpec,
    tiles: Option<&[SourceTile]>,
) -> Result<()> {
    if at.name.is_empty() {
        return Err(Error::invalid("a dataset in an HDF5 file needs a name"));
    }
    let new = NewDataset::check(at, spec, tiles)?;
    add(at, makes_netcdf, MAX_LINKS, &|at, hdf5, view, link| new.add(at, hdf5, view, &link))
}

/// Returns the error for writing to a remote file.
pub(crate) fn remote_is_read_only() -> Error {
    Error::unavailable("a remote HDF5 file can only be read")
}
