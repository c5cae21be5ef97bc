//! The CF conventions' attributes for packed and missing values.

use serde_json::Value;

use super::data_type::TypeKind;
use super::description::Description;
use super::json::{Attributes, Fields, brief, scalar_of};
use crate::compute::{Scalar, ScalarBytes};
use crate::element::Element::{self, *};
use crate::error::{Error, Kind, Result};
use crate::staging::Conversion;

const NAMES: [&str; 5] = ["_Unsigned", "_FillValue", "missing_value", "scale_factor", "add_offset"];

/// Fails if the attributes for unpacking differ from those that the array was opened with.
pub(crate) fn check_same_packing(opened: &Attributes, now: &Attributes) -> Result<()> {
    let changed = || {
        Error::new(Kind::Io, "the attributes for unpacking have changed since it was opened")
            .with_remedy("open it again")
    };
    (opened.pick(&NAMES)? == now.pick(&NAMES)?).then_some(()).ok_or_else(changed)
}

fn numbers_of(attributes: &Fields, name: &str) -> Result<Vec<Scalar>> {
    let values = match attributes.get(name) {
        None | Some(Value::Null) => &[],
        Some(Value::Array(values)) => &values[..],
        Some(value) => std::slice::from_ref(value),
    };
    let wrong = |value| {
        Error::damaged(format!("the attribute {name} has {}, which is no number", brief(value)))
    };
    values.iter().map(|value| scalar_of(value).ok_or_else(|| wrong(value))).collect()
}

/// Reads an attribute that lists missing values. Readers disagree on what a string means here, so a
/// string is refused if an element could equal the number in it, and ignored otherwise.
fn missing_values(attributes: &Fields, name: &str, element: Element) -> Result<Vec<Scalar>> {
    let is_harmless = |text: &str| {
        let is_suffix = |letter: char| "fdsbl".contains(letter.to_ascii_lowercase());
        let fits = |number: f64| !number.is_nan() && Scalar::Real(number).fit(element).is_some();
        !text.trim().trim_end_matches(is_suffix).parse().is_ok_and(fits)
    };
    match attributes.get(name).filter(|value| scalar_of(value).is_none()).and_then(Value::as_str) {
        Some(text) if is_harmless(text) => Ok(Vec::new()),
        _ => numbers_of(attributes, name),
    }
}

fn one_number(attributes: &Fields, name: &str) -> Result<Option<f64>> {
    match numbers_of(attributes, name)?[..] {
        [] => Ok(None),
        [Scalar::Integer(number)] => Ok(Some(number as f64)),
        [Scalar::Real(number)] => Ok(Some(number)),
        _ => Err(Error::damaged(format!("the attribute {name} has several numbers"))),
    }
}

/// Applies `_Unsigned`, with which NetCDF's classic model marks signed types as unsigned.
fn meant_type(stored: Element, attributes: &Fields) -> Element {
    let pairs = [(Int8, UInt8), (Int16, UInt16), (Int32, UInt32), (Int64, UInt64)];
    let mark = attributes.get("_Unsigned").unwrap_or(&Value::Null);
    let says_unsigned =
        *mark == true || mark.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("true"));
    match pairs.into_iter().find(|&(signed, unsigned)| [signed, unsigned].contains(&stored)) {
        Some((_, unsigned)) if says_unsigned => unsigned,
        // Only xarray turns an unsigned type into a signed one, and only for this string.
        Some((signed, _)) if mark == "false" => signed,
        _ => stored,
    }
}

/// Returns the bits of a missing value, or None if no element can equal it.
fn mask_of(value: Scalar, stored: Element, meant: Element) -> Option<u64> {
    match Scalar::read(meant, value.fit(stored).or(value.fit(meant))?) {
        Scalar::Integer(number) => Some(number as u64),
        Scalar::Real(number) if !number.is_nan() => Some(number.to_bits()),
        _ => None,
    }
}

/// Returns `cast` with the scale, the offset and the missing values of the array's attributes.
pub(crate) fn unpacking(cast: Conversion, array: &Description) -> Result<Conversion> {
    let attributes = &array.attributes.pick(&NAMES)?;
    // Every 8-bit float is also a float32, and so is compared with the missing values as one.
    let (stored, fill) = match array.element.kind {
        TypeKind::Float8(float) => (Float32, Scalar::Real(float.value_of(array.fill[0]))),
        TypeKind::Number(stored) => (stored, Scalar::read(stored, ScalarBytes::of(&array.fill))),
        TypeKind::Opaque => unreachable!("opaque elements have no conversion to floats"),
    };
    let from = meant_type(stored, attributes);
    let mut missing = missing_values(attributes, "_FillValue", from)?;
    if missing.is_empty() && array.fill_is_mask {
        missing.push(fill);
    }
    missing.extend(missing_values(attributes, "missing_value", from)?);
    let mut masks: Vec<_> =
        missing.into_iter().filter_map(|it| mask_of(it, stored, from)).collect();
    masks.sort_unstable();
    masks.dedup();
    if masks.len() > cast.masks.len() {
        let message = "_FillValue and missing_value name more than the limit of 8 values";
        return Err(Error::unavailable(message));
    }
    let (scale, offset) =
        (one_number(attributes, "scale_factor")?, one_number(attributes, "add_offset")?);
    let mut conversion = Conversion {
        from: if from == stored { cast.from } else { from as u8 },
        unpacks: scale.or(offset).is_some() || !masks.is_empty(),
        scale: scale.unwrap_or(cast.scale),
        offset: offset.unwrap_or(cast.offset),
        mask_count: masks.len() as u8,
        ..cast
    };
    conversion.masks[..masks.len()].copy_from_slice(&masks);
    // NumPy computes in single precision if all operands fit in it.
    let is_single = |number: f64| f64::from(number as f32) == number;
    conversion.in_single = conversion.unpacks
        && cast.to == Float32 as u8
        && (from.size() <= 2 || from == Float32)
        && is_single(conversion.scale)
        && is_single(conversion.offset);
    Ok(conversion)
}
