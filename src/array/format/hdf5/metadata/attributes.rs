//! An object's attributes, and their values as JSON.

use std::sync::Arc;

use rust_hdf5::format::chunk_index::btree_v2::{Bt2Header, collect_btree_v2_records};
use rust_hdf5::format::fractal_heap::{
    FractalHeapHeader, HeapId, collect_managed_blocks, read_heap_object,
};
use rust_hdf5::format::global_heap::decode_vlen_reference;
use rust_hdf5::format::messages::attr_info::AttributeInfoMessage;
use rust_hdf5::format::messages::dataspace::DataspaceMessage;
use rust_hdf5::format::messages::datatype::DatatypeMessage as Datatype;
use rust_hdf5::format::messages::{
    MSG_ATTR_INFO, MSG_ATTRIBUTE, MSG_DATASPACE, MSG_DATATYPE, MSG_FLAG_SHARED,
};
use serde_json::Value;

use super::datatype::{self, StoredNumber};
use super::header::{Header, shared_in_heap, shared_message};
use super::heaps::global_heap_object;
use crate::array::description::{Shape, bytes_of};
use crate::array::format::hdf5::bytes::FieldReader;
use crate::array::format::hdf5::file::FileView;
use crate::array::json;
use crate::compute::Scalar;
use crate::error::{Error, Kind, Result};

/// One attribute, as it is stored.
pub(crate) struct Attribute {
    pub name: String,
    /// None for the null dataspace, which has not even one value.
    pub shape: Option<Shape>,
    datatype: Datatype,
    bytes: Vec<u8>,
    value_size: usize,
}

/// An object's attributes, in the order of their names.
pub(crate) struct AttributeList(pub Vec<Attribute>);

impl AttributeList {
    /// Returns the attribute that has this name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.iter().find(|attribute| attribute.name == name)
    }

    /// Returns the first string of an attribute, or None if it is missing or has no strings.
    pub fn text(&self, view: &mut FileView, name: &str) -> Result<Option<String>> {
        Ok(self.get(name).map_or(Ok(Vec::new()), |it| it.texts(view))?.into_iter().next())
    }
}

/// Reads the attributes of the object at `address`, without any whose type is unknown.
pub(crate) fn attributes_of(view: &mut FileView, address: u64) -> Result<Arc<AttributeList>> {
    view.cached(address, |view| {
        let header = Header::read(view, address)?;
        let mut messages = dense_messages(view, &header)?;
        for message in header.messages.iter().filter(|message| message.kind == MSG_ATTRIBUTE) {
            messages.push(message.resolved(view)?.into());
        }
        let mut attributes = Vec::new();
        for message in messages {
            match Attribute::parse(view, &message) {
                Err(unknown) if unknown.kind == Kind::Unavailable => {}
                parsed => attributes.push(parsed.map_err(|error| error.during("an attribute"))?),
            }
        }
        attributes.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(AttributeList(attributes))
    })
}

/// Reads the attribute messages in dense storage, a heap for many or large attributes.
fn dense_messages(view: &mut FileView, header: &Header) -> Result<Vec<Vec<u8>>> {
    const ID_SIZE: usize = 8;
    let Some(info) = header.find(view, MSG_ATTR_INFO)? else { return Ok(Vec::new()) };
    let info = AttributeInfoMessage::decode(&info, &view.widths())?.0;
    if !info.is_dense() {
        return Ok(Vec::new());
    }
    let index =
        view.read_up_to(info.name_btree_address, Bt2Header::disk_size(&view.widths()) as u64)?;
    let index = Bt2Header::decode(&index, &view.widths())?;
    let (heap, blocks, records) = view.parse(|view, widths| {
        let heap = FractalHeapHeader::read(info.fractal_heap_address, widths, view)?;
        let blocks = collect_managed_blocks(&heap, widths, view)?;
        Ok((heap, blocks, collect_btree_v2_records(&index, widths, view)?))
    })?;
    let mut room = json::MAX_BYTES;
    let message = |record: &[u8]| {
        let mut fields = FieldReader(record);
        let (id, flags) = (fields.take(ID_SIZE)?, fields.take(1)?[0]);
        let message = match flags & MSG_FLAG_SHARED {
            0 => view.parse(|view, widths| {
                read_heap_object(&HeapId::parse(id, &heap, widths)?, &heap, widths, &blocks, view)
            }),
            _ => shared_in_heap(view, MSG_ATTRIBUTE, id),
        }?;
        room = room.checked_sub(message.len()).ok_or_else(json::too_long)?;
        Ok(message)
    };
    records.chunks(usize::from(index.record_size).max(1)).map(message).collect()
}

impl Attribute {
    fn parse(view: &mut FileView, message: &[u8]) -> Result<Self> {
        let (mut fields, widths) = (FieldReader(message), view.widths());
        let (version, flags) = (fields.number(1)?, fields.number(1)?);
        let sizes =
            [fields.number(2)?, fields.number(2)?, fields.number(2)?].map(|size| size as usize);
        let (alignment, flags) = match version {
            1 => (8, 0),
            2 | 3 => (1, fields.take(version as usize - 2).map(|_| flags)?),
            _ => return Err(Error::damaged(format!("it has the version {version}"))),
        };
        let mut part =
            |size: usize| fields.take(size.next_multiple_of(alignment)).map(|bytes| &bytes[..size]);
        let (name, datatype, dataspace) = (part(sizes[0])?, part(sizes[1])?, part(sizes[2])?);
        let mut resolved = |bit: u64, kind, bytes: &[u8]| {
            if flags & bit == 0 { Ok(bytes.into()) } else { shared_message(view, kind, bytes) }
        };
        let datatype = datatype::parse(&resolved(1, MSG_DATATYPE, datatype)?, &widths)?;
        let dataspace =
            DataspaceMessage::decode(&resolved(2, MSG_DATASPACE, dataspace)?, &widths)?.0;
        let shape = (!dataspace.is_null()).then(|| Shape::from(&dataspace.dims[..]));
        let value_size = datatype.element_size_ctx(&widths) as usize;
        let size = shape.as_ref().map_or(Ok(0), |shape| bytes_of(shape, value_size));
        let size = size.map_err(|error| error.with_kind(Kind::Damaged))? as usize;
        Ok(Self {
            name: up_to_nul(name),
            shape,
            datatype,
            bytes: fields.take(size)?.into(),
            value_size,
        })
    }

    fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.chunks(self.value_size.max(1))
    }

    /// Returns whether the values are strings.
    pub fn is_text(&self) -> bool {
        matches!(self.datatype, Datatype::FixedString { .. } | Datatype::VarLenString { .. })
    }

    /// The bytes that a value of variable length points to.
    fn pointed_to(view: &mut FileView, value: &[u8], item_size: usize) -> Result<Vec<u8>> {
        let (count, address, index) = decode_vlen_reference(value, &view.widths())?;
        if count == 0 || address == 0 {
            return Ok(Vec::new());
        }
        let object = global_heap_object(view, address, index)?;
        let bytes = object.get(..count as usize * item_size);
        Ok(bytes.ok_or_else(|| Error::damaged("an object of its global heap is too short"))?.into())
    }

    fn text_of(&self, view: &mut FileView, value: &[u8]) -> Result<String> {
        const SPACE_PADDED: u8 = 2;
        Ok(match self.datatype {
            Datatype::FixedString { padding: SPACE_PADDED, .. } => {
                up_to_nul(value).trim_end_matches(' ').into()
            }
            Datatype::FixedString { .. } => up_to_nul(value),
            _ => up_to_nul(&Self::pointed_to(view, value, 1)?),
        })
    }

    /// Returns the values if they are strings, and an empty list otherwise.
    pub fn texts(&self, view: &mut FileView) -> Result<Vec<String>> {
        self.values().filter(|_| self.is_text()).map(|value| self.text_of(view, value)).collect()
    }

    /// Returns the values if they are numbers, and an empty list otherwise.
    pub fn numbers(&self) -> Vec<Scalar> {
        let number = |stored: StoredNumber| {
            self.values().map(move |value| Scalar::read(stored.element, stored.element_from(value)))
        };
        StoredNumber::of(&self.datatype).into_iter().flat_map(number).collect()
    }

    /// Returns the first address in each value, if the values are lists of object references.
    pub fn first_references(&self, view: &mut FileView) -> Result<Vec<Option<u64>>> {
        let width = view.widths().sizeof_addr;
        let has_lists = matches!(&self.datatype, Datatype::VarLenSequence { base } if matches!(**base, Datatype::Reference { .. }));
        let first = |value| {
            Ok(FieldReader(&Self::pointed_to(view, value, width.into())?).address(width).ok())
        };
        self.values().filter(|_| has_lists).map(first).collect()
    }

    /// Returns the values as JSON lists of this shape, or None for a type that JSON has no form
    /// for.
    pub fn json(&self, view: &mut FileView, shape: Option<&[u64]>) -> Result<Option<String>> {
        let Some(shape) = shape else { return Ok(Some("null".into())) };
        let stored = StoredNumber::of(&self.datatype);
        if stored.is_none() && !self.is_text() {
            return Ok(None);
        }
        let (mut values, mut text) = (self.values(), String::new());
        let mut next = || {
            let value = values.next().unwrap_or_default();
            let Some(stored) = stored else { return self.text_of(view, value).map(Value::from) };
            Ok(json::from_element(stored.element, stored.element_from(value)))
        };
        write_lists(&mut text, shape, &mut next).map(|()| Some(text))
    }
}

fn up_to_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

fn write_lists(
    text: &mut String,
    shape: &[u64],
    next: &mut dyn FnMut() -> Result<Value>,
) -> Result<()> {
    match shape {
        _ if text.len() > json::MAX_BYTES => return Err(json::too_long()),
        [] => text.push_str(&next()?.to_string()),
        _ if shape.contains(&0) => text.push_str("[]"),
        [length, inner @ ..] => {
            for index in 0..*length {
                text.push(if index == 0 { '[' } else { ',' });
                write_lists(text, inner, next)?;
            }
            text.push(']');
        }
    }
    Ok(())
}
