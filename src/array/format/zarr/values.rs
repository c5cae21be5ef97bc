//! Shapes and extensions, as Zarr's metadata spells them.

use serde_json::Value;

use crate::array::description::{Shape, bytes_of, check_rank, without_zeros};
use crate::array::json::brief;
use crate::error::{Error, Result};

/// Parses a list of whole numbers, or a single one. `what` names the list in errors.
pub(crate) fn shape_of(value: &Value, what: &str) -> Result<Shape> {
    let wrong =
        || Error::damaged(format!("its {what}, {}, is not a list of whole numbers", brief(value)));
    let numbers = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    check_rank(numbers.len())?;
    numbers.iter().map(|number| number.as_u64().ok_or_else(wrong)).collect()
}

/// Parses a chunk shape for `shape`. zarr-python gives an empty dimension chunks of 0.
pub(crate) fn chunk_shape_of(value: &Value, shape: &[u64], element_size: usize) -> Result<Shape> {
    let chunk = shape_of(value, "chunk shape")?;
    let is_empty = |(&size, &length): (&u64, &u64)| size == 0 && length > 0;
    if chunk.len() != shape.len() || chunk.iter().zip(shape).any(is_empty) {
        let message = format!("the chunk shape {} does not suit its shape", brief(value));
        return Err(Error::damaged(message));
    }
    bytes_of(&chunk, element_size).map(|_| without_zeros(&chunk))
}

/// Returns the name and the configuration of an extension, such as a codec.
pub(crate) fn extension_of(value: &Value) -> Result<(&str, &Value)> {
    let nameless = || Error::damaged(format!("{} has no name", brief(value)));
    Ok((value.as_str().or(value["name"].as_str()).ok_or_else(nameless)?, &value["configuration"]))
}
