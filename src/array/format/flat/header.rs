//! What a parser finds in a header.

use crate::array::data_type::DataType;
use crate::array::description::{Fill, Shape, fill_from};
use crate::array::json::Attributes;
use crate::error::Result;

/// Describes one array. It is called only when that array is opened, so an open costs little for
/// each of the others, and cannot fail because of them.
pub(crate) type Describe = Box<dyn Fn() -> Result<StoredArray> + Send + Sync>;

/// A file's attributes, and its arrays with their names.
#[derive(Default)]
pub(crate) struct Contents {
    pub attributes: Attributes,
    pub arrays: Vec<(String, Describe)>,
}

/// One array, as a header describes it.
#[derive(Clone)]
pub(crate) struct StoredArray {
    pub element: DataType,
    pub is_big_endian: bool,
    pub shape: Shape,
    /// Where the first element is in the file.
    pub offset: u64,
    pub order: ElementOrder,
    pub fill: Fill,
    pub dimension_names: Vec<String>,
    pub attributes: Attributes,
}

/// How an array's elements follow each other in its file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ElementOrder {
    C,
    Fortran,
    /// Each index of the first dimension is in C order, and starts this many bytes after the last.
    Records(u64),
}

impl StoredArray {
    /// Returns whether `now` has the same elements at the same places. It may have more records.
    pub fn is_like(&self, now: &Self) -> bool {
        let grows = usize::from(matches!(self.order, ElementOrder::Records(_)));
        (&self.element, self.is_big_endian, self.offset, self.order)
            == (&now.element, now.is_big_endian, now.offset, now.order)
            && self.shape[grows..] == now.shape[grows..]
            && self.shape <= now.shape
    }

    /// Describes an array in C order that has no fill value, names or attributes.
    pub fn plain((element, is_big_endian): (DataType, bool), shape: Shape, offset: u64) -> Self {
        let (fill, attributes) = (fill_from(&[], &element), Attributes::default());
        let (order, dimension_names) = (ElementOrder::C, vec![String::new(); shape.len()]);
        Self { element, is_big_endian, shape, offset, order, fill, dimension_names, attributes }
    }
}
