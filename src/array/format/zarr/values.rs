//! Element types, fill values, shapes and extensions, as Zarr's metadata spells them.

use serde_json::Value;

use crate::array::codec::Dtype;
use crate::array::description::{Shape, bytes_of, check_rank, without_zeros};
use crate::array::json::{brief, real_of, scalar_of};
use crate::compute::{Scalar, ScalarBytes};
use crate::element::Element;
use crate::error::{Error, Result};

fn unsupported(name: &Value) -> Error {
    Error::unavailable(format!("the data type {} is not supported", brief(name)))
}

/// Parses a `data_type` of Zarr v3.
pub(crate) fn element_of_v3(data_type: &Value) -> Result<Element> {
    let name = data_type.get("name").unwrap_or(data_type);
    Element::all().find(|element| *name == element.to_string()).ok_or_else(|| unsupported(name))
}

/// Parses NumPy's code for a type, such as `>f4`. The flag is true for big-endian.
pub(crate) fn element_of_v2(dtype: &Value) -> Result<(Element, bool)> {
    let code = dtype.as_str().unwrap_or_default();
    let has_order =
        |it: &Dtype| code.starts_with(['<', '>']) || (code.starts_with('|') && it.size() == 1);
    let parsed = Dtype::parse(code).filter(has_order).ok_or_else(|| unsupported(dtype))?;
    Ok((parsed.element, parsed.is_big_endian))
}

fn number_of(value: &Value, element: Element) -> Option<ScalarBytes> {
    if let Some(digits) = value.as_str().and_then(|text| text.strip_prefix("0x")) {
        let bits =
            u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2 * element.size())?;
        return Some(ScalarBytes::of(&bits.to_le_bytes()));
    }
    scalar_of(value)?.fit(element).or_else(|| {
        let real = real_of(value).filter(|_| element.is_float())?;
        let nearest = if real.abs() < 1.0 { 0.0 } else { f64::INFINITY };
        Scalar::Real(nearest.copysign(real)).fit(element)
    })
}

/// Parses a `fill_value`. Null stands for zero.
pub(crate) fn fill_of(value: &Value, element: Element) -> Result<ScalarBytes> {
    let part = |value| {
        number_of(value, element.part()).map(|bytes| bytes.0[..element.part().size()].to_vec())
    };
    let fill = match value.as_array().map(Vec::as_slice) {
        _ if value.is_null() => Some(ScalarBytes::default()),
        Some([real, imaginary]) if element.is_complex() => part(real)
            .zip(part(imaginary))
            .map(|parts| ScalarBytes::of(&[parts.0, parts.1].concat())),
        _ => part(value).as_deref().map(ScalarBytes::of),
    };
    fill.ok_or_else(|| Error::damaged(format!("the fill value {} is no {element}", brief(value))))
}

/// Parses a list of whole numbers. `what` names the list in errors.
pub(crate) fn shape_of(value: &Value, what: &str) -> Result<Shape> {
    let wrong =
        || Error::damaged(format!("its {what}, {}, is not a list of whole numbers", brief(value)));
    let numbers = value.as_array().ok_or_else(wrong)?;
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
