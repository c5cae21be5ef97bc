//! The version 2 B-tree, which indexes a dataset that has several unlimited dimensions.
//!
//! A node can be read only with the record count that its parent has. So a changed node goes to a
//! new address, and one write of the header switches to all new nodes at once.

use std::sync::Arc;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::chunk_index::btree_v2::{
    BT2_TYPE_CHUNK_FILT, BT2_TYPE_CHUNK_UNFILT, Bt2Geometry, Bt2Header, Bt2InternalNode,
    Bt2LeafNode,
};
use rust_hdf5::format::messages::data_layout::Bt2Params;

use super::entry::{Index, IndexEntry, damaged_index};
use crate::array::format::hdf5::bytes::FieldReader;
use crate::array::format::hdf5::file::FileView;
use crate::error::Result;

/// A node, as its parent or the header names it.
#[derive(Clone, Copy)]
struct Pointer {
    address: u64,
    records: u16,
    /// The number of records in the node and in all nodes below it.
    all_records: u64,
}

/// A node. Each record is an entry, and then the chunk's position. A leaf has no children.
#[derive(Clone, Default)]
struct Node {
    records: Vec<Vec<u8>>,
    children: Vec<Pointer>,
}

/// The record between a node and its new sibling, and that sibling.
type Split = (Vec<u8>, Pointer);

struct Tree {
    header: Bt2Header,
    /// The node sizes, for one level more than the tree has, so that the root can split.
    geometry: Bt2Geometry,
    entry_size: usize,
}

impl Tree {
    fn of(index: &Index, view: &mut FileView, header: Bt2Header) -> Result<Self> {
        const MAX_DEPTH: u16 = 16;
        let entry_size = usize::from(index.entry_size(view));
        let record_size = entry_size + 8 * index.chunking.shape.len();
        let is_valid = usize::from(header.record_size) == record_size
            && header.depth < MAX_DEPTH
            && (4 * record_size..=1 << 20).contains(&(header.node_size as usize));
        is_valid.then_some(()).ok_or_else(damaged_index)?;
        let (depth, width) = (header.depth + 1, view.widths().sizeof_addr);
        let geometry = Bt2Geometry::new(header.node_size, header.record_size, depth, width);
        Ok(Self { header, geometry, entry_size })
    }

    fn read_header(index: &Index, view: &mut FileView) -> Result<Self> {
        let bytes =
            view.read_checked(index.chunking.address, Bt2Header::disk_size(&view.widths()) as u64)?;
        Self::of(index, view, Bt2Header::decode(&bytes, &view.widths())?)
    }

    fn root(&self) -> Pointer {
        let Bt2Header { root_node_addr: address, num_records_in_root: records, .. } = self.header;
        Pointer { address, records, all_records: self.header.total_num_records }
    }

    fn read(&self, view: &mut FileView, at: Pointer, depth: u16) -> Result<Arc<Node>> {
        let size = self.header.record_size;
        let node = view.cached(at.address, |view| {
            let bytes = view.read_up_to(at.address, self.header.node_size.into())?;
            let cut = |records: Vec<u8>| records.chunks(size.into()).map(Vec::from).collect();
            if depth == 0 {
                let records = cut(Bt2LeafNode::decode(&bytes, at.records, size)?.record_data);
                return Ok(Node { records, children: Vec::new() });
            }
            let (count, total) =
                (self.geometry.max_nrec_size, self.geometry.child_total_size(depth));
            let widths = &view.widths();
            let found =
                Bt2InternalNode::decode(&bytes, widths, depth, at.records, size, count, total)?;
            let child = |(at, (&address, &records)): (usize, (&u64, &u16))| {
                let total = found.child_total_nrecords.get(at).filter(|_| depth > 1);
                Pointer { address, records, all_records: total.copied().unwrap_or(records.into()) }
            };
            let children = found.child_addrs.iter().zip(&found.child_nrecords);
            let children = children.enumerate().map(child).collect();
            Ok(Node { records: cut(found.record_data), children })
        })?;
        (node.children.is_empty() == (depth == 0)).then_some(node).ok_or_else(damaged_index)
    }

    /// Writes a node that replaces the one at `address`, which is undefined for a new node.
    fn write(&self, view: &mut FileView, address: u64, depth: u16, node: Node) -> Result<Pointer> {
        let Bt2Header { record_type, record_size, node_size, .. } = self.header;
        let address = match address {
            UNDEF_ADDR => view.allocate(node_size.into())?,
            _ if view.file.has_change_at(view.superblock.base + address) => address,
            _ => {
                view.range_of(address, node_size.into())?;
                view.free(address..address + u64::from(node_size));
                view.allocate(node_size.into())?
            }
        };
        let (record_data, num_records) = (node.records.concat(), node.records.len() as u16);
        let each = || node.children.iter();
        let bytes = match depth {
            0 => Bt2LeafNode { record_type, record_data, num_records, record_size }.encode(),
            _ => Bt2InternalNode {
                record_type,
                record_data,
                num_records,
                record_size,
                child_addrs: each().map(|child| child.address).collect(),
                child_nrecords: each().map(|child| child.records).collect(),
                child_total_nrecords: each().map(|child| child.all_records).collect(),
            }
            .encode(
                &view.widths(),
                depth,
                self.geometry.max_nrec_size,
                self.geometry.child_total_size(depth),
            ),
        };
        let all_records =
            u64::from(num_records) + each().map(|child| child.all_records).sum::<u64>();
        view.replace(address, node, &bytes, 1);
        Ok(Pointer { address, records: num_records, all_records })
    }

    /// The position of the chunk's record, or of the child that would have it.
    fn search(&self, node: &Node, chunk: &[u64]) -> Result<usize, usize> {
        node.records.binary_search_by(|record| {
            let words = record[self.entry_size..].as_chunks().0.iter();
            words.map(|&at| u64::from_le_bytes(at)).cmp(chunk.iter().copied())
        })
    }

    /// Inserts below a node. Returns the node's new pointer, and its new sibling if it has split.
    fn insert_below(
        &self,
        view: &mut FileView,
        (at, depth): (Pointer, u16),
        chunk: &[u64],
        record: Vec<u8>,
    ) -> Result<(Pointer, Option<Split>)> {
        let mut node = match at.address {
            UNDEF_ADDR => Node::default(),
            _ => Node::clone(&*self.read(view, at, depth)?),
        };
        match self.search(&node, chunk) {
            Ok(position) => node.records[position] = record,
            Err(position) if depth == 0 => node.records.insert(position, record),
            Err(position) => {
                let split;
                (node.children[position], split) =
                    self.insert_below(view, (node.children[position], depth - 1), chunk, record)?;
                if let Some((middle, sibling)) = split {
                    node.records.insert(position, middle);
                    node.children.insert(position + 1, sibling);
                }
            }
        }
        let mut split = None;
        if node.records.len() as u64 > self.geometry.node_info[usize::from(depth)].max_nrec {
            let kept = node.records.len() / 2;
            let records = node.records.split_off(kept + 1);
            let children = node.children.split_off(node.children.len().min(kept + 1));
            let sibling = self.write(view, UNDEF_ADDR, depth, Node { records, children })?;
            split = node.records.pop().zip(Some(sibling));
        }
        Ok((self.write(view, at.address, depth, node)?, split))
    }
}

/// Looks a chunk up in the tree.
pub(crate) fn find(
    index: &Index,
    view: &mut FileView,
    chunk: &[u64],
) -> Result<Option<IndexEntry>> {
    let tree = Tree::read_header(index, view)?;
    let mut at = tree.root();
    for depth in (0..=tree.header.depth).rev().take_while(|_| tree.root().address != UNDEF_ADDR) {
        let node = tree.read(view, at, depth)?;
        match tree.search(&node, chunk) {
            Ok(found) => {
                return index.read_entry(view, &mut FieldReader(&node.records[found])).map(Some);
            }
            Err(position) => at = node.children.get(position).copied().unwrap_or(at),
        }
    }
    Ok(None)
}

/// Stores a chunk's entry, and makes the tree if the dataset has none yet.
pub(crate) fn insert(
    index: &Index,
    view: &mut FileView,
    sizes: &Bt2Params,
    chunk: &[u64],
    entry: IndexEntry,
) -> Result<()> {
    let mut record = index.entry_bytes(view, entry)?;
    record.extend(chunk.iter().flat_map(|at| at.to_le_bytes()));
    let (mut address, widths) = (index.chunking.address, view.widths());
    let mut tree = if address == UNDEF_ADDR {
        address = view.allocate_new(Bt2Header::disk_size(&widths) as u64)?;
        index.storage.set_address(view, &[], address)?;
        let kinds = [BT2_TYPE_CHUNK_UNFILT, BT2_TYPE_CHUNK_FILT];
        let header = Bt2Header {
            record_type: kinds[usize::from(index.is_filtered())],
            record_size: record.len() as u16,
            node_size: sizes.node_size,
            split_percent: sizes.split_percent,
            merge_percent: sizes.merge_percent,
            ..Bt2Header::new_for_chunks(&widths, chunk.len())
        };
        Tree::of(index, view, header)?
    } else {
        Tree::read_header(index, view)?
    };
    let (mut root, split) =
        tree.insert_below(view, (tree.root(), tree.header.depth), chunk, record)?;
    if let Some((middle, sibling)) = split {
        tree.header.depth += 1;
        let node = Node { records: vec![middle], children: vec![root, sibling] };
        root = tree.write(view, UNDEF_ADDR, tree.header.depth, node)?;
    }
    let header = Bt2Header {
        root_node_addr: root.address,
        num_records_in_root: root.records,
        total_num_records: root.all_records,
        ..tree.header
    };
    view.write_checked(address, header.encode(&widths), 2);
    Ok(())
}
