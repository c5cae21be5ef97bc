//! A group's links, in each of the three ways that they are stored.

use std::collections::HashSet;

use rust_hdf5::format::btree_v1::BTreeV1Node;
use rust_hdf5::format::chunk_index::btree_v2::{Bt2Header, find_record};
use rust_hdf5::format::dense_link::{name_hash, read_dense_links};
use rust_hdf5::format::fractal_heap::{FractalHeapHeader, HeapId, read_object};
use rust_hdf5::format::messages::link::{LinkMessage, LinkTarget};
use rust_hdf5::format::messages::link_info::LinkInfoMessage;
use rust_hdf5::format::messages::{MSG_LINK, MSG_LINK_INFO, MSG_SYMBOL_TABLE};
use rust_hdf5::format::superblock::SymbolTableCache;
use rust_hdf5::format::symbol_table::SymbolTableNode;
use rust_hdf5::format::{FormatError, FormatResult};

use super::header::Header;
use super::heaps::LocalHeap;
use crate::array::hdf5::bytes::Fields;
use crate::array::hdf5::file::Image;
use crate::error::{Error, Result};

/// Finds one link of the group at `address`. A dataset has none.
pub fn find_link(image: &mut Image, address: u64, name: &str) -> Result<Option<LinkTarget>> {
    Ok(search(image, address, Some(name))?
        .into_iter()
        .find(|(found, _)| found == name)
        .map(|(_, target)| target))
}

/// All links of the group at `address`, in the order of their names.
pub fn links_of(image: &mut Image, address: u64) -> Result<Vec<(String, LinkTarget)>> {
    let mut links = search(image, address, None)?;
    links.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(links)
}

/// Whether the group notes the order in which its links were made, as all of NetCDF's do.
pub fn tracks_link_order(image: &mut Image, address: u64) -> Result<bool> {
    let header = Header::read(image, address)?;
    Ok(link_info(image, &header)?.is_some_and(|info| info.max_creation_order.is_some()))
}

fn link_info(image: &mut Image, header: &Header) -> Result<Option<LinkInfoMessage>> {
    let Some(bytes) = header.find(image, MSG_LINK_INFO)? else { return Ok(None) };
    Ok(Some(LinkInfoMessage::decode(&bytes, &image.widths())?.0))
}

/// With a name, it may leave out the links that have another.
fn search(
    image: &mut Image,
    address: u64,
    name: Option<&str>,
) -> Result<Vec<(String, LinkTarget)>> {
    let (header, widths) = (Header::read(image, address)?, image.widths());
    if let Some(table) = header.find(image, MSG_SYMBOL_TABLE)? {
        let mut fields = Fields(&table);
        let (tree, heap) =
            (fields.address(widths.sizeof_addr)?, fields.address(widths.sizeof_addr)?);
        return in_symbol_table(image, tree, heap, name);
    }
    let links = match (link_info(image, &header)?.filter(LinkInfoMessage::is_dense), name) {
        (Some(info), Some(name)) => {
            image.parse(|image, _| find_dense(image, &info, name))?.into_iter().collect()
        }
        (Some(info), None) => {
            image.parse(|image, widths| read_dense_links(&info, widths, image)?.whole())?
        }
        (None, _) => {
            let messages = header.messages.iter().filter(|message| message.kind == MSG_LINK);
            messages
                .map(|message| Ok(LinkMessage::decode(&message.bytes, &widths)?.0))
                .collect::<Result<Vec<_>>>()?
        }
    };
    Ok(links.into_iter().map(|link| (link.name, link.target)).collect())
}

/// The index is ordered by the hash of a name, and then by the name.
fn find_dense(
    image: &mut Image,
    info: &LinkInfoMessage,
    name: &str,
) -> FormatResult<Option<LinkMessage>> {
    use rust_hdf5::format::BlockReader;
    let widths = &image.widths();
    let heap = FractalHeapHeader::read(info.fractal_heap_address, widths, image)?;
    let index = Bt2Header::decode(
        &image.read_block(info.name_btree_address, Bt2Header::disk_size(widths) as u64)?,
        widths,
    )?;
    let mut last = None;
    let compare = |image: &mut Image, record: &[u8]| {
        let (hash, id) = record
            .split_first_chunk()
            .ok_or(FormatError::BufferTooShort { needed: 4, available: record.len() })?;
        match name_hash(name).cmp(&u32::from_le_bytes(*hash)) {
            std::cmp::Ordering::Equal => {
                let bytes = read_object(&HeapId::parse(id, &heap, widths)?, &heap, widths, image)?;
                Ok(name.cmp(&last.insert(LinkMessage::decode(&bytes, widths)?.0).name))
            }
            unequal => FormatResult::Ok(unequal),
        }
    };
    Ok(find_record(&index, widths, image, compare)?.and(last))
}

fn in_symbol_table(
    image: &mut Image,
    tree: u64,
    heap: u64,
    name: Option<&str>,
) -> Result<Vec<(String, LinkTarget)>> {
    let (names, sizes) = (LocalHeap::read(image, heap)?, image.superblock.tree_sizes);
    let (address_width, size_width) =
        (image.widths().sizeof_addr.into(), image.widths().sizeof_size.into());
    let text_at =
        |offset| names.name_at(offset).map(|name| String::from_utf8_lossy(name).into_owned());
    let (mut pending, mut seen, mut links) = (vec![(tree, false)], HashSet::new(), Vec::new());
    while let Some((address, is_leaf)) = pending.pop() {
        if !seen.insert(address) {
            return Err(Error::damaged("a group's index leads in a circle"));
        }
        if is_leaf {
            let bytes = image.read_up_to(
                address,
                sizes.symbol_table_node_size(address_width, size_width) as u64,
            )?;
            for entry in SymbolTableNode::decode(
                &bytes,
                address_width,
                size_width,
                sizes.sym_leaf_max_entries(),
            )?
            .entries
            {
                let target = match entry.cache {
                    SymbolTableCache::SoftLink { value_offset } => {
                        LinkTarget::Soft { target: text_at(value_offset.into())? }
                    }
                    _ => LinkTarget::Hard { address: entry.obj_header_addr },
                };
                links.push((text_at(entry.name_offset)?, target));
            }
            continue;
        }
        let bytes = image
            .read_up_to(address, sizes.snode_btree_node_size(address_width, size_width) as u64)?;
        let node =
            BTreeV1Node::decode(&bytes, address_width, size_width, sizes.snode_max_entries())?;
        // A child has the names after the key before it, up to the key behind it.
        for (&child, &last) in node.children.iter().zip(node.keys.iter().skip(1)) {
            let last = names.name_at(last)?;
            if name.is_none_or(|name| name.as_bytes() <= last) {
                pending.push((child, node.level == 0));
                if name.is_some() {
                    break;
                }
            }
        }
    }
    Ok(links)
}
