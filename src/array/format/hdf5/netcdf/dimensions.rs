//! Which dimensions a new variable shares, and which it brings along.

use rust_hdf5::format::messages::link::LinkTarget;

use super::{
    COORDINATES, DIMENSION_ID, NON_COORDINATE, integers_of, is_placeholder, record_count, scales_of,
};
use crate::array::format::hdf5::file::FileView;
use crate::array::format::hdf5::metadata::{
    DatasetStorage, Header, ObjectKind, attributes_of, find_link,
};
use crate::array::format::hdf5::scales::{self, DIMENSION_LIST, each_dataset};
use crate::error::{Error, Result};

/// One dimension of a new variable.
#[derive(Clone)]
pub(crate) struct Scale {
    pub name: String,
    pub length: u64,
    pub is_unlimited: bool,
    pub id: i32,
    /// The address of the dimension's scale, or None if the dimension is new.
    pub address: Option<u64>,
    /// A variable in the group that has the new dimension's name, and so must be renamed.
    pub displaced: Option<u64>,
}

/// A variable, with the scale of each of its dimensions.
pub(crate) struct ScaleUser {
    pub address: u64,
    pub scales: Vec<Option<u64>>,
    /// False for a coordinate, which has no list of its scales, and is not in their lists.
    pub has_list: bool,
}

/// What must be written, besides the dataset, for a new variable.
pub(crate) struct Dimensions {
    pub scales: Vec<Scale>,
    /// Whether the variable becomes the scale of its one dimension.
    pub is_coordinate: bool,
    pub stored_name: String,
    /// All variables that have dimensions, but for the one that is replaced.
    pub users: Vec<ScaleUser>,
    /// The scales that the replaced variable has listed.
    pub left_scales: Vec<u64>,
}

struct Planner<'a> {
    view: &'a mut FileView,
    /// The existing groups down to the variable's, the root first.
    groups: &'a [u64],
    has_group: bool,
    users: Vec<ScaleUser>,
    replaced: Option<u64>,
    next_id: i32,
}

impl Dimensions {
    /// Matches a new variable's dimensions with the file's. `groups` ends with the variable's own
    /// if `has_group`. `names` has an entry for each dimension, which may be empty, and `replaced`
    /// is the variable that has the name so far.
    pub fn plan(
        view: &mut FileView,
        (groups, has_group): (&[u64], bool),
        name: &str,
        (names, shape): (&[String], &[u64]),
        replaced: Option<u64>,
    ) -> Result<Self> {
        let mut planner =
            Planner { view, groups, has_group, users: Vec::new(), replaced, next_id: 0 };
        let mut left_scales = planner.survey()?;
        let mut scales = Vec::<Scale>::new();
        for (given, &length) in names.iter().zip(shape) {
            let scale = match scales.iter().find(|scale| scale.name == *given) {
                Some(same) if same.length == length => Ok(same.clone()),
                Some(same) => Err(has_other_length(given, same.length, length)),
                None if given.is_empty() => planner.nameless(length, &scales),
                None => planner.named(given, length),
            };
            scales.push(scale?);
        }
        // The dimension of a group above has its scale there.
        let own_scale = planner.own_scale(name)?;
        let is_coordinate = matches!(&scales[..], [only] if only.name == name && (only.address.is_none() || only.address == own_scale));
        let is_dimension = scales.iter().any(|scale| scale.name == name && scale.address.is_none())
            || own_scale.is_some();
        let keeps_scale = !is_coordinate && replaced.is_some() && own_scale == replaced;
        if keeps_scale {
            return Err(Error::invalid(format!(
                "the coordinate of the dimension \"{name}\" can be replaced only by another"
            )));
        }
        let prefix = if is_dimension && !is_coordinate { NON_COORDINATE } else { "" };
        let stored_name = format!("{prefix}{name}");
        // A placeholder that is made anew is gone afterwards.
        for scale in scales.iter().filter(|scale| scale.address.is_none() || is_coordinate) {
            let gone = planner.own_scale(&scale.name)?;
            left_scales.retain(|&left| Some(left) != gone);
        }
        Ok(Self { scales, is_coordinate, stored_name, users: planner.users, left_scales })
    }
}

fn has_other_length(name: &str, length: u64, wanted: u64) -> Error {
    Error::invalid(format!("the dimension \"{name}\" has the length {length}, and not {wanted}"))
}

impl Planner<'_> {
    /// Finds the variables with scales, and a free number. Returns the scales of the replaced
    /// variable.
    fn survey(&mut self) -> Result<Vec<u64>> {
        let (mut left, mut all, mut highest) = (Vec::new(), Vec::new(), -1);
        each_dataset(self.view, self.groups[0], |view, _, address| {
            all.extend(scales::is_scale(view, address)?.then_some(address));
            highest =
                integers_of(view, address, DIMENSION_ID)?.into_iter().fold(highest, i128::max);
            let attributes = attributes_of(view, address)?;
            let has_list = attributes.get(DIMENSION_LIST).is_some();
            if has_list || attributes.get(COORDINATES).is_some() {
                let header = Header::read(view, address)?;
                let rank =
                    DatasetStorage::shapes(view, &header)?.map_or(0, |[shape, _]| shape.len());
                let scales = scales_of(view, self.groups, address, rank)?;
                match Some(address) == self.replaced {
                    true => left.extend(scales.into_iter().flatten()),
                    false => self.users.push(ScaleUser { address, scales, has_list }),
                }
            }
            Ok(true)
        })?;
        // Readers count off the scales that have no number.
        let damaged = |_| Error::damaged("a dimension's number is damaged");
        self.next_id = (all.len() as i128).max(highest + 1).try_into().map_err(damaged)?;
        left.retain(|scale| all.contains(scale));
        Ok(left)
    }

    fn scale_in(&mut self, group: u64, name: &str) -> Result<Option<u64>> {
        let Some(LinkTarget::Hard { address }) = find_link(self.view, group, name)? else {
            return Ok(None);
        };
        Ok(scales::is_scale(self.view, address)?.then_some(address))
    }

    fn own_group(&self) -> Option<u64> {
        self.groups.last().copied().filter(|_| self.has_group)
    }

    fn own_scale(&mut self, name: &str) -> Result<Option<u64>> {
        self.own_group().map_or(Ok(None), |group| self.scale_in(group, name))
    }

    /// The nearest dimension of this name, and whether it is in the variable's own group.
    fn existing(&mut self, name: &str) -> Result<Option<(Scale, bool)>> {
        for &group in self.groups.iter().rev() {
            let Some(address) = self.scale_in(group, name)? else { continue };
            let header = Header::read(self.view, address)?;
            let [shape, largest] = DatasetStorage::shapes(self.view, &header)?.unwrap_or_default();
            let is_unlimited = largest.first() == Some(&u64::MAX);
            let length = match is_unlimited {
                true => record_count(self.view, self.groups, address)?,
                false => shape.first().copied().unwrap_or(1),
            };
            let id = integers_of(self.view, address, DIMENSION_ID)?.pop();
            let id = id.map_or_else(|| self.new_id(), |id| id as i32);
            let (name, address) = (name.into(), Some(address));
            let scale = Scale { name, length, is_unlimited, id, address, displaced: None };
            return Ok(Some((scale, Some(group) == self.own_group())));
        }
        Ok(None)
    }

    fn new_id(&mut self) -> i32 {
        self.next_id = self.next_id.saturating_add(1);
        self.next_id - 1
    }

    /// Plans a new dimension. In NetCDF, the length 0 stands for an unlimited one.
    fn new_scale(&mut self, name: &str, length: u64) -> Result<Scale> {
        let taken =
            self.own_group().map(|group| find_link(self.view, group, name)).transpose()?.flatten();
        let displaced = match taken {
            None => None,
            Some(LinkTarget::Hard { address })
                if Header::read(self.view, address)?.kind() == ObjectKind::Dataset =>
            {
                Some(address).filter(|_| Some(address) != self.replaced)
            }
            Some(_) => {
                let message = format!("the dimension \"{name}\" has the name of a group or a link");
                return Err(Error::invalid(message));
            }
        };
        let (name, id) = (name.into(), self.new_id());
        Ok(Scale { name, length, is_unlimited: length == 0, id, address: None, displaced })
    }

    fn named(&mut self, name: &str, length: u64) -> Result<Scale> {
        if name.contains('/') || name == "." {
            let message = format!("{name:?} cannot be the name of a dimension in NetCDF");
            return Err(Error::invalid(message));
        }
        let Some((found, is_own)) = self.existing(name)? else {
            return self.new_scale(name, length);
        };
        let is_used = self.users.iter().any(|user| user.scales.contains(&found.address));
        let may_be_renewed = is_own && !is_used && self.replaced.is_some();
        match found.length {
            same if same == length || (found.is_unlimited && same < length) => {
                Ok(Scale { length, ..found })
            }
            // NetCDF's readers go by names, and would give the new dimension to the group's older variables.
            _ if !is_own && !self.is_used_in_own_group(found.address)? => {
                self.new_scale(name, length)
            }
            // Only the replaced variable uses the dimension, so the dimension may be made anew.
            _ if may_be_renewed && self.is_only_a_dimension(&found)? => {
                let is_unlimited = found.is_unlimited || length == 0;
                Ok(Scale { length, is_unlimited, address: None, ..found })
            }
            other => Err(has_other_length(name, other, length)),
        }
    }

    fn is_used_in_own_group(&mut self, scale: Option<u64>) -> Result<bool> {
        let (Some(group), mut is_used) = (self.own_group(), false) else { return Ok(false) };
        each_dataset(self.view, group, |_, _, address| {
            is_used =
                self.users.iter().any(|it| it.address == address && it.scales.contains(&scale));
            Ok(!is_used)
        })?;
        Ok(is_used)
    }

    fn is_only_a_dimension(&mut self, scale: &Scale) -> Result<bool> {
        scale.address.map_or(Ok(true), |address| {
            Ok(Some(address) == self.replaced || is_placeholder(self.view, address)?)
        })
    }

    /// Plans a `phony_dim`. Readers would give a variable without scales any dimension of that
    /// length.
    fn nameless(&mut self, length: u64, earlier: &[Scale]) -> Result<Scale> {
        for name in (0..).map(|number| format!("phony_dim_{number}")) {
            match self.existing(&name)? {
                _ if earlier.iter().any(|scale| scale.name == name) => {}
                Some((found, _)) if found.length == length => return Ok(found),
                Some(_) => {}
                None => return self.new_scale(&name, length),
            }
        }
        unreachable!("a file has only so many dimensions")
    }
}
