//! Where in a file a new group or dataset goes.

use rust_hdf5::format::messages::link::LinkTarget;

use crate::array::formats::{Address, group_is_kept, name_is_taken};
use crate::array::hdf5::file::Image;
use crate::array::hdf5::libhdf5::{Dialect, Hid, Table};
use crate::array::hdf5::lookup::{Destination, Trail, follow};
use crate::array::hdf5::metadata::{Header, ObjectKind, find_link};
use crate::array::hdf5::netcdf::{self, PROPERTIES};
use crate::element::Element;
use crate::error::{Error, Kind, Result};

pub enum Found {
    Here(Site),
    /// Its group is behind a link to this name in that file.
    Elsewhere {
        file: String,
        name: String,
    },
}

/// The place of one new name.
pub struct Site {
    /// To the last group above it that exists.
    pub trail: Trail,
    /// The groups below that one, which are still to be made.
    pub missing_groups: Vec<String>,
    pub name: String,
    /// The link that has the name so far, with its stored name.
    pub old: Option<(String, LinkTarget)>,
    pub is_netcdf: bool,
    pub is_classic: bool,
    /// Whether the file becomes NetCDF-4 only now.
    pub needs_mark: bool,
    pub is_new_file: bool,
    /// Whether no request of this process's is using the file.
    pub is_alone: bool,
}

impl Site {
    pub fn find(image: &mut Image, at: &Address, makes_netcdf: bool) -> Result<Found> {
        let was_netcdf = netcdf::is_netcdf(image, at.place)?;
        let (is_netcdf, needs_mark) = (makes_netcdf || was_netcdf, makes_netcdf && !was_netcdf);
        let (mut trail, mut rest) = (Trail::root(image), at.name);
        while let Some((part, below)) = rest.split_once('/')
            && find_link(image, trail.address(), part)?.is_some()
        {
            match follow(image, trail, part, false)? {
                Destination::Here(found)
                    if Header::read(image, found.address())?.kind() == ObjectKind::Group =>
                {
                    (trail, rest) = (found, below)
                }
                Destination::Elsewhere { file, name } => {
                    return Ok(Found::Elsewhere { file, name: format!("{name}/{below}") });
                }
                _ => return Err(Error::invalid(format!("\"{part}\" is not a group"))),
            }
        }
        let mut missing_groups: Vec<_> = rest.split('/').map(String::from).collect();
        let name = missing_groups.pop().unwrap_or_default();
        let is_classic = is_netcdf && netcdf::is_classic(image)?;
        missing_groups
            .iter()
            .chain([&name])
            .filter(|_| is_netcdf)
            .try_for_each(|name| netcdf::check_name(name))?;
        let old = match missing_groups.is_empty() {
            true if is_netcdf => netcdf::find_member(image, trail.address(), &name)?,
            true => find_link(image, trail.address(), &name)?.map(|target| (name.clone(), target)),
            false => None,
        };
        Ok(Found::Here(Self {
            trail,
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
    pub fn check_vacancy(&self, image: &mut Image, replaces: bool) -> Result<()> {
        let Some((name, _)) = &self.old else { return Ok(()) };
        match follow(image, self.trail.clone(), name, false)? {
            _ if !replaces => Err(name_is_taken()),
            Destination::Here(old)
                if Header::read(image, old.address())?.kind() != ObjectKind::Dataset =>
            {
                Err(group_is_kept())
            }
            Destination::Elsewhere { .. } => Err(Error::new(
                Kind::Exists,
                "there is a link to another file, and only an array is replaced",
            )),
            _ => Ok(()),
        }
    }

    /// NetCDF's readers would not see one.
    pub fn check_may_have_groups(&self) -> Result<()> {
        if self.is_classic {
            Err(Error::invalid("a file of NetCDF's classic model has no groups"))
        } else {
            Ok(())
        }
    }

    /// `element` is None for a group.
    pub fn dialect(&self, element: Option<Element>) -> Dialect {
        Dialect { is_netcdf: self.is_netcdf, is_classic: self.is_classic, element }
    }

    /// The address of the dataset that loses its name.
    pub fn replaced(&self) -> Option<u64> {
        if let Some((_, LinkTarget::Hard { address })) = self.old { Some(address) } else { None }
    }

    /// Takes the name from what has it so far.
    pub fn remove_old(&self, hdf5: &Table, parent: Hid) -> Result<()> {
        // A request that is under way may still write to it, so its space must not go to others.
        if let Some(address) = self.replaced().filter(|_| !self.is_alone) {
            // SAFETY: it takes a plain value.
            unsafe { hdf5.H5Oincr_refcount(*hdf5.open_at(parent, address)?) }?;
        }
        self.old.as_ref().map_or(Ok(()), |(name, _)| hdf5.unlink(parent, name))
    }

    /// Gives `change` the group, which is made if it is missing. Returns the file's new size.
    pub fn change(
        &self,
        hdf5: &Table,
        image: &mut Image,
        change: impl FnOnce(Hid) -> Result<()>,
    ) -> Result<u64> {
        if !self.missing_groups.is_empty() {
            self.check_may_have_groups()?;
        }
        let (root, base) = (image.superblock.root, image.superblock.base);

        hdf5.change_file(&mut image.file, base, |file| {
            if self.needs_mark {
                let mark = format!(
                    "version=2,kvikio={},hdf5={}",
                    env!("CARGO_PKG_VERSION"),
                    hdf5.version_text()
                );
                hdf5.set_characters(*hdf5.open_at(file, root)?, PROPERTIES, mark.as_bytes())?;
            }
            let mut parent = hdf5.open_at(file, self.trail.address())?;
            for name in &self.missing_groups {
                let group = hdf5.new_group(file, self.is_netcdf)?;
                hdf5.link(*parent, name, *group)?;
                parent = group;
            }
            change(*parent)
        })
    }
}
