//! The fixed and the extensible array, which index datasets with no unlimited dimension and with one.
//!
//! Both are blocks of entries and of addresses, each with a checksum. A search either stops at a block
//! that is missing, or makes it.

use std::sync::Arc;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::chunk_index::extensible_array::{
    EaDblkPath, EaGeometry, EaLoc, ExtensibleArrayHeader,
};
use rust_hdf5::format::chunk_index::fixed_array::FixedArrayHeader;
use rust_hdf5::format::messages::data_layout::EarrayParams;

use super::entry::{Index, IndexEntry, damaged_index};
use crate::array::format::hdf5::bytes::{CHECKSUM, FieldReader, le_bytes};
use crate::array::format::hdf5::file::{FileView, WriteOrder};
use crate::array::format::hdf5::metadata::IndexKind;
use crate::error::Result;

/// A page is written before the block that marks it as present, and a block before its header.
const PAGE: WriteOrder = 1;
const BLOCK: WriteOrder = 2;
const HEADER: WriteOrder = 3;

/// A field of a block.
#[derive(Clone, Copy)]
struct Slot {
    block: u64,
    block_size: u64,
    offset: u64,
    order: WriteOrder,
}

impl Slot {
    fn read<T>(
        self,
        view: &mut FileView,
        read: impl FnOnce(&FileView, &mut FieldReader) -> Result<T>,
    ) -> Result<T> {
        let block = view.read_checked(self.block, self.block_size)?;
        read(view, &mut FieldReader(block.get(self.offset as usize..).ok_or_else(damaged_index)?))
    }

    fn write(self, view: &mut FileView, bytes: &[u8]) -> Result<()> {
        let mut block = view.read_checked(self.block, self.block_size)?.to_vec();
        block[self.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        view.write_checked(self.block, block, self.order);
        Ok(())
    }

    fn at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }
}

/// A walk from an array's header to one chunk's entry.
struct Search<'a> {
    index: &'a Index<'a>,
    view: &'a mut FileView,
    /// Whether missing blocks are made.
    creates: bool,
    header: u64,
    entry_size: u64,
    address_width: u8,
}

impl<'a> Search<'a> {
    fn run(
        index: &'a Index,
        view: &'a mut FileView,
        chunk: &[u64],
        creates: bool,
    ) -> Result<Option<Slot>> {
        let (entry_size, address_width) =
            (index.entry_size(view).into(), view.widths().sizeof_addr);
        let header = index.chunking.address;
        let mut search = Self { index, view, creates, header, entry_size, address_width };
        let number = index.number_of(chunk)?;
        match &index.chunking.index {
            IndexKind::ExtensibleArray(sizes) => search.in_extensible(sizes, number),
            &IndexKind::FixedArray { page_bits } => search.in_fixed(page_bits, number),
            _ => unreachable!("the index is an array"),
        }
    }

    /// Reads the header, or makes the one that `new` gives. Returns its bytes.
    fn header(&mut self, size: usize, new: impl FnOnce() -> Vec<u8>) -> Result<Arc<[u8]>> {
        if self.header == UNDEF_ADDR {
            self.header = self.view.allocate_new(size as u64)?;
            self.view.write_checked(self.header, new(), HEADER);
            self.index.storage.set_address(self.view, &[], self.header)?;
        }
        self.view.read_checked(self.header, size as u64)
    }

    /// The size of what every block starts with.
    fn prefix_size(&self) -> u64 {
        6 + u64::from(self.address_width)
    }

    fn no_entries(&self, count: u64) -> Result<Vec<u8>> {
        let empty = IndexEntry { address: UNDEF_ADDR, size: 0, skipped: 0 };
        Ok(self.index.entry_bytes(self.view, empty)?.repeat(count as usize))
    }

    fn no_addresses(&self, count: u64) -> Vec<u8> {
        vec![0xff; count as usize * usize::from(self.address_width)]
    }

    /// Makes a block that has room for `size` bytes, with any pages.
    fn new_block(&mut self, signature: &[u8; 4], parts: &[&[u8]], size: u64) -> Result<u64> {
        let mut start = vec![0, self.index.is_filtered().into()];
        start.extend(le_bytes(self.header, self.address_width));
        let address = self.view.allocate_new(size)?;
        let block = [signature, &start[..], &parts.concat(), &[0; CHECKSUM]].concat();
        self.view.write_checked(address, block, BLOCK);
        Ok(address)
    }

    /// Returns the address in a slot. If there is none and the search creates, `make` gives one.
    fn follow(
        &mut self,
        slot: Slot,
        make: impl FnOnce(&mut Self) -> Result<u64>,
    ) -> Result<Option<u64>> {
        let width = self.address_width;
        match slot.read(self.view, |_, fields| fields.address(width))? {
            UNDEF_ADDR if self.creates => {
                let address = make(self)?;
                slot.write(self.view, &Vec::from_iter(le_bytes(address, width)))
                    .map(|()| Some(address))
            }
            address => Ok(Some(address).filter(|&it| it != UNDEF_ADDR)),
        }
    }

    /// Returns the slot of an entry in a page of `entries`. A bit in a map says if the page exists.
    fn in_page(
        &mut self,
        (map, bit): (Slot, u64),
        page: u64,
        entries: u64,
        entry: u64,
    ) -> Result<Option<Slot>> {
        let (byte, mask) = (map.at(map.offset + bit / 8), 0x80 >> (bit % 8));
        let bits = byte.read(self.view, |_, fields| fields.number(1))? as u8;
        let block_size = entries * self.entry_size + CHECKSUM as u64;
        if bits & mask == 0 {
            if !self.creates {
                return Ok(None);
            }
            self.view.range_of(page, block_size)?;
            let empty = [self.no_entries(entries)?, vec![0; CHECKSUM]].concat();
            self.view.write_checked(page, empty, PAGE);
            byte.write(self.view, &[bits | mask])?;
        }
        Ok(Some(Slot { block: page, block_size, offset: entry * self.entry_size, order: PAGE }))
    }

    fn in_fixed(&mut self, page_bits: u8, number: u64) -> Result<Option<Slot>> {
        let (index, widths, element_size) = (self.index, self.view.widths(), self.entry_size as u8);
        let lengths = index.storage.largest_shape.iter().zip(&index.chunking.shape);
        let last: Vec<_> = lengths.map(|(all, size)| all.saturating_sub(1) / size).collect();
        let (count, header_size) =
            (index.number_of(&last)? + 1, FixedArrayHeader::disk_size(&widths));
        let wanted = FixedArrayHeader {
            client_id: index.is_filtered().into(),
            element_size,
            max_dblk_page_nelmts_bits: page_bits,
            num_elmts: count,
            data_blk_addr: UNDEF_ADDR,
        };
        let header = self.header(header_size, || wanted.encode(&widths))?;
        let header = FixedArrayHeader::decode(&header, &widths)?;
        let is_valid = (header.element_size, header.num_elmts, header.max_dblk_page_nelmts_bits)
            == (element_size, count, page_bits);
        let is_in_range = page_bits < 24 && number < count && count < 1 << 48;
        (is_valid && is_in_range).then_some(()).ok_or_else(damaged_index)?;

        let (per_page, checksum) = (1 << page_bits, CHECKSUM as u64);
        let pages = if count > per_page { count.div_ceil(per_page) } else { 0 };
        let (map_size, entries_size) = (pages.div_ceil(8), count * self.entry_size);
        let block_size =
            self.prefix_size() + if pages > 0 { map_size } else { entries_size } + checksum;
        let with_pages = block_size + entries_size + pages * checksum;
        let make = |search: &mut Self| match pages {
            0 => search.new_block(b"FADB", &[&search.no_entries(count)?], block_size),
            _ => search.new_block(b"FADB", &[&vec![0; map_size as usize]], with_pages),
        };
        let offset = (header_size - CHECKSUM - usize::from(self.address_width)) as u64;
        let pointer =
            Slot { block: self.header, block_size: header_size as u64, offset, order: HEADER };
        let Some(block) = self.follow(pointer, make)? else { return Ok(None) };
        let start = Slot { block, block_size, offset: self.prefix_size(), order: BLOCK };
        if pages == 0 {
            return Ok(Some(start.at(start.offset + number * self.entry_size)));
        }
        let page = number / per_page;
        let address =
            block.saturating_add(block_size + page * (per_page * self.entry_size + checksum));
        let entries = per_page.min(count - page * per_page);
        self.in_page((start, page), address, entries, number % per_page)
    }

    fn in_extensible(&mut self, sizes: &EarrayParams, number: u64) -> Result<Option<Slot>> {
        let &EarrayParams {
            max_nelmts_bits,
            idx_blk_elmts,
            sup_blk_min_data_ptrs,
            data_blk_min_elmts,
            max_dblk_page_nelmts_bits,
        } = sizes;
        let widths = self.view.widths();
        let new = ExtensibleArrayHeader {
            class_id: self.index.is_filtered().into(),
            raw_elmt_size: self.entry_size as u8,
            max_nelmts_bits,
            idx_blk_elmts,
            data_blk_min_elmts,
            sup_blk_min_data_ptrs,
            max_dblk_page_nelmts_bits,
            ..ExtensibleArrayHeader::new_for_chunks(&widths)
        };
        let old = self.header(ExtensibleArrayHeader::disk_size(&widths), || new.encode(&widths))?;
        let mut header = ExtensibleArrayHeader::decode(&old, &widths)?;
        (header.raw_elmt_size == new.raw_elmt_size).then_some(()).ok_or_else(damaged_index)?;
        if !self.creates && (number >= header.max_idx_set || header.idx_blk_addr == UNDEF_ADDR) {
            return Ok(None);
        }
        let geometry = self.view.cached(self.header, |_| {
            Ok(EaGeometry::new(
                idx_blk_elmts,
                data_blk_min_elmts,
                sup_blk_min_data_ptrs,
                max_nelmts_bits,
                max_dblk_page_nelmts_bits,
            )?)
        })?;
        let slot = self.below_header(&mut header, &geometry, number)?;
        header.max_idx_set = header.max_idx_set.max(number + 1);
        let new = self.creates.then(|| header.encode(&widths));
        if let Some(bytes) = new.filter(|bytes| bytes[..] != *old) {
            self.view.write_checked(self.header, bytes, HEADER);
        }
        Ok(slot)
    }

    /// Walks an extensible array's blocks, and counts in `header` the blocks that it makes.
    fn below_header(
        &mut self,
        header: &mut ExtensibleArrayHeader,
        geometry: &EaGeometry,
        number: u64,
    ) -> Result<Option<Slot>> {
        let (width, bits, entry_size) =
            (u64::from(self.address_width), header.max_nelmts_bits, self.entry_size);
        let (own, direct, indirect) = (
            geometry.idx_blk_elmts(),
            geometry.ndblk_addrs() as u64,
            geometry.nsblk_addrs() as u64,
        );
        let addresses = self.prefix_size() + own * entry_size;
        let block_size = addresses + (direct + indirect) * width + CHECKSUM as u64;
        if header.idx_blk_addr == UNDEF_ADDR {
            let (entries, children) = (self.no_entries(own)?, self.no_addresses(direct + indirect));
            header.idx_blk_addr = self.new_block(b"EAIB", &[&entries, &children], block_size)?;
            header.num_elmts_realized += own;
        }
        let top = Slot { block: header.idx_blk_addr, block_size, offset: 0, order: BLOCK };
        let place = match geometry.locate(number)? {
            EaLoc::Index { elem } => {
                return Ok(Some(top.at(self.prefix_size() + elem as u64 * entry_size)));
            }
            EaLoc::Dblk(place) => place,
        };
        let (level, offset_width) = (place.sblk_idx, bits.div_ceil(8));
        let after_offset = self.prefix_size() + u64::from(offset_width);
        let (pointer, map) = match place.path {
            EaDblkPath::Direct { .. } if place.paged => return Err(damaged_index()),
            EaDblkPath::Direct { idx } => (top.at(addresses + idx as u64 * width), None),
            EaDblkPath::ViaSblk { sblk_off, local_dblk, ndblks_in_sblk, sblk_block_offset } => {
                let block_size = geometry.sblk_size(level, self.address_width, bits);
                let map_size = if place.paged { geometry.sblk_page_init_len(level) } else { 0 };
                let make = |search: &mut Self| {
                    (header.num_sblks_created, header.size_sblks_created) =
                        (header.num_sblks_created + 1, header.size_sblks_created + block_size);
                    let offset = Vec::from_iter(le_bytes(sblk_block_offset, offset_width));
                    let map = vec![0; map_size as usize];
                    let children = search.no_addresses(ndblks_in_sblk as u64);
                    search.new_block(b"EASB", &[&offset, &map, &children], block_size)
                };
                let pointer = top.at(addresses + (direct + sblk_off as u64) * width);
                let Some(block) = self.follow(pointer, make)? else { return Ok(None) };
                let map = Slot { block, block_size, offset: after_offset, order: BLOCK };
                let first_bit = place.paged.then(|| local_dblk as u64 * geometry.npages(level));
                let pointer = map.at(after_offset + map_size + local_dblk as u64 * width);
                (pointer, first_bit.map(|bit| (map, bit)))
            }
        };
        let block_size = geometry.dblk_size(level, self.address_width, bits, entry_size as usize);
        let make = |search: &mut Self| {
            (header.num_dblks_created, header.size_dblks_created) =
                (header.num_dblks_created + 1, header.size_dblks_created + block_size);
            header.num_elmts_realized += place.dblk_nelmts;
            let entries = search.no_entries(if place.paged { 0 } else { place.dblk_nelmts })?;
            let offset = Vec::from_iter(le_bytes(place.dblk_block_offset, offset_width));
            search.new_block(b"EADB", &[&offset, &entries], block_size)
        };
        let Some(block) = self.follow(pointer, make)? else { return Ok(None) };
        let Some((map, first_bit)) = map else {
            let offset = after_offset + place.offset_in_dblk * entry_size;
            return Ok(Some(Slot { block, block_size, offset, order: PAGE }));
        };
        let per_page = geometry.dblk_page_nelmts();
        let page = place.offset_in_dblk / per_page;
        let page_size = geometry.dblk_page_size(entry_size as usize);
        let address = block.saturating_add(after_offset + CHECKSUM as u64 + page * page_size);
        self.in_page((map, first_bit + page), address, per_page, place.offset_in_dblk % per_page)
    }
}

/// Looks a chunk up in a fixed or an extensible array.
pub(crate) fn find(
    index: &Index,
    view: &mut FileView,
    chunk: &[u64],
) -> Result<Option<IndexEntry>> {
    let slot = Search::run(index, view, chunk, false)?;
    slot.map(|slot| slot.read(view, |view, fields| index.read_entry(view, fields))).transpose()
}

/// Stores a chunk's entry, and makes any blocks that are missing on the way.
pub(crate) fn insert(
    index: &Index,
    view: &mut FileView,
    chunk: &[u64],
    entry: IndexEntry,
) -> Result<()> {
    let (bytes, slot) = (index.entry_bytes(view, entry)?, Search::run(index, view, chunk, true)?);
    slot.expect("the search has made what was missing").write(view, &bytes)
}
