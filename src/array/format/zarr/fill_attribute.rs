//! The attribute _FillValue. xarray stores a real one as the Base64 of a double, and opens no other form.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::array::data_type::TypeKind;
use crate::array::json::{Attributes, brief, from_real, integer_of, real_of};
use crate::compute::Scalar;
use crate::element::Element;
use crate::error::{Error, Result};

const NAME: &str = "_FillValue";

fn from_base64(value: &Value) -> Option<f64> {
    BASE64_STANDARD.decode(value.as_str()?).ok()?.try_into().ok().map(f64::from_le_bytes)
}

/// Returns the attributes as the application sees them, with `_FillValue` as a number.
pub(crate) fn decoded(attributes: Attributes) -> Result<Attributes> {
    let number = |value: &Value| from_base64(value).map(from_real);
    let decoded = attributes.get(NAME)?.and_then(|value| match value.as_array() {
        Some(parts) => parts.iter().map(number).collect(),
        None => number(&value),
    });
    if decoded.is_some() { attributes.with(NAME, decoded) } else { Ok(attributes) }
}

/// Returns the attributes as they are stored for an array of this type.
pub(crate) fn encoded(attributes: &Attributes, kind: TypeKind) -> Result<Attributes> {
    let element = match kind {
        TypeKind::Number(element) => element,
        TypeKind::Float8(_) => Element::Float32,
        TypeKind::Opaque => return Ok(attributes.clone()),
    };
    let Some(given) = attributes.get(NAME)?.filter(|given| !given.is_null()) else {
        return attributes.with(NAME, None);
    };
    let real = |value: &Value| real_of(value).or_else(|| from_base64(value));
    let base64 =
        |value: &Value| Some(Value::from(BASE64_STANDARD.encode(real(value)?.to_le_bytes())));
    let stored = match given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice) {
        [real, imaginary] if element.is_complex() => {
            [real, imaginary].into_iter().map(base64).collect()
        }
        [real] if element.is_complex() => [real, &0.into()].into_iter().map(base64).collect(),
        [only] if element.is_float() => base64(only),
        [only] if integer_of(only).is_some() => Some(only.clone()),
        [only] => real(only)
            .filter(|&number| Scalar::Real(number).fit(element).is_some())
            .map(Value::from),
        _ => None,
    };
    let wrong = || {
        Error::invalid(format!("the attribute {NAME} is {}, which is no {element}", brief(&given)))
    };
    attributes.with(NAME, Some(stored.ok_or_else(wrong)?))
}
