//! NetCDF's classic formats CDF-1, CDF-2 and CDF-5, as "NetCDF File Format Specifications" has them.

use std::sync::Arc;

use serde_json::Value;

use super::file::FlatFile;
use super::header::{Contents, Describe, ElementOrder, StoredArray};
use crate::array::data_type::DataType;
use crate::array::dataset::Opened;
use crate::array::description::{Format, Shape, bytes_of, check_rank, fill_from};
use crate::array::format::driver::NodePath;
use crate::array::format::file_start::FileStart;
use crate::array::format::netcdf_fill::default_fill;
use crate::array::json::{Attributes, MAX_BYTES, ObjectText, from_element, scalar_of, too_long};
use crate::compute::ScalarBytes;
use crate::element::Element::{self, *};
use crate::error::{Error, Result};

/// The types in the order of their numbers, from 1. None is text.
#[rustfmt::skip]
const TYPES: [Option<Element>; 11] = [
    Some(Int8), None, Some(Int16), Some(Int32), Some(Float32), Some(Float64),
    Some(UInt8), Some(UInt16), Some(UInt32), Some(Int64), Some(UInt64),
];

const DIMENSIONS: u64 = 10;
const VARIABLES: u64 = 11;
const ATTRIBUTES: u64 = 12;

/// NetCDF's own limit is 256 bytes.
const MAX_NAME: u64 = 4096;

struct Parser<'a> {
    header: &'a mut FileStart,
    /// The sizes in bytes of a count, and of an offset.
    count_size: u64,
    offset_size: u64,
}

struct Variable {
    name: String,
    /// Indices into the file's dimensions.
    dimensions: Vec<usize>,
    attributes: Attributes,
    element: Option<Element>,
    offset: u64,
}

/// Returns whether a file with these first bytes has the format.
pub(crate) fn is_netcdf_classic(start: &[u8]) -> bool {
    matches!(start, [b'C', b'D', b'F', ..b' ', ..])
}

/// Opens a variable, or the group of all.
pub(crate) fn open_netcdf_classic(at: &NodePath, start: FileStart, writes: bool) -> Result<Opened> {
    FlatFile::open(Format::NetCdfClassic, parse, at, start, writes)
}

fn parse(header: &mut FileStart) -> Result<Contents> {
    let (count_size, offset_size) = match header.take(4)?[3] {
        1 => (4, 4),
        2 => (4, 8),
        5 => (8, 8),
        other => return Err(Error::unavailable(format!("version {other} is not supported"))),
    };
    let mut parser = Parser { header, count_size, offset_size };
    let mut records = parser.count()?;
    let dimensions = parser.list(DIMENSIONS, |parser| Ok((parser.name()?, parser.count()?)))?;
    let attributes = parser.attributes()?;
    let variables = parser.list(VARIABLES, |parser| parser.variable(&dimensions))?;

    // A length of 0 marks the unlimited dimension. A record has one index of it from each variable.
    let shape_of =
        |it: &Variable| Shape::from_iter(it.dimensions.iter().map(|&at| dimensions[at].1));
    let in_records: Vec<_> =
        variables.iter().filter(|it| shape_of(it).first() == Some(&0)).collect();
    let mut record_size = 0_u64;
    for variable in &in_records {
        let bytes = bytes_of(&shape_of(variable)[1..], variable.element.map_or(1, Element::size))?;
        // A variable that has the records to itself is not padded.
        record_size = record_size.saturating_add(if in_records.len() > 1 {
            bytes.next_multiple_of(4)
        } else {
            bytes
        });
    }
    // A writer that streams the file does not know the number of records.
    if records == u64::MAX >> (64 - 8 * count_size) {
        let start = in_records.iter().map(|variable| variable.offset).min().unwrap_or(0);
        records = header.file_size.saturating_sub(start).checked_div(record_size).unwrap_or(0);
    }

    let dimensions: Arc<[_]> = dimensions.into();
    let entry = |variable: Variable| {
        let (name, dimensions) = (variable.name.clone(), dimensions.clone());
        (name, Box::new(move || variable.describe(&dimensions, records, record_size)) as Describe)
    };
    Ok(Contents { attributes, arrays: variables.into_iter().map(entry).collect() })
}

impl Variable {
    /// Describes the variable. `known` has the name and the length of each of the file's dimensions.
    fn describe(
        &self,
        known: &[(String, u64)],
        records: u64,
        record_size: u64,
    ) -> Result<StoredArray> {
        let element = match self.element {
            Some(number) => (number.into(), number.size() > 1),
            None => DataType::from_code("|S1")?,
        };
        let (dimension_names, shape) = self.dimensions.iter().map(|&at| known[at].clone()).unzip();
        let mut array = StoredArray::plain(element, shape, self.offset);
        if let Some(length @ 0) = array.shape.first_mut() {
            (*length, array.order) = (records, ElementOrder::Records(record_size));
        }
        let fill = self.element.map(|it| fill_of(&self.attributes, it)).transpose()?;
        let fill = fill_from(&fill.unwrap_or_default().0, &array.element);
        Ok(StoredArray { fill, dimension_names, attributes: self.attributes.clone(), ..array })
    }
}

/// Returns the attribute `_FillValue`, or else NetCDF's default for the type.
fn fill_of(attributes: &Attributes, element: Element) -> Result<ScalarBytes> {
    let given = attributes.get("_FillValue")?.and_then(|value| scalar_of(&value)?.fit(element));
    Ok(given.unwrap_or_else(|| default_fill(element)))
}

impl Parser<'_> {
    fn count(&mut self) -> Result<u64> {
        self.header.big_endian(self.count_size)
    }

    /// Takes bytes that are padded to a multiple of four.
    fn padded(&mut self, size: u64) -> Result<&[u8]> {
        Ok(&self.header.take(size.saturating_add(3) & !3)?[..size as usize])
    }

    fn name(&mut self) -> Result<String> {
        match self.count()? {
            size @ 1..=MAX_NAME => Ok(String::from_utf8_lossy(self.padded(size)?).into()),
            size => Err(Error::damaged(format!("its header has a name of {size} bytes"))),
        }
    }

    fn element(&mut self) -> Result<Option<Element>> {
        let number = self.header.big_endian(4)? as usize;
        let unknown = || Error::damaged(format!("its header has the unknown type {number}"));
        TYPES.get(number.wrapping_sub(1)).copied().ok_or_else(unknown)
    }

    /// Takes a list, which starts with its tag, or with 0 if it is empty.
    fn list<T>(
        &mut self,
        tag: u64,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        match (self.header.big_endian(4)?, self.count()?) {
            (0, 0) => Ok(Vec::new()),
            // The list grows as items are found, so a false count reserves no memory.
            (found, count) if found == tag => (0..count).map(|_| item(self)).collect(),
            (found, _) => {
                Err(Error::damaged(format!("its header has the tag {found} in place of {tag}")))
            }
        }
    }

    fn attributes(&mut self) -> Result<Attributes> {
        let mut object = ObjectText::default();
        self.list(ATTRIBUTES, |parser| {
            let (name, element, count) = (parser.name()?, parser.element()?, parser.count()?);
            let bytes =
                parser.padded(count.saturating_mul(element.map_or(1, Element::size) as u64))?;
            object.push(&name, &json_of(element, bytes)?)
        })?;
        Ok(object.into())
    }

    fn variable(&mut self, known: &[(String, u64)]) -> Result<Variable> {
        let (name, rank) = (self.name()?, self.count()? as usize);
        check_rank(rank)?;
        let dimension = |position| {
            let index = self.count()? as usize;
            let problem = match known.get(index) {
                None => "has a dimension that the file lacks",
                Some((_, 0)) if position > 0 => "has the unlimited dimension behind another",
                _ => return Ok(index),
            };
            Err(Error::damaged(format!("the variable {name:?} {problem}")))
        };
        let dimensions = (0..rank).map(dimension).collect::<Result<_>>()?;
        let (attributes, element) = (self.attributes()?, self.element()?);
        // The variable's size is capped at 4 GiB, so the shape gives it instead.
        self.count()?;
        let offset = self.header.big_endian(self.offset_size)?;
        Ok(Variable { name, dimensions, attributes, element, offset })
    }
}

/// Returns an attribute as NetCDF's readers show it: as text, as one number, or as a list.
fn json_of(element: Option<Element>, bytes: &[u8]) -> Result<String> {
    let Some(element) = element else {
        return Ok(Value::from(String::from_utf8_lossy(bytes).replace('\0', "")).to_string());
    };
    let mut numbers = String::new();
    for stored in bytes.chunks(element.size()) {
        let mut number = ScalarBytes::of(stored);
        number.0[..stored.len()].reverse();
        let separator = if numbers.is_empty() { "" } else { "," };
        numbers.extend([separator, &from_element(element, number).to_string()]);
        if numbers.len() > MAX_BYTES {
            return Err(too_long());
        }
    }
    Ok(if bytes.len() == element.size() { numbers } else { format!("[{numbers}]") })
}
