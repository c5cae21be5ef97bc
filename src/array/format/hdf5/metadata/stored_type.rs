//! A dataset's datatype as the type of its elements, which is the dtype that h5py gives.

use rust_hdf5::format::messages::datatype::{
    ByteOrder, CompoundMember, DatatypeMessage as Datatype,
};

use super::datatype::StoredNumber;
use crate::array::data_type::{DataType, Field, variable_length};
use crate::array::description::{Fill, fill_from};
use crate::array::format::hdf5::padding::{PaddedString, StringPadding};
use crate::error::{Error, Result};

/// How the elements of a dataset are stored.
#[derive(Clone, PartialEq)]
pub(crate) struct StoredType {
    pub element: DataType,
    pub is_big_endian: bool,
    /// Set if the elements are numbers.
    pub number: Option<StoredNumber>,
    pub padding: StringPadding,
}

/// Whether this is the layout of C's long double on this machine.
fn is_long_double(datatype: &Datatype) -> bool {
    let fraction = if cfg!(target_arch = "x86_64") { 64 } else { 112 };
    matches!(*datatype, Datatype::FloatingPoint {
        size: 16, byte_order: ByteOrder::LittleEndian, exponent_size: 15, mantissa_location: 0, mantissa_size, ..
    } if mantissa_size == fraction)
}

/// Whether these are the members with which h5py stores a complex long double.
fn is_long_complex(members: &[CompoundMember]) -> bool {
    members
        .iter()
        .map(|it| (&*it.name, it.offset, is_long_double(&it.datatype)))
        .eq([("r", 0, true), ("i", 16, true)])
}

/// Maps a datatype as it is stored, with its byte order. Adds its padded strings to `strings`.
fn map(datatype: &Datatype, strings: &mut Vec<PaddedString>) -> Result<(DataType, bool)> {
    if let Some(number) = StoredNumber::of(datatype).filter(|it| it.packing.is_none()) {
        return Ok((number.element.into(), number.is_big_endian));
    }
    let size = datatype.element_size();
    let bytes = || DataType::from_code(&format!("V{size}"));
    match datatype {
        &Datatype::FixedString { padding, .. } => {
            strings.extend(PaddedString::new(size as usize, padding));
            DataType::from_code(&format!("S{size}"))
        }
        // h5py stores a type that HDF5 lacks, such as a time, with NumPy's code in the tag.
        Datatype::Opaque { tag, .. } => {
            let tagged = tag.strip_prefix("NUMPY:").and_then(|code| DataType::from_code(code).ok());
            tagged.filter(|(it, _)| it.size() == size as usize).map_or_else(bytes, Ok)
        }
        Datatype::Compound { members, size: 32 } if is_long_complex(members) => {
            DataType::from_code("<c32")
        }
        Datatype::Compound { members, .. } => {
            let mut fields = Vec::new();
            for member in members {
                let first = strings.len();
                let (data_type, is_big_endian) = map(&member.datatype, strings)?;
                strings[first..].iter_mut().for_each(|it| it.offset += member.offset as usize);
                let (name, offset) = (member.name.clone(), member.offset.into());
                fields.push(Field { name, offset, data_type, is_big_endian });
            }
            Ok((DataType::compound(&fields, size.into())?, false))
        }
        Datatype::Array { dims, base } => {
            let first = strings.len();
            let (item, is_big_endian) = map(base, strings)?;
            let all = item.repeated(is_big_endian, &dims[..].into())?;
            strings[first..]
                .iter_mut()
                .for_each(|it| it.repeats.push((all.size() / item.size(), item.size())));
            Ok((all, false))
        }
        Datatype::VarLenString { .. } => Err(variable_length("string")),
        Datatype::VarLenSequence { .. } => Err(variable_length("sequence")),
        Datatype::Reference { .. } => {
            Err(Error::unavailable("the data type reference is not supported"))
        }
        _ if is_long_double(datatype) => DataType::from_code("<f16"),
        _ => bytes(),
    }
}

impl StoredType {
    /// Maps a datatype. Fails, with the name of its class, if its elements point to other data.
    pub fn of(datatype: &Datatype) -> Result<Self> {
        let (number, mut strings) = (StoredNumber::of(datatype), Vec::new());
        let (element, is_big_endian) = match number {
            Some(number) => (number.element.into(), number.is_big_endian),
            None => map(datatype, &mut strings)?,
        };
        let padding = StringPadding::new(element.size(), strings)?;
        Ok(Self { element, is_big_endian, number, padding })
    }

    /// Returns the size of an element in the file.
    pub fn size(&self) -> usize {
        self.number.map_or(self.element.size(), |number| number.size())
    }

    /// Converts a stored fill value to an element in this machine's byte order.
    pub fn fill_from(&self, mut stored: Vec<u8>) -> Fill {
        if let Some(number) = self.number {
            return fill_from(&number.element_from(&stored).0, &self.element);
        }
        self.is_big_endian.then(|| self.element.swap(&mut stored));
        self.padding.to_zeros(&mut stored);
        stored.into()
    }
}
