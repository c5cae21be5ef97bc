//! The fixed and the extensible array, which index datasets with no unlimited dimension and with one.
//!
//! Both are blocks of entries and of addresses, each with a checksum. A search either stops at a block
//! that is missing, or makes it.

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::chunk_index::extensible_array::{
    EaDblkPath, EaGeometry, EaLoc, ExtensibleArrayHeader,
};
use rust_hdf5::format::chunk_index::fixed_array::FixedArrayHeader;
use rust_hdf5::format::messages::data_layout::EarrayParams;

use super::{Entry, Index, damaged};
use crate::array::hdf5::bytes::{CHECKSUM, Fields, field};
use crate::array::hdf5::file::{Image, Order};
use crate::array::hdf5::metadata::IndexKind;
use crate::error::Result;

/// A page must be whole before a block says that it is there, and a block before its header does.
const PAGE: Order = 1;
const BLOCK: Order = 2;
const HEADER: Order = 3;

/// A field of a block.
#[derive(Clone, Copy)]
struct Slot {
    block: u64,
    block_size: u64,
    offset: u64,
    order: Order,
}

impl Slot {
    fn read<T>(
        self,
        image: &mut Image,
        read: impl FnOnce(&Image, &mut Fields) -> Result<T>,
    ) -> Result<T> {
        let block = image.read_sealed(self.block, self.block_size)?;
        read(image, &mut Fields(block.get(self.offset as usize..).ok_or_else(damaged)?))
    }

    fn write(self, image: &mut Image, bytes: &[u8]) -> Result<()> {
        let mut block = image.read_sealed(self.block, self.block_size)?.to_vec();
        block[self.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        image.write_sealed(self.block, block, self.order);
        Ok(())
    }

    fn at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }
}

struct Search<'a> {
    index: &'a Index<'a>,
    image: &'a mut Image,
    /// Whether missing blocks are made.
    creates: bool,
    header: u64,
    entry_size: u64,
    address_width: u8,
}

impl<'a> Search<'a> {
    fn run(
        index: &'a Index,
        image: &'a mut Image,
        chunk: &[u64],
        creates: bool,
    ) -> Result<Option<Slot>> {
        let (entry_size, address_width) =
            (index.entry_size(image).into(), image.widths().sizeof_addr);
        let mut search = Self {
            index,
            image,
            creates,
            header: index.chunking.address,
            entry_size,
            address_width,
        };
        match &index.chunking.index {
            IndexKind::ExtensibleArray(sizes) => {
                search.in_extensible(sizes, index.number_of(chunk)?)
            }
            &IndexKind::FixedArray { page_bits } => {
                search.in_fixed(page_bits, index.number_of(chunk)?)
            }
            _ => unreachable!("the index is an array"),
        }
    }

    /// Reads the header, or makes the one that `new` gives. Returns its bytes.
    fn header(
        &mut self,
        size: usize,
        new: impl FnOnce() -> Vec<u8>,
    ) -> Result<std::sync::Arc<[u8]>> {
        if self.header == UNDEF_ADDR {
            self.header = self.image.allocate_new(size as u64)?;
            self.image.write_sealed(self.header, new(), HEADER);
            self.index.storage.set_address(self.image, &[], self.header)?;
        }
        self.image.read_sealed(self.header, size as u64)
    }

    /// The size of what every block starts with.
    fn prefix_size(&self) -> u64 {
        6 + u64::from(self.address_width)
    }

    fn no_entries(&self, count: u64) -> Result<Vec<u8>> {
        Ok(self
            .index
            .entry_bytes(self.image, Entry { address: UNDEF_ADDR, size: 0, skipped: 0 })?
            .repeat(count as usize))
    }

    fn no_addresses(&self, count: u64) -> Vec<u8> {
        vec![0xff; count as usize * usize::from(self.address_width)]
    }

    /// Makes a block that has room for `size` bytes, with any pages.
    fn new_block(&mut self, signature: &[u8; 4], parts: &[&[u8]], size: u64) -> Result<u64> {
        let start: Vec<_> = [0, self.index.is_filtered().into()]
            .into_iter()
            .chain(field(self.header, self.address_width))
            .collect();
        let address = self.image.allocate_new(size)?;
        self.image.write_sealed(
            address,
            [signature, &start[..], &parts.concat(), &[0; CHECKSUM]].concat(),
            BLOCK,
        );
        Ok(address)
    }

    /// The address in a slot, which `make` gives if there is none yet.
    fn follow(
        &mut self,
        slot: Slot,
        make: impl FnOnce(&mut Self) -> Result<u64>,
    ) -> Result<Option<u64>> {
        let width = self.address_width;
        match slot.read(self.image, |_, fields| fields.address(width))? {
            UNDEF_ADDR if self.creates => {
                let address = make(self)?;
                slot.write(self.image, &Vec::from_iter(field(address, width)))
                    .map(|()| Some(address))
            }
            address => Ok(Some(address).filter(|&it| it != UNDEF_ADDR)),
        }
    }

    /// The slot of an entry in a page of `entries`, whose bit in a map says whether it has been written.
    fn in_page(
        &mut self,
        (map, bit): (Slot, u64),
        page: u64,
        entries: u64,
        entry: u64,
    ) -> Result<Option<Slot>> {
        let (byte, mask) = (map.at(map.offset + bit / 8), 0x80 >> (bit % 8));
        let bits = byte.read(self.image, |_, fields| fields.number(1))? as u8;
        let block_size = entries * self.entry_size + CHECKSUM as u64;
        if bits & mask == 0 {
            if !self.creates {
                return Ok(None);
            }
            self.image.range_of(page, block_size)?;
            self.image.write_sealed(
                page,
                [self.no_entries(entries)?, vec![0; CHECKSUM]].concat(),
                PAGE,
            );
            byte.write(self.image, &[bits | mask])?;
        }
        Ok(Some(Slot { block: page, block_size, offset: entry * self.entry_size, order: PAGE }))
    }

    fn in_fixed(&mut self, page_bits: u8, number: u64) -> Result<Option<Slot>> {
        let (index, widths, element_size) =
            (self.index, self.image.widths(), self.entry_size as u8);
        let last: Vec<_> = index
            .storage
            .largest_shape
            .iter()
            .zip(&index.chunking.shape)
            .map(|(all, size)| all.saturating_sub(1) / size)
            .collect();
        let (count, header_size) =
            (index.number_of(&last)? + 1, FixedArrayHeader::disk_size(&widths));
        let wanted = FixedArrayHeader {
            client_id: index.is_filtered().into(),
            element_size,
            max_dblk_page_nelmts_bits: page_bits,
            num_elmts: count,
            data_blk_addr: UNDEF_ADDR,
        };
        let header = FixedArrayHeader::decode(
            &self.header(header_size, || wanted.encode(&widths))?,
            &widths,
        )?;
        let is_sound = (header.element_size, header.num_elmts, header.max_dblk_page_nelmts_bits)
            == (element_size, count, page_bits);
        (is_sound && page_bits < 24 && number < count && count < 1 << 48)
            .then_some(())
            .ok_or_else(damaged)?;

        let (per_page, checksum) = (1 << page_bits, CHECKSUM as u64);
        let pages = if count > per_page { count.div_ceil(per_page) } else { 0 };
        let block_size = self.prefix_size()
            + if pages > 0 { pages.div_ceil(8) } else { count * self.entry_size }
            + checksum;
        let make = |search: &mut Self| match pages {
            0 => search.new_block(b"FADB", &[&search.no_entries(count)?], block_size),
            _ => search.new_block(
                b"FADB",
                &[&vec![0; pages.div_ceil(8) as usize]],
                block_size + count * search.entry_size + pages * checksum,
            ),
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
        self.in_page(
            (start, page),
            address,
            per_page.min(count - page * per_page),
            number % per_page,
        )
    }

    fn in_extensible(&mut self, sizes: &EarrayParams, number: u64) -> Result<Option<Slot>> {
        let &EarrayParams {
            max_nelmts_bits,
            idx_blk_elmts,
            sup_blk_min_data_ptrs,
            data_blk_min_elmts,
            max_dblk_page_nelmts_bits,
        } = sizes;
        let widths = self.image.widths();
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
        (header.raw_elmt_size == new.raw_elmt_size).then_some(()).ok_or_else(damaged)?;
        if !self.creates && (number >= header.max_idx_set || header.idx_blk_addr == UNDEF_ADDR) {
            return Ok(None);
        }
        let geometry = self.image.cached(self.header, |_| {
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
        if let Some(bytes) =
            self.creates.then(|| header.encode(&widths)).filter(|bytes| bytes[..] != *old)
        {
            self.image.write_sealed(self.header, bytes, HEADER);
        }
        Ok(slot)
    }

    /// Counts the blocks that it makes in `header`.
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
            header.idx_blk_addr = self.new_block(
                b"EAIB",
                &[&self.no_entries(own)?, &self.no_addresses(direct + indirect)],
                block_size,
            )?;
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
            EaDblkPath::Direct { .. } if place.paged => return Err(damaged()),
            EaDblkPath::Direct { idx } => (top.at(addresses + idx as u64 * width), None),
            EaDblkPath::ViaSblk { sblk_off, local_dblk, ndblks_in_sblk, sblk_block_offset } => {
                let block_size = geometry.sblk_size(level, self.address_width, bits);
                let map_size = if place.paged { geometry.sblk_page_init_len(level) } else { 0 };
                let make = |search: &mut Self| {
                    (header.num_sblks_created, header.size_sblks_created) =
                        (header.num_sblks_created + 1, header.size_sblks_created + block_size);
                    let offset = Vec::from_iter(field(sblk_block_offset, offset_width));
                    search.new_block(
                        b"EASB",
                        &[
                            &offset,
                            &vec![0; map_size as usize],
                            &search.no_addresses(ndblks_in_sblk as u64),
                        ],
                        block_size,
                    )
                };
                let Some(block) =
                    self.follow(top.at(addresses + (direct + sblk_off as u64) * width), make)?
                else {
                    return Ok(None);
                };
                let map = Slot { block, block_size, offset: after_offset, order: BLOCK };
                let first_bit = place.paged.then(|| local_dblk as u64 * geometry.npages(level));
                (
                    map.at(after_offset + map_size + local_dblk as u64 * width),
                    first_bit.map(|bit| (map, bit)),
                )
            }
        };
        let block_size = geometry.dblk_size(level, self.address_width, bits, entry_size as usize);
        let make = |search: &mut Self| {
            (header.num_dblks_created, header.size_dblks_created) =
                (header.num_dblks_created + 1, header.size_dblks_created + block_size);
            header.num_elmts_realized += place.dblk_nelmts;
            let entries = search.no_entries(if place.paged { 0 } else { place.dblk_nelmts })?;
            search.new_block(
                b"EADB",
                &[&Vec::from_iter(field(place.dblk_block_offset, offset_width)), &entries],
                block_size,
            )
        };
        let Some(block) = self.follow(pointer, make)? else { return Ok(None) };
        let Some((map, first_bit)) = map else {
            return Ok(Some(Slot {
                block,
                block_size,
                offset: after_offset + place.offset_in_dblk * entry_size,
                order: PAGE,
            }));
        };
        let per_page = geometry.dblk_page_nelmts();
        let page = place.offset_in_dblk / per_page;
        let address = block.saturating_add(
            after_offset + CHECKSUM as u64 + page * geometry.dblk_page_size(entry_size as usize),
        );
        self.in_page((map, first_bit + page), address, per_page, place.offset_in_dblk % per_page)
    }
}

pub fn find(index: &Index, image: &mut Image, chunk: &[u64]) -> Result<Option<Entry>> {
    let slot = Search::run(index, image, chunk, false)?;
    slot.map(|slot| slot.read(image, |image, fields| index.read_entry(image, fields))).transpose()
}

pub fn insert(index: &Index, image: &mut Image, chunk: &[u64], entry: Entry) -> Result<()> {
    let (bytes, slot) = (index.entry_bytes(image, entry)?, Search::run(index, image, chunk, true)?);
    slot.expect("the search has made what was missing").write(image, &bytes)
}
