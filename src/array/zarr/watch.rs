//! Noticing that an open array has been replaced, moved or resized.

use arc_swap::ArcSwapOption;
use serde_json::Value;

use super::node::Node;
use crate::array::json::Fields;
use crate::array::place::{Identity, Place, Stamp};
use crate::error::{Cause, Error, Kind, Result};
use crate::storage::{Direction, OpenMode};

/// What an array was when it was opened.
pub struct Watch {
    file: &'static str,
    fields: Fields,
    folder: Option<Identity>,
    /// That of the last metadata that was found to be the array's, with whether it had grown.
    accepted: ArcSwapOption<(Stamp, bool)>,
}

fn identity_of(folder: &Place) -> Result<Option<Identity>> {
    Ok(folder.local().map(std::fs::metadata).transpose()?.as_ref().map(Identity::of))
}

impl Watch {
    pub fn new(place: &Place, node: Node, stamp: Option<Stamp>) -> Result<Self> {
        let folder = stamp.as_ref().map(|_| identity_of(place)).transpose()?.flatten();
        Ok(Self {
            file: node.file,
            fields: node.fields,
            folder,
            accepted: ArcSwapOption::from_pointee(stamp.map(|stamp| (stamp, false))),
        })
    }

    /// New attributes change nothing. An array that has grown can still be read, but a write would
    /// take the chunks at its old edge for whole ones.
    pub fn check(&self, place: &Place, direction: Direction) -> Result<()> {
        let changed = || {
            Error::new(Kind::Io, "the array has changed since it was opened")
                .with_remedy("open it again")
                .with_cause(Cause::Changed)
        };
        let gone = |error: Error| {
            if error.kind == Kind::NotFound {
                error.during("the array is gone").with_cause(Cause::Changed)
            } else {
                error
            }
        };
        let stamp = place
            .join(self.file)
            .open(OpenMode::READ)
            .and_then(|store| Stamp::of(&store))
            .map_err(gone)?;
        let has_grown = match self.accepted.load().as_deref() {
            Some((known, has_grown)) if *known == stamp => *has_grown,
            _ => {
                let (node, stamp) = Node::read_stamped(place)?.ok_or_else(changed)?;
                if identity_of(place)? != self.folder || !self.is_like(&node.fields) {
                    return Err(changed());
                }
                let has_grown = node.fields.get("shape") != self.fields.get("shape");
                self.accepted.store(Some((stamp, has_grown).into()));
                has_grown
            }
        };
        if has_grown && direction == Direction::Write { Err(changed()) } else { Ok(()) }
    }

    /// zarr-python writes all fields anew with the attributes, and adds those that are empty.
    fn is_like(&self, now: &Fields) -> bool {
        let lengths = |fields: &Fields| {
            fields.get("shape")?.as_array()?.iter().map(Value::as_u64).collect::<Option<Vec<_>>>()
        };
        let has_room = lengths(&self.fields).zip(lengths(now)).is_some_and(|(old, new)| {
            old.len() == new.len() && old.iter().zip(&new).all(|(old, new)| old <= new)
        });
        let is_empty =
            |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        let is_same = |name: &String| match (self.fields.get(name), now.get(name)) {
            _ if ["shape", "dimension_names"].contains(&&**name) => true,
            (Some(old), Some(new)) => {
                old == new || old.as_f64().is_some_and(|old| Some(old) == new.as_f64())
            }
            (only, other) => only.or(other).is_none_or(is_empty),
        };
        has_room && self.fields.keys().chain(now.keys()).all(is_same)
    }
}
