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

use super::header::{Header, Message};
use super::heaps::LocalHeap;
use crate::array::format::hdf5::bytes::FieldReader;
use crate::array::format::hdf5::file::FileView;
use crate::error::{Error, Result};

/// Finds one link of the group at `address`. A dataset has none.
pub(crate) fn find_link(
    view: &mut FileView,
    address: u64,
    name: &str,
) -> Result<Option<LinkTarget>> {
    let mut links = search(view, address, Some(name))?.into_iter();
    Ok(links.find(|(found, _)| found == name).map(|(_, target)| target))
}

/// Returns all links of the group at `address`, in the order of their names.
pub(crate) fn links_of(view: &mut FileView, address: u64) -> Result<Vec<(String, LinkTarget)>> {
    let mut links = search(view, address, None)?;
    links.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(links)
}

/// Returns whether the group records the creation order of its links, as all of NetCDF's do.
pub(crate) fn tracks_link_order(view: &mut FileView, address: u64) -> Result<bool> {
    let header = Header::read(view, address)?;
    Ok(link_info(view, &header)?.is_some_and(|info| info.max_creation_order.is_some()))
}

fn link_info(view: &mut FileView, header: &Header) -> Result<Option<LinkInfoMessage>> {
    let Some(bytes) = header.find(view, MSG_LINK_INFO)? else { return Ok(None) };
    Ok(Some(LinkInfoMessage::decode(&bytes, &view.widths())?.0))
}

/// Returns a group's links. With a `name`, links that have another name may be left out.
fn search(
    view: &mut FileView,
    address: u64,
    name: Option<&str>,
) -> Result<Vec<(String, LinkTarget)>> {
    let (header, widths) = (Header::read(view, address)?, view.widths());
    if let Some(table) = header.find(view, MSG_SYMBOL_TABLE)? {
        let mut fields = FieldReader(&table);
        let (tree, heap) =
            (fields.address(widths.sizeof_addr)?, fields.address(widths.sizeof_addr)?);
        return in_symbol_table(view, tree, heap, name);
    }
    let links = match (link_info(view, &header)?.filter(LinkInfoMessage::is_dense), name) {
        (Some(info), Some(name)) => {
            view.parse(|view, _| find_dense(view, &info, name))?.into_iter().collect()
        }
        (Some(info), None) => {
            view.parse(|view, widths| read_dense_links(&info, widths, view)?.whole())?
        }
        (None, _) => {
            let messages = header.messages.iter().filter(|message| message.kind == MSG_LINK);
            let decode = |message: &Message| Ok(LinkMessage::decode(&message.bytes, &widths)?.0);
            messages.map(decode).collect::<Result<Vec<_>>>()?
        }
    };
    Ok(links.into_iter().map(|link| (link.name, link.target)).collect())
}

/// Finds a link in dense storage, whose index is ordered by a name's hash and then by the name.
fn find_dense(
    view: &mut FileView,
    info: &LinkInfoMessage,
    name: &str,
) -> FormatResult<Option<LinkMessage>> {
    use rust_hdf5::format::BlockReader;
    let widths = &view.widths();
    let heap = FractalHeapHeader::read(info.fractal_heap_address, widths, view)?;
    let index = view.read_block(info.name_btree_address, Bt2Header::disk_size(widths) as u64)?;
    let index = Bt2Header::decode(&index, widths)?;
    let mut last = None;
    let compare = |view: &mut FileView, record: &[u8]| {
        let (hash, id) = record
            .split_first_chunk()
            .ok_or(FormatError::BufferTooShort { needed: 4, available: record.len() })?;
        match name_hash(name).cmp(&u32::from_le_bytes(*hash)) {
            std::cmp::Ordering::Equal => {
                let bytes = read_object(&HeapId::parse(id, &heap, widths)?, &heap, widths, view)?;
                Ok(name.cmp(&last.insert(LinkMessage::decode(&bytes, widths)?.0).name))
            }
            unequal => FormatResult::Ok(unequal),
        }
    };
    Ok(find_record(&index, widths, view, compare)?.and(last))
}

fn in_symbol_table(
    view: &mut FileView,
    tree: u64,
    heap: u64,
    name: Option<&str>,
) -> Result<Vec<(String, LinkTarget)>> {
    let (names, sizes) = (LocalHeap::read(view, heap)?, view.superblock.tree_sizes);
    let (address_width, size_width) =
        (view.widths().sizeof_addr.into(), view.widths().sizeof_size.into());
    let text_at =
        |offset| names.name_at(offset).map(|name| String::from_utf8_lossy(name).into_owned());
    let (mut pending, mut seen, mut links) = (vec![(tree, false)], HashSet::new(), Vec::new());
    while let Some((address, is_leaf)) = pending.pop() {
        if !seen.insert(address) {
            return Err(Error::damaged("a group's index leads in a circle"));
        }
        if is_leaf {
            let size = sizes.symbol_table_node_size(address_width, size_width) as u64;
            let (bytes, most) = (view.read_up_to(address, size)?, sizes.sym_leaf_max_entries());
            for entry in SymbolTableNode::decode(&bytes, address_width, size_width, most)?.entries {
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
        let bytes = view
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
