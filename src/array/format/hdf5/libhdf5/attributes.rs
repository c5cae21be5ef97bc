//! Writing attributes, from JSON or as the conventions for dimension scales want them.

use serde_json::Value;
use serde_json::value::RawValue;

use super::library::{DEFAULT, Hdf5Lib, Hid, c_text};
use crate::array::description::{MAX_RANK, Shape};
use crate::array::format::hdf5::netcdf::{RESERVED, check_name};
use crate::array::format::hdf5::scales::{DIMENSION_LIST, REFERENCE_LIST};
use crate::array::json::{Attributes, each_field, integer_of, real_of};
use crate::compute::Scalar;
use crate::element::Element::{self, *};
use crate::error::{Error, Result};

/// The attributes that the CF conventions want in their variable's type.
const OF_OWN_TYPE: [&str; 6] =
    ["missing_value", "valid_min", "valid_max", "valid_range", "flag_values", "flag_masks"];

/// What decides the stored types of an object's attributes.
#[derive(Clone, Copy)]
pub(crate) struct AttributeRules {
    pub is_netcdf: bool,
    pub is_classic: bool,
    /// None for a group.
    pub element: Option<Element>,
}

/// What one attribute holds, in C order.
enum Values {
    Numbers(Element, Vec<u8>),
    Texts(Vec<String>),
}

/// Returns the shape of nested lists, and the texts of their items. None if the lists are ragged.
fn flattened(value: &str) -> Option<(Shape, Vec<&str>)> {
    let (mut shape, mut level) = (Shape::new(), vec![value]);
    while level.first().is_some_and(|first| first.starts_with('[')) && shape.len() < MAX_RANK {
        let (mut next, mut length) = (Vec::new(), None);
        for list in level {
            let items: Vec<&RawValue> = serde_json::from_str(list).ok()?;
            (*length.get_or_insert(items.len()) == items.len()).then_some(())?;
            next.extend(items.into_iter().map(RawValue::get));
        }
        shape.push(length? as u64);
        level = next;
    }
    level.iter().all(|item| !item.starts_with(['[', '{'])).then_some((shape, level))
}

/// Converts all items to one type. Returns None unless `number` accepts each item, and it fits.
fn numbers_as(
    element: Element,
    items: &[&str],
    number: impl Fn(&Value) -> Option<Scalar>,
) -> Option<Values> {
    let mut bytes = Vec::new();
    for item in items {
        bytes.extend(&number(&serde_json::from_str(item).ok()?)?.fit(element)?.0[..element.size()]);
    }
    Some(Values::Numbers(element, bytes))
}

fn values_of(name: &str, value: &str, rules: AttributeRules) -> Result<(Shape, Values)> {
    let brief = || value.chars().take(100).collect::<String>();
    let formless = |format, remedy| {
        Error::invalid(format!("{format} has no form for {}", brief())).with_remedy(remedy)
    };
    let mixed = || formless("HDF5", "give text, numbers or booleans, or lists of one of those");
    let (mut shape, items) = flattened(value).ok_or_else(mixed)?;
    let integer =
        |value: &Value| integer_of(value).filter(|_| value.is_number()).map(Scalar::Integer);
    let any_number = |value: &Value| integer(value).or(real_of(value).map(Scalar::Real));
    let own_type = rules.element.filter(|&it| it != Bool && !it.is_complex());
    let typed = own_type.filter(|_| rules.is_netcdf && OF_OWN_TYPE.contains(&name));
    let numbers = typed
        .and_then(|element| numbers_as(element, &items, any_number))
        .or_else(|| numbers_as(Int32, &items, integer).filter(|_| rules.is_classic))
        .or_else(|| numbers_as(Int64, &items, integer))
        .or_else(|| numbers_as(UInt64, &items, integer))
        .or_else(|| numbers_as(Float64, &items, |value| real_of(value).map(Scalar::Real)));
    let values = match (numbers, own_type.filter(|_| name == "_FillValue")) {
        // NetCDF wants this one in its variable's type.
        (Some(_), Some(element)) => numbers_as(element, &items, any_number)
            .ok_or_else(|| Error::invalid(format!("{} does not fit {element}", brief())))?,
        (Some(numbers), None) => numbers,
        (None, _) => {
            let flag = |value: &Value| Some(Scalar::Integer(value.as_bool()?.into()));
            let flags = numbers_as(if rules.is_netcdf { Int8 } else { Bool }, &items, flag);
            let texts = items.iter().map(|item| serde_json::from_str(item).ok());
            flags.or_else(|| texts.collect::<Option<_>>().map(Values::Texts)).ok_or_else(mixed)?
        }
    };
    rules.is_netcdf.then(|| check_name(name)).transpose()?;
    match (&values, shape.len()) {
        _ if !rules.is_netcdf => {}
        _ if RESERVED.contains(&name) => {
            return Err(is_reserved());
        }
        (Values::Numbers(..), 0) => shape.push(1),
        (_, 0 | 1) => {}
        _ => return Err(formless("NetCDF", "give a list without lists in it")),
    }
    Ok((shape, values))
}

fn is_reserved() -> Error {
    Error::invalid("NetCDF keeps that name for itself")
}

fn about(error: Error, name: &str) -> Error {
    error.during(format!("the attribute {name:?}"))
}

/// Fails for a value that has no form in the file.
pub(crate) fn check_attributes(attributes: &Attributes, rules: AttributeRules) -> Result<()> {
    each_field(attributes.text(), |name, value| {
        values_of(&name, value, rules).map(drop).map_err(|error| about(error, &name))
    })
}

impl Hdf5Lib {
    /// Writes attributes from JSON, each in the type that h5py or NetCDF's readers expect.
    pub fn set_attributes(
        &self,
        object: Hid,
        attributes: &Attributes,
        rules: AttributeRules,
    ) -> Result<()> {
        each_field(attributes.text(), |name, value| {
            let set = values_of(&name, value, rules).and_then(|(shape, values)| match values {
                Values::Numbers(element, bytes) => {
                    self.set_numbers(object, &name, element, &shape, &bytes)
                }
                // Programs in C and Fortran expect NetCDF's characters, and not its strings.
                Values::Texts(texts) if rules.is_netcdf && shape.is_empty() => {
                    self.set_characters(object, &name, c_text(&texts[0])?.as_bytes())
                }
                Values::Texts(texts) => self.set_texts(object, &name, &shape, &texts),
            });
            set.map_err(|error| about(error, &name))
        })
    }

    /// Sets some attributes, and removes those that are null.
    pub fn update_attributes(
        &self,
        object: Hid,
        changes: &Attributes,
        rules: AttributeRules,
    ) -> Result<()> {
        each_field(changes.text(), |name, value| match value {
            "null" if rules.is_netcdf && RESERVED.contains(&&*name) => {
                Err(about(is_reserved(), &name))
            }
            "null" => self.remove_attribute(object, &name),
            _ => Ok(()),
        })?;
        self.set_attributes(object, &Attributes::parse(&changes.applied_to(None)?)?, rules)
    }

    /// Removes an attribute, if the object has it.
    fn remove_attribute(&self, object: Hid, name: &str) -> Result<()> {
        let name = c_text(name)?;
        // SAFETY: the name is a C string.
        let exists = unsafe { self.H5Aexists(object, name.as_ptr()) }? > 0;
        // SAFETY: the name is a C string.
        if exists { unsafe { self.H5Adelete(object, name.as_ptr()) }.map(drop) } else { Ok(()) }
    }

    /// Writes an attribute of the datatype `kind`, in place of any that has its name.
    ///
    /// # Safety
    /// `values` has one value of that type for each element of `shape`, and any pointers are valid.
    unsafe fn set_attribute<T>(
        &self,
        object: Hid,
        name: &str,
        kind: Hid,
        shape: &[u64],
        values: &[T],
    ) -> Result<()> {
        self.remove_attribute(object, name)?;
        let (name, space) = (c_text(name)?, self.space(shape)?);
        // SAFETY: the caller's promise.
        unsafe {
            let attribute =
                self.H5Acreate2(object, name.as_ptr(), kind, *space, DEFAULT, DEFAULT)?;
            self.H5Awrite(*attribute, kind, values.as_ptr().cast()).map(drop)
        }
    }

    /// Writes an attribute of little-endian numbers.
    pub fn set_numbers(
        &self,
        object: Hid,
        name: &str,
        element: Element,
        shape: &[u64],
        bytes: &[u8],
    ) -> Result<()> {
        assert_eq!(bytes.len() as u64, shape.iter().product::<u64>() * element.size() as u64);
        // SAFETY: the size of `bytes` has just been checked.
        unsafe { self.set_attribute(object, name, *self.datatype(element)?, shape, bytes) }
    }

    fn set_texts(&self, object: Hid, name: &str, shape: &[u64], texts: &[String]) -> Result<()> {
        assert_eq!(texts.len() as u64, shape.iter().product::<u64>());
        let texts = texts.iter().map(|text| c_text(text)).collect::<Result<Vec<_>>>()?;
        let pointers = Vec::from_iter(texts.iter().map(|text| text.as_ptr()));
        // SAFETY: the count has just been checked, and the texts outlive the call.
        unsafe { self.set_attribute(object, name, *self.text_type(None)?, shape, &pointers) }
    }

    /// Writes an attribute that is one string of a fixed length.
    pub fn set_characters(&self, object: Hid, name: &str, text: &[u8]) -> Result<()> {
        let text = if text.is_empty() { &[0] } else { text };
        // SAFETY: the type has the text's size.
        unsafe { self.set_attribute(object, name, *self.text_type(Some(text.len()))?, &[], text) }
    }

    /// Writes a dataset's list of scales: an address, or None, for each dimension.
    pub fn set_dimension_list(&self, dataset: Hid, scales: &[Option<u64>]) -> Result<()> {
        let list = |scale: &Option<u64>| {
            scale.as_ref().map_or([0, 0], |address| [1, address as *const u64 as usize])
        };
        // SAFETY: each list is an hvl_t, a length and a pointer, and a reference to an object is its address.
        unsafe {
            let kind = self.H5Tvlen_create(self.constant("H5T_STD_REF_OBJ")?)?;
            let lists = Vec::from_iter(scales.iter().map(list));
            self.set_attribute(dataset, DIMENSION_LIST, *kind, &[lists.len() as u64], &lists)
        }
    }

    /// Writes a scale's list of uses. Each use is a dataset's address and a dimension's number.
    pub fn set_reference_list(&self, scale: Hid, uses: &[[u64; 2]]) -> Result<()> {
        if uses.is_empty() {
            return self.remove_attribute(scale, REFERENCE_LIST);
        }
        // SAFETY: the compound is laid out as a use is.
        unsafe {
            let (reference, int) = (self.constant("H5T_STD_REF_OBJ")?, self.datatype(Int32)?);
            let kind = self.compound(16, [(c"dataset", 0, reference), (c"dimension", 8, *int)])?;
            self.set_attribute(scale, REFERENCE_LIST, *kind, &[uses.len() as u64], uses)
        }
    }
}
