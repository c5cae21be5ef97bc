//! A codec's options, as each format stores them. An unknown option is never replaced by a guess.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::Value;

use super::chain::{BlockCodec, Codec};
use super::dtype::{Dtype, Types};
use super::recipe::DeviceStep;
use crate::array::description::{Description, Format};
use crate::array::json::brief;
use crate::error::{Error, Result};

/// One entry of an HDF5 dataset's filter pipeline.
pub(crate) struct FilterOptions<'a> {
    pub id: u16,
    pub flags: u16,
    pub name: &'a Option<String>,
    /// HDF5's "client data values".
    pub values: &'a [u32],
}

impl FilterOptions<'_> {
    /// Returns the value at `index`, or `default` if the filter has fewer values.
    pub fn value(&self, index: usize, default: u32) -> u32 {
        self.values.get(index).copied().unwrap_or(default)
    }

    /// Returns the error for values that do not suit the filter.
    pub fn damaged(&self) -> Error {
        Error::damaged(format!("the options of its filter {} are damaged", self.id))
    }
}

/// The JSON options of one Zarr codec. Each getter marks a valid option as understood.
pub(crate) struct ZarrOptions<'a> {
    pub codec: &'a str,
    pub element_size: usize,
    pub is_v2: bool,
    /// The type of the numbers that the codec is given to encode.
    pub input: Dtype,

    /// All the options. A codec that reads one from here must pass its name to [`Self::allow`].
    pub values: &'a Value,
    /// The names of the options that have not been understood so far.
    left: RefCell<BTreeSet<&'a str>>,
}

impl<'a> ZarrOptions<'a> {
    /// Wraps the options of a codec of `array`. Fails unless `values` is an object or null.
    pub fn new(
        codec: &'a str,
        values: &'a Value,
        array: &Description,
        input: Dtype,
    ) -> Result<Self> {
        if !(values.is_object() || values.is_null()) {
            let message = format!("the options of the codec {codec} are {}", brief(values));
            return Err(Error::damaged(message));
        }
        // Version 2 has the codec's name among its options.
        let all = values.as_object().into_iter().flatten();
        let given = all.filter(|(name, value)| *name != "id" && !value.is_null());
        let left = RefCell::new(given.map(|(name, _)| &**name).collect());
        let (element_size, is_v2) = (array.element.size(), array.format == Format::Zarr2);
        Ok(Self { codec, element_size, is_v2, input, values, left })
    }

    /// Fails if there is an option with another name. The caller checks the values.
    pub fn allow_only(&self, names: &[&str]) -> Result<()> {
        self.allow(names);
        self.finish()
    }

    /// Marks options as understood, whatever their values.
    pub fn allow(&self, names: &[&str]) {
        self.left.borrow_mut().retain(|name| !names.contains(name));
    }

    /// Returns the error for an option that is required, and is absent or not valid.
    pub fn lacks(&self, name: &str) -> Error {
        let absent =
            || Error::damaged(format!("the codec {} lacks the option {name:?}", self.codec));
        if self.values[name].is_null() { absent() } else { self.unsupported(name) }
    }

    fn unsupported(&self, name: &str) -> Error {
        let (codec, value) = (self.codec, brief(&self.values[name]));
        Error::unavailable(format!(
            "the option {name:?} of the codec {codec} is not supported as {value}"
        ))
    }

    /// Returns an option that names a type of real numbers or integers, or `default` if it is absent.
    fn dtype(&self, name: &str, default: Dtype) -> Result<Dtype> {
        let given = &self.values[name];
        let dtype =
            if given.is_null() { Some(default) } else { given.as_str().and_then(Dtype::parse) };
        // In version 3, the codec `bytes` alone decides the byte order.
        let suits = |it: &Dtype| !it.element.is_complex() && (self.is_v2 || !it.is_big_endian);
        self.understand(name, dtype.filter(suits)).ok_or_else(|| self.unsupported(name))
    }

    /// Returns the types of a codec of numbers, from the options of these two names.
    pub fn types(&self, decoded: &str, encoded: &str) -> Result<Types> {
        let from = self.dtype(decoded, self.input)?;
        // In version 2 a codec may view the bytes as another type, and in version 3 it cannot.
        if !self.is_v2 && from != self.input {
            return Err(self.unsupported(decoded));
        }
        Ok(Types { from, to: self.dtype(encoded, from)? })
    }

    /// Returns an option that is any number, and is required.
    pub fn real(&self, name: &str) -> Result<f64> {
        self.understand(name, self.values[name].as_f64()).ok_or_else(|| self.lacks(name))
    }

    fn understand<T>(&self, name: &str, value: Option<T>) -> Option<T> {
        value.inspect(|_| _ = self.left.borrow_mut().remove(name))
    }

    /// Returns an option that is a string and no number, without marking it as understood.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.values[name].as_str().filter(|text| text.parse::<i32>().is_err())
    }

    /// Returns an option that is a number within `range`. netCDF-C writes numbers as strings.
    pub fn number(&self, name: &str, range: RangeInclusive<i32>) -> Option<i32> {
        let value = &self.values[name];
        let number = value.as_i64().and_then(|number| number.try_into().ok());
        let number = number.or_else(|| value.as_str()?.parse().ok());
        self.understand(name, number.filter(|number| range.contains(number)))
    }

    /// Returns the position of an option's value among `choices`.
    pub fn choice<T: Clone + Into<Value>>(&self, name: &str, choices: &[T]) -> Option<usize> {
        let is_given = |choice: &T| self.values[name] == choice.clone().into();
        self.understand(name, choices.iter().position(is_given))
    }

    /// Fails if any option has not been understood.
    pub fn finish(&self) -> Result<()> {
        self.left.borrow().first().map_or(Ok(()), |name| Err(self.unsupported(name)))
    }

    /// Returns a compressor, which refuses to encode if any option has not been understood.
    pub fn finish_compressor(&self, codec: impl Codec + 'static) -> Arc<dyn Codec> {
        match self.finish() {
            Ok(()) => Arc::new(codec),
            Err(refusal) => Arc::new(DecodeOnly(codec, refusal)),
        }
    }
}

/// A compressor with an option that is not understood. Decoding needs no options.
struct DecodeOnly<C>(C, Error);

impl<C: Codec> Codec for DecodeOnly<C> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        self.0.decode(from, into)
    }

    fn as_blocks(&self) -> Option<&dyn BlockCodec> {
        self.0.as_blocks()
    }

    fn device_step(&self) -> Option<DeviceStep> {
        self.0.device_step()
    }

    fn encode(&self, _: &[u8], _: &mut [u8]) -> Result<usize> {
        Err(self.1.clone())
    }
}
