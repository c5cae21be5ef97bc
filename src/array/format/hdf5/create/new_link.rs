//! Where in a file a new group or dataset goes.

use rust_hdf5::format::messages::link::LinkTarget;

use crate::array::format::driver::{NodePath, cannot_replace_group, name_is_taken};
use crate::array::format::hdf5::file::FileView;
use crate::array::format::hdf5::libhdf5::{AttributeRules, Hdf5Lib, Hid};
use crate::array::format::hdf5::lookup::{Destination, follow};
use crate::array::format::hdf5::metadata::{Header, ObjectKind, find_link};
use crate::array::format::hdf5::netcdf::{self, PROPERTIES};
use crate::array::format::hdf5::object_path::ObjectPath;
use crate::element::Element;
use crate::error::{Error, Kind, Result};

/// Where the name of a new object leads.
pub(crate) enum Resolved {
    Here(NewLink),
    /// The object's group is behind an external link, and the object is `name` in `file`.
    Elsewhere {
        file: String,
        name: String,
    },
}

/// The name that a new group or dataset will get, and what the file has there so far.
pub(crate) struct NewLink {
    /// The path of the last existing group above the name.
    pub path: ObjectPath,
    /// The groups below `path`, which are still to be made.
    pub missing_groups: Vec<String>,
    pub name: String,
    /// The link that has the name so far, with its stored name.
    pub old: Option<(String, LinkTarget)>,
    pub is_netcdf: bool,
    pub is_classic: bool,
    /// Whether the file becomes NetCDF-4 only now.
    pub needs_mark: bool,
    pub is_new_file: bool,
    /// Whether no request of this process is using the file.
    pub is_alone: bool,
}

impl NewLink {
    /// Follows the name as far as its groups exist.
    pub fn find(view: &mut FileView, at: &NodePath, makes_netcdf: bool) -> Result<Resolved> {
        let was_netcdf = netcdf::is_netcdf(view, at.path)?;
        let (is_netcdf, needs_mark) = (makes_netcdf || was_netcdf, makes_netcdf && !was_netcdf);
        let (mut path, mut rest) = (ObjectPath::root(view), at.name);
        while let Some((part, below)) = rest.split_once('/')
            && find_link(view, path.address(), part)?.is_some()
        {
            match follow(view, path, part, false)? {
                Destination::Here(found)
                    if Header::read(view, found.address())?.kind() == ObjectKind::Group =>
                {
                    (path, rest) = (found, below)
                }
                Destination::Elsewhere { file, name } => {
                    return Ok(Resolved::Elsewhere { file, name: format!("{name}/{below}") });
                }
                _ => return Err(Error::invalid(format!("\"{part}\" is not a group"))),
            }
        }
        let mut missing_groups: Vec<_> = rest.split('/').map(String::from).collect();
        let name = missing_groups.pop().unwrap_or_default();
        let is_classic = is_netcdf && netcdf::is_classic(view)?;
        if is_netcdf {
            missing_groups.iter().chain([&name]).try_for_each(|name| netcdf::check_name(name))?;
        }
        let old = match missing_groups.is_empty() {
            true if is_netcdf => netcdf::find_member(view, path.address(), &name)?,
            true => find_link(view, path.address(), &name)?.map(|target| (name.clone(), target)),
            false => None,
        };
        Ok(Resolved::Here(Self {
            path,
            missing_groups,
            name,
            old,
            is_netcdf,
            is_classic,
            needs_mark,
            is_new_file: false,
            is_alone: true,
        }))
    }

    /// Fails unless the name is free, or is a dataset's that may be replaced.
    pub fn check_name_is_free(&self, view: &mut FileView, replaces: bool) -> Result<()> {
        let Some((name, _)) = &self.old else { return Ok(()) };
        match follow(view, self.path.clone(), name, false)? {
            _ if !replaces => Err(name_is_taken()),
            Destination::Here(old)
                if Header::read(view, old.address())?.kind() != ObjectKind::Dataset =>
            {
                Err(cannot_replace_group())
            }
            Destination::Elsewhere { .. } => Err(Error::new(
                Kind::Exists,
                "there is a link to another file, and only an array is replaced",
            )),
            _ => Ok(()),
        }
    }

    /// Fails in NetCDF's classic model, whose readers would not see a group.
    pub fn check_may_have_groups(&self) -> Result<()> {
        let message = "a file of NetCDF's classic model has no groups";
        if self.is_classic { Err(Error::invalid(message)) } else { Ok(()) }
    }

    /// Returns the rules for the new object's attributes. `element` is None for a group.
    pub fn rules(&self, element: Option<Element>) -> AttributeRules {
        AttributeRules { is_netcdf: self.is_netcdf, is_classic: self.is_classic, element }
    }

    /// Returns the address of the dataset that loses its name.
    pub fn replaced(&self) -> Option<u64> {
        if let Some((_, LinkTarget::Hard { address })) = self.old { Some(address) } else { None }
    }

    /// Removes the link that has the name so far.
    pub fn remove_old(&self, hdf5: &Hdf5Lib, parent: Hid) -> Result<()> {
        // A running request may still write to the old dataset, so its space must not be reused.
        if let Some(address) = self.replaced().filter(|_| !self.is_alone) {
            // SAFETY: the call takes only an identifier.
            unsafe { hdf5.H5Oincr_refcount(*hdf5.open_at(parent, address)?) }?;
        }
        self.old.as_ref().map_or(Ok(()), |(name, _)| hdf5.unlink(parent, name))
    }

    /// Calls `change` with the parent group, which is made if missing. Returns the file's new size.
    pub fn change(
        &self,
        hdf5: &Hdf5Lib,
        view: &mut FileView,
        change: impl FnOnce(Hid) -> Result<()>,
    ) -> Result<u64> {
        if !self.missing_groups.is_empty() {
            self.check_may_have_groups()?;
        }
        let (root, base) = (view.superblock.root, view.superblock.base);
        hdf5.change_file(&mut view.file, base, |file| {
            if self.needs_mark {
                let (own, library) = (env!("CARGO_PKG_VERSION"), hdf5.version_text());
                let mark = format!("version=2,kvikio={own},hdf5={library}");
                hdf5.set_characters(*hdf5.open_at(file, root)?, PROPERTIES, mark.as_bytes())?;
            }
            let mut parent = hdf5.open_at(file, self.path.address())?;
            for name in &self.missing_groups {
                let group = hdf5.new_group(file, self.is_netcdf)?;
                hdf5.link(*parent, name, *group)?;
                parent = group;
            }
            change(*parent)
        })
    }
}
