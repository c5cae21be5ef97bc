//! The version 2 B-tree, which indexes a dataset that has several unlimited dimensions.
//!
//! A node can be read only with the count that its parent has. So a changed one goes to a new place, and
//! one write of the header makes all of them count.

use std::sync::Arc;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::chunk_index::btree_v2::{
    BT2_TYPE_CHUNK_FILT, BT2_TYPE_CHUNK_UNFILT, Bt2Geometry, Bt2Header, Bt2InternalNode,
    Bt2LeafNode,
};
use rust_hdf5::format::messages::data_layout::Bt2Params;

use super::{Entry, Index, damaged};
use crate::array::hdf5::bytes::Fields;
use crate::array::hdf5::file::Image;
use crate::error::Result;

/// A node, as its parent or the header names it.
#[derive(Clone, Copy)]
struct Pointer {
    address: u64,
    records: u16,
    /// With those of all nodes below it.
    all_records: u64,
}

/// Each record is an entry, and then the chunk's place. A leaf has no children.
#[derive(Clone, Default)]
struct Node {
    records: Vec<Vec<u8>>,
    children: Vec<Pointer>,
}

/// The record between a node and its new sibling, and that sibling.
type Split = (Vec<u8>, Pointer);

struct Tree<'a> {
    index: &'a Index<'a>,
    header: Bt2Header,
    /// It reaches one level higher than the tree, for a split of the root.
    geometry: Bt2Geometry,
    entry_size: usize,
}

impl<'a> Tree<'a> {
    fn of(index: &'a Index, image: &mut Image, header: Bt2Header) -> Result<Self> {
        const DEEPEST: u16 = 16;
        let entry_size = usize::from(index.entry_size(image));
        let record_size = entry_size + 8 * index.chunking.shape.len();
        let is_sound = usize::from(header.record_size) == record_size
            && header.depth < DEEPEST
            && (4 * record_size..=1 << 20).contains(&(header.node_size as usize));
        is_sound.then_some(()).ok_or_else(damaged)?;
        let geometry = Bt2Geometry::new(
            header.node_size,
            header.record_size,
            header.depth + 1,
            image.widths().sizeof_addr,
        );
        Ok(Self { index, header, geometry, entry_size })
    }

    fn read_header(index: &'a Index, image: &mut Image) -> Result<Self> {
        let bytes = image
            .read_sealed(index.chunking.address, Bt2Header::disk_size(&image.widths()) as u64)?;
        Self::of(index, image, Bt2Header::decode(&bytes, &image.widths())?)
    }

    fn root(&self) -> Pointer {
        let Bt2Header { root_node_addr, num_records_in_root, total_num_records, .. } = self.header;
        Pointer {
            address: root_node_addr,
            records: num_records_in_root,
            all_records: total_num_records,
        }
    }

    fn read(&self, image: &mut Image, at: Pointer, depth: u16) -> Result<Arc<Node>> {
        let size = self.header.record_size;
        let node = image.cached(at.address, |image| {
            let bytes = image.read_up_to(at.address, self.header.node_size.into())?;
            let cut = |records: Vec<u8>| records.chunks(size.into()).map(Vec::from).collect();
            if depth == 0 {
                return Ok(Node {
                    records: cut(Bt2LeafNode::decode(&bytes, at.records, size)?.record_data),
                    children: Vec::new(),
                });
            }
            let (count_width, total_width) =
                (self.geometry.max_nrec_size, self.geometry.child_total_size(depth));
            let found = Bt2InternalNode::decode(
                &bytes,
                &image.widths(),
                depth,
                at.records,
                size,
                count_width,
                total_width,
            )?;
            let child = |(at, (&address, &records)): (usize, (&u64, &u16))| {
                let total = found.child_total_nrecords.get(at).filter(|_| depth > 1);
                Pointer { address, records, all_records: total.copied().unwrap_or(records.into()) }
            };
            let children = found
                .child_addrs
                .iter()
                .zip(&found.child_nrecords)
                .enumerate()
                .map(child)
                .collect();
            Ok(Node { records: cut(found.record_data), children })
        })?;
        (node.children.is_empty() == (depth == 0)).then_some(node).ok_or_else(damaged)
    }

    /// Writes a node in place of that at `address`, which may be undefined.
    fn write(&self, image: &mut Image, address: u64, depth: u16, node: Node) -> Result<Pointer> {
        let Bt2Header { record_type, record_size, node_size, .. } = self.header;
        let address = match address {
            UNDEF_ADDR => image.allocate(node_size.into())?,
            _ if image.file.has_change_at(image.superblock.base + address) => address,
            _ => {
                image.range_of(address, node_size.into())?;
                image.free(address..address + u64::from(node_size));
                image.allocate(node_size.into())?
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
                &image.widths(),
                depth,
                self.geometry.max_nrec_size,
                self.geometry.child_total_size(depth),
            ),
        };
        let all_records =
            u64::from(num_records) + each().map(|child| child.all_records).sum::<u64>();
        image.replace(address, node, &bytes, 1);
        Ok(Pointer { address, records: num_records, all_records })
    }

    /// The position of the chunk's record, or of the child that would have it.
    fn search(&self, node: &Node, chunk: &[u64]) -> Result<usize, usize> {
        node.records.binary_search_by(|record| {
            record[self.entry_size..]
                .as_chunks()
                .0
                .iter()
                .map(|&at| u64::from_le_bytes(at))
                .cmp(chunk.iter().copied())
        })
    }

    /// Returns the node as it is now.
    fn insert_below(
        &self,
        image: &mut Image,
        (at, depth): (Pointer, u16),
        chunk: &[u64],
        record: Vec<u8>,
    ) -> Result<(Pointer, Option<Split>)> {
        let mut node = if at.address == UNDEF_ADDR {
            Node::default()
        } else {
            Node::clone(&*self.read(image, at, depth)?)
        };
        match self.search(&node, chunk) {
            Ok(position) => node.records[position] = record,
            Err(position) if depth == 0 => node.records.insert(position, record),
            Err(position) => {
                let split;
                (node.children[position], split) =
                    self.insert_below(image, (node.children[position], depth - 1), chunk, record)?;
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
            split = node.records.pop().zip(Some(self.write(
                image,
                UNDEF_ADDR,
                depth,
                Node { records, children },
            )?));
        }
        Ok((self.write(image, at.address, depth, node)?, split))
    }
}

pub fn find(index: &Index, image: &mut Image, chunk: &[u64]) -> Result<Option<Entry>> {
    let tree = Tree::read_header(index, image)?;
    let mut at = tree.root();
    for depth in (0..=tree.header.depth).rev().take_while(|_| tree.root().address != UNDEF_ADDR) {
        let node = tree.read(image, at, depth)?;
        match tree.search(&node, chunk) {
            Ok(position) => {
                return tree
                    .index
                    .read_entry(image, &mut Fields(&node.records[position]))
                    .map(Some);
            }
            Err(position) => at = node.children.get(position).copied().unwrap_or(at),
        }
    }
    Ok(None)
}

pub fn insert(
    index: &Index,
    image: &mut Image,
    sizes: &Bt2Params,
    chunk: &[u64],
    entry: Entry,
) -> Result<()> {
    let mut record = index.entry_bytes(image, entry)?;
    record.extend(chunk.iter().flat_map(|at| at.to_le_bytes()));
    let (mut address, widths) = (index.chunking.address, image.widths());
    let mut tree = if address == UNDEF_ADDR {
        address = image.allocate_new(Bt2Header::disk_size(&widths) as u64)?;
        index.storage.set_address(image, &[], address)?;
        let header = Bt2Header {
            record_type: if index.is_filtered() {
                BT2_TYPE_CHUNK_FILT
            } else {
                BT2_TYPE_CHUNK_UNFILT
            },
            record_size: record.len() as u16,
            node_size: sizes.node_size,
            split_percent: sizes.split_percent,
            merge_percent: sizes.merge_percent,
            ..Bt2Header::new_for_chunks(&widths, chunk.len())
        };
        Tree::of(index, image, header)?
    } else {
        Tree::read_header(index, image)?
    };
    let (mut root, split) =
        tree.insert_below(image, (tree.root(), tree.header.depth), chunk, record)?;
    if let Some((middle, sibling)) = split {
        tree.header.depth += 1;
        root = tree.write(
            image,
            UNDEF_ADDR,
            tree.header.depth,
            Node { records: vec![middle], children: vec![root, sibling] },
        )?;
    }
    let header = Bt2Header {
        root_node_addr: root.address,
        num_records_in_root: root.records,
        total_num_records: root.all_records,
        ..tree.header
    };
    image.write_sealed(address, header.encode(&widths), 2);
    Ok(())
}
