//! Calling libhdf5, which makes new files, groups and datasets.

mod attributes;
mod call;
mod driver;
mod instance;
mod library;
mod objects;
mod types;

pub(crate) use self::attributes::{AttributeRules, check_attributes};
pub(crate) use self::instance::Hdf5Guard;
pub(crate) use self::library::{DEFAULT, Hdf5Lib, Hid, Id, c_text};
