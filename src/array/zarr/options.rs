//! A codec's options. One that is not understood is never replaced by a guess.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::array::json::brief;
use crate::error::{Error, Result};

/// The options of one codec, and which of them have not been understood so far.
pub struct Options<'a> {
    codec: &'a str,
    values: &'a Value,
    left: RefCell<BTreeSet<&'a str>>,
}

impl<'a> Options<'a> {
    pub fn new(codec: &'a str, values: &'a Value) -> Result<Self> {
        if !(values.is_object() || values.is_null()) {
            return Err(Error::damaged(format!(
                "the options of the codec {codec} are {}",
                brief(values)
            )));
        }
        // Version 2 has the codec's name among them.
        let given = values
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, value)| *name != "id" && !value.is_null());
        Ok(Self { codec, values, left: RefCell::new(given.map(|(name, _)| &**name).collect()) })
    }

    /// For a codec that checks the values itself.
    pub fn allow_only(codec: &'a str, values: &'a Value, names: &[&str]) -> Result<()> {
        let options = Self::new(codec, values)?;
        options.left.borrow_mut().retain(|name| !names.contains(name));
        options.finish()
    }

    fn understand<T>(&self, name: &str, value: Option<T>) -> Option<T> {
        value.inspect(|_| _ = self.left.borrow_mut().remove(name))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.values[name].as_str().filter(|text| text.parse::<i32>().is_err())
    }

    /// netCDF-C writes numbers as text.
    pub fn number(&self, name: &str, range: RangeInclusive<i32>) -> Option<i32> {
        let value = &self.values[name];
        let number = value
            .as_i64()
            .and_then(|number| number.try_into().ok())
            .or_else(|| value.as_str()?.parse().ok());
        self.understand(name, number.filter(|number| range.contains(number)))
    }

    /// The position of its value among `choices`.
    pub fn choice<T: Clone + Into<Value>>(&self, name: &str, choices: &[T]) -> Option<usize> {
        self.understand(
            name,
            choices.iter().position(|choice| self.values[name] == choice.clone().into()),
        )
    }

    /// Fails if any option has not been understood.
    pub fn finish(&self) -> Result<()> {
        self.left.borrow().first().map_or(Ok(()), |name| {
            Err(Error::unavailable(format!(
                "the option {name:?} of the codec {} is not supported as {}",
                self.codec,
                brief(&self.values[name])
            )))
        })
    }
}
