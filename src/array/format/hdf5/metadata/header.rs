//! Object headers: the messages that describe one group or dataset.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rust_hdf5::format::fractal_heap::{FractalHeapHeader, HeapId, read_object};
use rust_hdf5::format::messages::superblock_ext::SharedMessageTableMessage;
use rust_hdf5::format::messages::*;
use rust_hdf5::format::sohm::{SharedLocation, SharedMessagePointer, SohmMasterTable};

use crate::array::format::hdf5::bytes::{CHECKSUM, FieldReader, set_checksum, verify_checksum};
use crate::array::format::hdf5::file::{FileView, WriteOrder};
use crate::array::json;
use crate::error::{Error, Result};

/// The messages of one object.
pub(crate) struct Header {
    address: u64,
    pub messages: Vec<Message>,
}

/// One message, with its place in the file.
pub(crate) struct Message {
    pub kind: u16,
    pub bytes: Vec<u8>,
    /// Whether `bytes` only point to the real message.
    is_shared: bool,
    address: u64,
    /// The block that has the message, if that block has a checksum.
    checked_block: Option<Range<u64>>,
}

/// What a header describes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ObjectKind {
    Group,
    Dataset,
    Other,
}

fn damaged() -> Error {
    Error::damaged("an object's header is damaged")
}

impl Header {
    /// Reads the header at `address`, with its continuation blocks.
    pub fn read(view: &mut FileView, address: u64) -> Result<Arc<Self>> {
        view.cached(address, |view| Self::load(view, address))
    }

    fn load(view: &mut FileView, address: u64) -> Result<Self> {
        const HAS_ORDER: u64 = 0x4;
        const HAS_LIMITS: u64 = 0x10;
        const HAS_TIMES: u64 = 0x20;
        let (start, widths) = (view.read_up_to(address, 40)?, view.widths());
        let mut fields = FieldReader(&start);
        // The newer form has flags.
        let (flags, size) = match fields.take(5)? {
            b"OHDR\x02" => {
                let flags = fields.number(1)?;
                let size_if = |flag, size| if flags & flag != 0 { size } else { 0 };
                fields.take(size_if(HAS_TIMES, 16) + size_if(HAS_LIMITS, 4))?;
                (Some(flags), fields.number(1 << (flags & 3))?.saturating_add(CHECKSUM as u64))
            }
            // The older form has the size in bytes 8 to 12 of a prefix of 16.
            [1, ..] => (None, FieldReader(&fields.take(11)?[3..]).number(4)?),
            _ => return Err(damaged()),
        };
        let prefix = start.len() - fields.0.len();
        let (mut blocks, mut messages) =
            (VecDeque::from([(address, size.saturating_add(prefix as u64), prefix)]), Vec::new());
        let mut seen = std::collections::HashSet::new();
        let mut room = json::MAX_BYTES as u64;
        while let Some((at, size, prefix)) = blocks.pop_front() {
            let block = view.read(at, size)?;
            room = room.checked_sub(size).filter(|_| seen.insert(at)).ok_or_else(damaged)?;
            let checked_block =
                flags.map(|_| verify_checksum(&block).map(|()| at..at + size)).transpose()?;
            let end = block.len() - flags.map_or(0, |_| CHECKSUM);
            let mut fields = FieldReader(block.get(prefix..end).ok_or_else(damaged)?);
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
                        let mut next = FieldReader(bytes);
                        let address = next.address(widths.sizeof_addr)?;
                        let signature = flags.map_or(0, |_| 4);
                        blocks.push_back((address, next.number(widths.sizeof_size)?, signature));
                    }
                    _ => {
                        let (bytes, checked_block) = (bytes.into(), checked_block.clone());
                        messages.push(Message { kind, bytes, is_shared, address, checked_block })
                    }
                }
            }
        }
        Ok(Self { address, messages })
    }

    fn first(&self, kind: u16) -> Option<&Message> {
        self.messages.iter().find(|message| message.kind == kind)
    }

    /// Returns whether the header is a group's or a dataset's.
    pub fn kind(&self) -> ObjectKind {
        let kinds = [MSG_SYMBOL_TABLE, MSG_LINK_INFO, MSG_DATA_LAYOUT];
        match kinds.map(|kind| self.first(kind).is_some()) {
            [true, ..] | [_, true, _] => ObjectKind::Group,
            [.., true] => ObjectKind::Dataset,
            _ => ObjectKind::Other,
        }
    }

    /// Returns the bytes of the first message of a kind.
    pub fn find(&self, view: &mut FileView, kind: u16) -> Result<Option<Cow<'_, [u8]>>> {
        self.first(kind).map(|message| message.resolved(view)).transpose()
    }

    /// Changes bytes within the first message of a kind.
    pub fn patch(
        &self,
        view: &mut FileView,
        kind: u16,
        offset: usize,
        bytes: &[u8],
        order: WriteOrder,
    ) -> Result<()> {
        let message =
            self.first(kind).filter(|it| !it.is_shared && offset + bytes.len() <= it.bytes.len());
        let message = message.ok_or_else(|| {
            Error::unavailable("a part of the dataset's header cannot be changed")
        })?;
        let address = message.address + offset as u64;
        view.forget::<Self>(self.address);
        match &message.checked_block {
            None => view.write(address, bytes, order),
            Some(block) => {
                let mut all = view.read(block.start, block.end - block.start)?;
                all[(address - block.start) as usize..][..bytes.len()].copy_from_slice(bytes);
                set_checksum(&mut all);
                view.write(block.start, &all, order);
            }
        }
        Ok(())
    }
}

impl Message {
    /// Returns the message's own bytes, or those of the shared message that it points to.
    pub fn resolved(&self, view: &mut FileView) -> Result<Cow<'_, [u8]>> {
        match self.is_shared {
            true => shared_message(view, self.kind, &self.bytes).map(Cow::Owned),
            false => Ok(self.bytes[..].into()),
        }
    }
}

/// Follows a pointer to a message in another header, or in the file's heap of shared messages.
pub(crate) fn shared_message(view: &mut FileView, kind: u16, pointer: &[u8]) -> Result<Vec<u8>> {
    let pointer = SharedMessagePointer::decode(pointer, &view.widths())?;
    match pointer.location {
        SharedLocation::Sohm => shared_in_heap(view, kind, &pointer.heap_id),
        _ => {
            let header = Header::read(view, pointer.oh_addr)?;
            let message = header.first(kind).filter(|message| !message.is_shared);
            Ok(message.ok_or_else(damaged)?.bytes.clone())
        }
    }
}

/// Reads a message from the file's heap of shared messages.
pub(crate) fn shared_in_heap(view: &mut FileView, kind: u16, id: &[u8]) -> Result<Vec<u8>> {
    let extension = Header::read(view, view.superblock.extension)?;
    let table = extension.first(MSG_SHARED_MESSAGE_TABLE).ok_or_else(damaged)?;
    let table = SharedMessageTableMessage::decode(&table.bytes, &view.widths())?;
    let bytes = view.read_up_to(table.table_address, 8 + 32 * u64::from(table.nindexes))?;
    let table = SohmMasterTable::decode(&bytes, &view.widths(), table.nindexes)?;
    let heap = table.heap_addr(kind).ok_or_else(damaged)?;
    view.parse(|view, widths| {
        let heap = FractalHeapHeader::read(heap, widths, view)?;
        read_object(&HeapId::parse(id, &heap, widths)?, &heap, widths, view)
    })
}
