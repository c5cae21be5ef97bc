//! Data types and fill values, as Zarr's specifications, its extensions and zarr-python spell them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::values::extension_of;
use crate::array::data_type::{DataType, Field, TypeKind, unknown_type, variable_length};
use crate::array::description::{Fill, fill_from};
use crate::array::json::{self, brief, real_of, scalar_of};
use crate::compute::{Scalar, ScalarBytes};
use crate::element::Element;
use crate::error::{Error, Result};

/// The letters of NumPy's codes, and the extensions that stand for them.
const TIMES: [(char, &str); 2] = [('M', "numpy.datetime64"), ('m', "numpy.timedelta64")];
const STRINGS: [(char, &str); 3] =
    [('U', "fixed_length_utf32"), ('S', "null_terminated_bytes"), ('V', "raw_bytes")];

/// Parses a `data_type` of Zarr v3. The flag is the byte order of a compound's fields.
pub(crate) fn from_v3(data_type: &Value, is_big_endian: bool) -> Result<DataType> {
    let ((name, options), unknown) = (extension_of(data_type)?, || unknown_type(data_type));
    let letter_in = |list: &[(char, &str)]| list.iter().find(|it| it.1 == name).map(|it| it.0);
    let code = if let Some(letter) = letter_in(&TIMES) {
        match (options["unit"].as_str().ok_or_else(unknown)?, &options["scale_factor"]) {
            ("generic", _) => format!("{letter}8"),
            (unit, scale) if *scale == 1 => format!("{letter}8[{}]", unit.replace('μ', "u")),
            (unit, scale) => format!("{letter}8[{scale}{}]", unit.replace('μ', "u")),
        }
    } else if let Some(letter) = letter_in(&STRINGS) {
        let size = options["length_bytes"].as_u64().ok_or_else(unknown)?;
        format!("{letter}{}", if letter == 'U' { size / 4 } else { size })
    } else if let Some(Ok(bits)) = name.strip_prefix('r').map(str::parse::<u64>) {
        format!("V{}", bits.is_multiple_of(8).then_some(bits / 8).ok_or_else(unknown)?)
    } else {
        return match name {
            "struct" | "structured" => compound_of(options, is_big_endian),
            "string" | "bytes" | "variable_length_bytes" => {
                Err(variable_length(brief(&name.into())))
            }
            _ => DataType::from_name(name).ok_or_else(unknown),
        };
    };
    DataType::from_code(&code).map(|(parsed, _)| parsed)
}

fn compound_of(options: &Value, is_big_endian: bool) -> Result<DataType> {
    let (mut fields, mut size) = (Vec::new(), 0);
    for field in options["fields"].as_array().ok_or_else(|| unknown_type(options))? {
        // A field is an object in `struct`, and a pair in `structured`.
        let name =
            field.get("name").unwrap_or(&field[0]).as_str().ok_or_else(|| unknown_type(options))?;
        let data_type = from_v3(field.get("data_type").unwrap_or(&field[1]), is_big_endian)?;
        let offset = size;
        size += data_type.size() as u64;
        fields.push(Field { name: name.into(), offset, data_type, is_big_endian });
    }
    DataType::compound(&fields, size)
}

/// Returns the `data_type` of a new array. Fails for a compound, on which readers do not agree.
pub(crate) fn to_v3(element: &DataType) -> Result<Value> {
    let name = element.to_string();
    if DataType::from_name(&name).is_some() {
        return Ok(name.into());
    }
    let name_in = |list: &[(char, &'static str)]| {
        list.iter()
            .find(|it| name.strip_prefix(['<', '|']).is_some_and(|code| code.starts_with(it.0)))
            .map(|it| it.1)
    };
    if let Some(extension) = name_in(&TIMES) {
        let unit = name.split(['[', ']']).nth(1).unwrap_or("generic");
        let (scale, unit) = unit.split_at(unit.find(|it: char| !it.is_ascii_digit()).unwrap_or(0));
        let options = json!({"unit": unit, "scale_factor": scale.parse().unwrap_or(1)});
        return Ok(json!({"name": extension, "configuration": options}));
    }
    let refusal = || {
        Error::invalid(format!("a new Zarr array cannot have {element}"))
            .with_remedy("use a .npy file")
    };
    Ok(
        json!({"name": name_in(&STRINGS).ok_or_else(refusal)?, "configuration": {"length_bytes": element.size()}}),
    )
}

/// Returns the `fill_value` of a new array.
pub(crate) fn fill_to_v3(fill: &[u8], element: &DataType) -> Value {
    match element.kind {
        TypeKind::Number(number) => json::from_element(number, ScalarBytes::of(fill)),
        TypeKind::Float8(float) => json::from_real(float.value_of(fill[0])),
        TypeKind::Opaque if element.unit() == 4 => {
            let letters =
                fill.as_chunks().0.iter().filter_map(|&it| char::from_u32(u32::from_le_bytes(it)));
            String::from_iter(letters).trim_end_matches('\0').into()
        }
        TypeKind::Opaque => BASE64_STANDARD.encode(fill).into(),
    }
}

/// Reads a number, also from text, as some writers store it.
fn scalar_in(value: &Value) -> Option<Scalar> {
    let from_text =
        |text: &str| text.parse().map(Scalar::Integer).or(text.parse().map(Scalar::Real)).ok();
    scalar_of(value).or_else(|| from_text(value.as_str()?.trim()))
}

/// Reads the bits of a float in hexadecimal, and how many bytes they are.
fn bits_in(value: &Value) -> Option<(ScalarBytes, usize)> {
    let digits = value.as_str()?.strip_prefix("0x").filter(|it| it.len() % 2 == 0)?;
    Some((ScalarBytes::of(&u64::from_str_radix(digits, 16).ok()?.to_le_bytes()), digits.len() / 2))
}

fn number_of(value: &Value, element: Element) -> Option<Vec<u8>> {
    let bytes = match bits_in(value) {
        Some((bits, size)) if size == element.size() => bits,
        // zarr-python takes the bits of a float of another size for that float.
        Some((bits, size)) => {
            let floats = [Element::Float16, Element::Float32, Element::Float64];
            Scalar::read(floats.into_iter().find(|it| it.size() == size)?, bits).fit(element)?
        }
        None if element == Element::Bool && value == "true" => ScalarBytes::of(&[1]),
        None if element == Element::Bool => {
            ScalarBytes::of(&[(real_of(value).or(value.as_bool().map(f64::from))? != 0.0).into()])
        }
        None => scalar_in(value)?.fit(element).or_else(|| {
            let real = real_of(value).filter(|_| element.is_float())?;
            let nearest = if real.abs() < 1.0 { 0.0 } else { f64::INFINITY };
            Scalar::Real(nearest.copysign(real)).fit(element)
        })?,
    };
    Some(bytes.0[..element.size()].to_vec())
}

/// Returns the first bytes of a fill value, whose others are zero.
fn bytes_in(value: &Value, element: &DataType) -> Option<Vec<u8>> {
    let is_time = element.plain_number().is_none();
    match (element.kind, value) {
        (TypeKind::Number(_), _) if is_time && (value.is_null() || value == "NaT") => {
            Some(i64::MIN.to_le_bytes().into())
        }
        (_, Value::Null) => Some(Vec::new()),
        (TypeKind::Number(number), Value::Array(parts))
            if number.is_complex() && parts.len() == 2 =>
        {
            Some(
                [number_of(&parts[0], number.part())?, number_of(&parts[1], number.part())?]
                    .concat(),
            )
        }
        (TypeKind::Number(number), _) => number_of(value, number.part()),
        (TypeKind::Float8(float), _) => match bits_in(value) {
            Some((bits, size)) => (size == 1).then(|| vec![bits.0[0]]),
            None => Some(vec![float.bits_of(real_of(value)?)?]),
        },
        (_, Value::String(text)) if element.unit() == 4 => {
            Some(text.chars().flat_map(|it| u32::from(it).to_le_bytes()).collect())
        }
        (_, Value::String(text)) => BASE64_STANDARD.decode(text).ok(),
        (_, Value::Array(bytes)) => bytes.iter().map(|it| it.as_u64()?.try_into().ok()).collect(),
        (_, Value::Object(_)) => {
            let mut bytes = Vec::new();
            for Field { name, data_type, is_big_endian, .. } in
                Field::all_in(&element.description(false)).ok()?
            {
                let start = bytes.len();
                bytes.extend(&*fill_of(value.get(name)?, &data_type).ok()?);
                is_big_endian.then(|| data_type.swap(&mut bytes[start..]));
            }
            Some(bytes)
        }
        // zarr-python 2 wrote 0 for any type.
        _ => (*value == 0).then(Vec::new),
    }
}

/// Parses a `fill_value`. Null stands for zero, and in a time for NaT.
pub(crate) fn fill_of(value: &Value, element: &DataType) -> Result<Fill> {
    let wrong = || Error::damaged(format!("the fill value {} is no {element}", brief(value)));
    Ok(fill_from(&bytes_in(value, element).ok_or_else(wrong)?, element))
}
