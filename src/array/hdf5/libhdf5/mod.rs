//! Calling libhdf5, which makes new files, groups and datasets.

mod attributes;
mod driver;
mod instance;
mod library;
mod objects;
mod types;

pub use self::attributes::{Dialect, check_attributes};
pub use self::library::{Api, DEFAULT, Hid, Id, Table, c_text};
