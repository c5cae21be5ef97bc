//! Object headers: the messages that describe one group or dataset.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rust_hdf5::format::fractal_heap::{FractalHeapHeader, HeapId, read_object};
use rust_hdf5::format::messages::superblock_ext::SharedMessageTableMessage;
use rust_hdf5::format::messages::*;
use rust_hdf5::format::sohm::{SharedLocation, SharedMessagePointer, SohmMasterTable};

use crate::array::hdf5::bytes::{CHECKSUM, Fields, check_seal, seal};
use crate::array::hdf5::file::{Image, Order};
use crate::array::json;
use crate::error::{Error, Result};

/// The messages of one object.
pub struct Header {
    address: u64,
    pub messages: Vec<Message>,
}

/// One message, with its place in the file.
pub struct Message {
    pub kind: u16,
    pub bytes: Vec<u8>,
    /// If so, its bytes only say where the real message is.
    is_shared: bool,
    address: u64,
    /// The block that it is in, if that has a checksum.
    sealed_in: Option<Range<u64>>,
}

/// What a header describes.
#[derive(Clone, Copy, PartialEq)]
pub enum ObjectKind {
    Group,
    Dataset,
    Other,
}

fn damaged() -> Error {
    Error::damaged("an object's header is damaged")
}

impl Header {
    pub fn read(image: &mut Image, address: u64) -> Result<Arc<Self>> {
        image.cached(address, |image| Self::load(image, address))
    }

    fn load(image: &mut Image, address: u64) -> Result<Self> {
        const HAS_ORDER: u64 = 0x4;
        const HAS_LIMITS: u64 = 0x10;
        const HAS_TIMES: u64 = 0x20;
        let (start, widths) = (image.read_up_to(address, 40)?, image.widths());
        let mut fields = Fields(&start);
        // The newer form has flags.
        let (flags, size) = match fields.take(5)? {
            b"OHDR\x02" => {
                let flags = fields.number(1)?;
                fields.take(
                    if flags & HAS_TIMES != 0 { 16 } else { 0 }
                        + if flags & HAS_LIMITS != 0 { 4 } else { 0 },
                )?;
                (Some(flags), fields.number(1 << (flags & 3))?.saturating_add(CHECKSUM as u64))
            }
            [1, ..] => (
                None,
                fields
                    .take(3)
                    .and(fields.number(4))
                    .and_then(|size| fields.take(4).map(|_| size))?,
            ),
            _ => return Err(damaged()),
        };
        let prefix = start.len() - fields.0.len();
        let (mut blocks, mut messages) =
            (VecDeque::from([(address, size.saturating_add(prefix as u64), prefix)]), Vec::new());
        let mut seen = std::collections::HashSet::new();
        let mut room = json::LONGEST as u64;
        while let Some((at, size, prefix)) = blocks.pop_front() {
            let block = image.read(at, size)?;
            room = room.checked_sub(size).filter(|_| seen.insert(at)).ok_or_else(damaged)?;
            let sealed_in =
                flags.map(|_| check_seal(&block).map(|()| at..at + size)).transpose()?;
            let end = block.len() - flags.map_or(0, |_| CHECKSUM);
            let mut fields = Fields(block.get(prefix..end).ok_or_else(damaged)?);
            let (kind_width, padding) =
                flags.map_or((2, 3), |flags| (1, if flags & HAS_ORDER != 0 { 2 } else { 0 }));
            while fields.0.len() >= usize::from(kind_width) + 3 + padding {
                let (kind, size) = (fields.number(kind_width)? as u16, fields.number(2)? as usize);
                let is_shared = fields.take(1 + padding)?[0] & MSG_FLAG_SHARED != 0;
                let address = at + (end - fields.0.len()) as u64;
                let bytes = fields.take(size)?;
                match kind {
                    MSG_NULL => {}
                    MSG_OBJ_HEADER_CONTINUATION => {
                        let mut next = Fields(bytes);
                        let signature = flags.map_or(0, |_| 4);
                        blocks.push_back((
                            next.address(widths.sizeof_addr)?,
                            next.number(widths.sizeof_size)?,
                            signature,
                        ));
                    }
                    _ => messages.push(Message {
                        kind,
                        bytes: bytes.into(),
                        is_shared,
                        address,
                        sealed_in: sealed_in.clone(),
                    }),
                }
            }
        }
        Ok(Self { address, messages })
    }

    fn first(&self, kind: u16) -> Option<&Message> {
        self.messages.iter().find(|message| message.kind == kind)
    }

    pub fn kind(&self) -> ObjectKind {
        match [MSG_SYMBOL_TABLE, MSG_LINK_INFO, MSG_DATA_LAYOUT]
            .map(|kind| self.first(kind).is_some())
        {
            [true, ..] | [_, true, _] => ObjectKind::Group,
            [.., true] => ObjectKind::Dataset,
            _ => ObjectKind::Other,
        }
    }

    /// The bytes of the first message of a kind.
    pub fn find(&self, image: &mut Image, kind: u16) -> Result<Option<Cow<'_, [u8]>>> {
        self.first(kind).map(|message| message.resolved(image)).transpose()
    }

    /// Changes bytes within the first message of a kind.
    pub fn patch(
        &self,
        image: &mut Image,
        kind: u16,
        offset: usize,
        bytes: &[u8],
        order: Order,
    ) -> Result<()> {
        let message =
            self.first(kind).filter(|it| !it.is_shared && offset + bytes.len() <= it.bytes.len());
        let message = message.ok_or_else(|| {
            Error::unavailable("a part of the dataset's header cannot be changed")
        })?;
        let address = message.address + offset as u64;
        image.forget::<Self>(self.address);
        match &message.sealed_in {
            None => image.write(address, bytes, order),
            Some(block) => {
                let mut all = image.read(block.start, block.end - block.start)?;
                all[(address - block.start) as usize..][..bytes.len()].copy_from_slice(bytes);
                seal(&mut all);
                image.write(block.start, &all, order);
            }
        }
        Ok(())
    }
}

impl Message {
    /// Its own bytes, or those of the shared message that it stands for.
    pub fn resolved(&self, image: &mut Image) -> Result<Cow<'_, [u8]>> {
        Ok(if self.is_shared {
            shared_message(image, self.kind, &self.bytes)?.into()
        } else {
            self.bytes[..].into()
        })
    }
}

/// Follows a pointer to a message in another header, or in the file's heap of shared messages.
pub fn shared_message(image: &mut Image, kind: u16, pointer: &[u8]) -> Result<Vec<u8>> {
    let pointer = SharedMessagePointer::decode(pointer, &image.widths())?;
    match pointer.location {
        SharedLocation::Sohm => shared_in_heap(image, kind, &pointer.heap_id),
        _ => {
            let header = Header::read(image, pointer.oh_addr)?;
            Ok(header
                .first(kind)
                .filter(|message| !message.is_shared)
                .ok_or_else(damaged)?
                .bytes
                .clone())
        }
    }
}

/// Reads a message from the file's heap of shared messages.
pub fn shared_in_heap(image: &mut Image, kind: u16, id: &[u8]) -> Result<Vec<u8>> {
    let extension = Header::read(image, image.superblock.extension)?;
    let table = extension.first(MSG_SHARED_MESSAGE_TABLE).ok_or_else(damaged)?;
    let table = SharedMessageTableMessage::decode(&table.bytes, &image.widths())?;
    let bytes = image.read_up_to(table.table_address, 8 + 32 * u64::from(table.nindexes))?;
    let heap = SohmMasterTable::decode(&bytes, &image.widths(), table.nindexes)?
        .heap_addr(kind)
        .ok_or_else(damaged)?;
    image.parse(|image, widths| {
        let heap = FractalHeapHeader::read(heap, widths, image)?;
        read_object(&HeapId::parse(id, &heap, widths)?, &heap, widths, image)
    })
}
