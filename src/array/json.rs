//! JSON as Python writes it: it may have bare NaN and Infinity.
//!
//! Large values stay text, since a `serde_json::Value` can take a hundred times the memory.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Serializer, Value};

use crate::compute::{Scalar, ScalarBytes};
use crate::element::Element;
use crate::error::{Error, Result};

/// The size limit of one array's or group's metadata.
pub(crate) const MAX_BYTES: usize = 64 << 20;
/// The most bytes of one object that are parsed into `Value`s.
const MAX_TREE_BYTES: usize = 1 << 20;

/// The numbers that JSON lacks, and their quoted forms. The needless escape tells a quoted number
/// from a string that the file really has.
const BARE_WORDS: [(&str, &str); 3] = [
    ("NaN", r#""\u004eaN""#),
    ("Infinity", r#""\u0049nfinity""#),
    ("-Infinity", r#""-\u0049nfinity""#),
];

/// The parsed fields of an object.
pub(crate) type Fields = Map<String, Value>;

/// Returns the error for metadata over [`MAX_BYTES`].
pub(crate) fn too_long() -> Error {
    Error::invalid(format!("the metadata has more than the limit of {} MiB", MAX_BYTES >> 20))
}

fn no_object(error: impl fmt::Display) -> Error {
    Error::damaged(format!("it is not a JSON object: {error}"))
}

/// Returns strict JSON, in which NaN and the infinities are strings, as Zarr spells them.
pub(crate) fn quote_bare_words(text: &[u8]) -> Result<String> {
    if text.len() > MAX_BYTES {
        return Err(too_long());
    }
    let text = str::from_utf8(text).map_err(no_object)?.trim_start_matches('\u{feff}');
    let (mut quoted, mut copied, mut at, mut is_in_text) =
        (String::with_capacity(text.len()), 0, 0, false);
    while let Some(&byte) = text.as_bytes().get(at) {
        match byte {
            b'\\' => at += 1,
            b'"' => is_in_text = !is_in_text,
            b'N' | b'I' | b'-' if !is_in_text => {
                let found = BARE_WORDS.into_iter().find(|(word, _)| text[at..].starts_with(word));
                if let Some((word, form)) = found {
                    quoted.extend([&text[copied..at], form]);
                    (copied, at) = (at + word.len(), at + word.len() - 1);
                }
            }
            _ => {}
        }
        at += 1;
    }
    Ok(quoted + &text[copied..])
}

/// Replaces each escape of half a surrogate pair, which Python writes for a file name that is not UTF-8.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit_at =
        |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::from(json), 0);
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        match (unit_at(at), unit_at(at + 6)) {
            _ if at < next => {}
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => next = at + 12,
            (Some(0xd800..0xe000), _) => mended.to_mut().replace_range(at + 2..at + 6, "fffd"),
            _ => next = at + 2,
        }
    }
    mended
}

/// Undoes [`quote_bare_words`], for text that is written back.
pub(crate) fn restore_bare_words(text: String) -> String {
    BARE_WORDS.into_iter().fold(text, |text, (word, form)| text.replace(form, word))
}

/// Calls `visit` with the name and the unparsed text of each field of an object.
pub(crate) fn each_field<'a>(
    object: &'a str,
    mut visit: impl FnMut(String, &'a str) -> Result<()>,
) -> Result<()> {
    struct Each<'a, 'b>(&'b mut dyn FnMut(String, &'a str) -> Result<()>);
    impl<'a> Visitor<'a> for Each<'a, '_> {
        type Value = Result<()>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a map")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut fields: M) -> Result<Self::Value, M::Error> {
            let mut result = Ok(());
            while let Some((name, value)) = fields.next_entry::<String, &RawValue>()? {
                result = result.and_then(|()| self.0(name, value.get()));
            }
            Ok(result)
        }
    }
    let mut parser = Deserializer::from_str(object);
    let visited = parser.deserialize_map(Each(&mut visit)).map_err(no_object)?;
    parser.end().map_err(no_object).and(visited)
}

/// Returns the unparsed text of one field of an object, or None if it is missing or null.
pub(crate) fn field_text<'a>(object: &'a str, name: &str) -> Result<Option<&'a str>> {
    let mut found = None;
    each_field(object, |field, text| {
        found = if field == name { Some(text) } else { found };
        Ok(())
    })?;
    Ok(found.filter(|&text| text != "null"))
}

/// Parses the fields of an object whose names are wanted.
pub(crate) fn parse_fields(object: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Fields> {
    let (mut fields, mut room) = (Fields::new(), MAX_TREE_BYTES);
    each_field(object, |name, text| {
        if is_wanted(&name) {
            let too_long =
                || Error::invalid(format!("its field {name:?} is past the limit of 1 MiB"));
            room = room.checked_sub(name.len() + text.len()).ok_or_else(too_long)?;
            fields.insert(name, serde_json::from_str(text).map_err(no_object)?);
        }
        Ok(())
    })?;
    Ok(fields)
}

/// A builder for the text of an object.
#[derive(Default)]
pub struct ObjectText(String);

impl ObjectText {
    /// Adds a field whose `value` is JSON. Fails if the object grows past [`MAX_BYTES`].
    pub fn push(&mut self, name: &str, value: &str) -> Result<()> {
        let separator = if self.0.is_empty() { "" } else { "," };
        self.0.extend([separator, &Value::from(name).to_string(), ":", value]);
        if self.0.len() > MAX_BYTES { Err(too_long()) } else { Ok(()) }
    }

    /// Returns the object's text.
    pub fn finish(self) -> String {
        format!("{{{}}}", self.0)
    }
}

/// Returns the object with one field changed or appended. None removes the field.
pub(crate) fn with_field(object: &str, name: &str, mut value: Option<&str>) -> Result<String> {
    let mut changed = ObjectText::default();
    each_field(object, |field, old| {
        if field == name { value.take() } else { Some(old) }
            .map_or(Ok(()), |text| changed.push(&field, text))
    })?;
    value.map_or(Ok(()), |text| changed.push(name, text)).map(|()| changed.finish())
}

/// The attributes of an array or a group, as the compact text of an object.
#[derive(Clone)]
pub struct Attributes(Arc<str>);

impl Default for Attributes {
    fn default() -> Self {
        Self("{}".into())
    }
}

impl Attributes {
    /// Checks and compacts an object in strict JSON.
    pub fn parse(object: &str) -> Result<Self> {
        let object = &*without_lone_surrogates(object);
        each_field(object, |_, _| Ok(()))?;
        let mut compact = Vec::new();
        let mut writer = Serializer::new(&mut compact);
        serde_transcode::transcode(&mut Deserializer::from_str(object), &mut writer)
            .map_err(no_object)?;
        Ok(Self(String::from_utf8_lossy(&compact).into()))
    }

    /// Parses the application's text, which may have bare NaN and Infinity. None is no attributes.
    pub fn from_given(text: Option<&str>) -> Result<Self> {
        let parsed =
            quote_bare_words(text.unwrap_or("{}").as_bytes()).and_then(|text| Self::parse(&text));
        parsed.map_err(|error| Error::invalid(error.to_string()).during("the attributes"))
    }

    /// Returns the attributes as strict JSON.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Parses the attributes that have one of these names.
    pub fn pick(&self, names: &[&str]) -> Result<Fields> {
        parse_fields(&self.0, |name| names.contains(&name))
    }

    /// Returns the text of an object with these attributes set, and without those that are null here.
    pub fn applied_to(&self, object: Option<&str>) -> Result<String> {
        let (mut changes, mut order, mut changed) =
            (HashMap::new(), Vec::new(), ObjectText::default());
        each_field(&self.0, |name, value| {
            order.extend(changes.insert(name.clone(), value).is_none().then_some(name));
            Ok(())
        })?;
        each_field(object.unwrap_or("{}"), |name, old| match changes.remove(&name) {
            Some("null") => Ok(()),
            new => changed.push(&name, new.unwrap_or(old)),
        })?;
        let new = order
            .iter()
            .filter_map(|name| Some((name, *changes.get(name).filter(|&&it| it != "null")?)));
        new.into_iter()
            .try_for_each(|(name, value)| changed.push(name, value))
            .map(|()| changed.finish())
    }

    /// Parses one attribute.
    pub fn get(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.pick(&[name])?.remove(name))
    }

    /// Returns a copy with one attribute set. None removes the attribute.
    pub fn with(&self, name: &str, value: Option<Value>) -> Result<Self> {
        with_field(&self.0, name, value.map(|it| it.to_string()).as_deref())
            .map(|text| Self(text.into()))
    }
}

impl From<ObjectText> for Attributes {
    fn from(text: ObjectText) -> Self {
        Self(text.finish().into())
    }
}

/// Reads a number, or one of Zarr's strings for NaN and the infinities.
pub(crate) fn real_of(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some("NaN") => Some(f64::NAN),
        Some("Infinity") => Some(f64::INFINITY),
        Some("-Infinity") => Some(f64::NEG_INFINITY),
        _ => value.as_f64(),
    }
}

/// Reads an integer, or a boolean as 0 or 1.
pub(crate) fn integer_of(value: &Value) -> Option<i128> {
    value.as_number().and_then(|number| number.as_i128()).or(value.as_bool().map(Into::into))
}

/// Returns a number as an integer if it is one, and else as a real.
pub(crate) fn scalar_of(value: &Value) -> Option<Scalar> {
    integer_of(value).map(Scalar::Integer).or_else(|| real_of(value).map(Scalar::Real))
}

/// Returns one element, in this machine's byte order, as JSON.
pub(crate) fn from_element(element: Element, bytes: ScalarBytes) -> Value {
    match Scalar::read(element, bytes) {
        Scalar::Integer(number) if element == Element::Bool => (number != 0).into(),
        Scalar::Integer(number) => serde_json::Number::from_i128(number).into(),
        Scalar::Real(number) => from_real(number),
        Scalar::Complex(real, imaginary) => [real, imaginary].into_iter().map(from_real).collect(),
    }
}

/// Returns a number as JSON, with Zarr's strings for NaN and the infinities.
pub(crate) fn from_real(value: f64) -> Value {
    match value {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if value.is_nan() => "NaN".into(),
        _ => value.into(),
    }
}

/// Returns a value's first 100 characters, for error messages.
pub(crate) fn brief(value: &Value) -> String {
    value.to_string().chars().take(100).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_get_quotes_and_lose_them_again() {
        let text = r#"{"a \" NaN": [NaN,-Infinity, -1, "NaN"], "b\\": Infinity}"#;
        let quoted = quote_bare_words(text.as_bytes()).unwrap();
        let wanted = r#"{"a \" NaN":["NaN","-Infinity",-1,"NaN"],"b\\":"Infinity"}"#;
        assert_eq!(Attributes::parse(&quoted).unwrap().text(), wanted);
        assert_eq!(restore_bare_words(quoted), text);
    }
}
