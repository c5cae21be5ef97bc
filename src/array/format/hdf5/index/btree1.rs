//! The version 1 B-tree, which is the default of h5py and of NetCDF.
//!
//! A child has the chunks from the key before it up to the key after it. A parent changes before
//! its child does, and no node loses children in place, so the tree is valid throughout a commit.

use std::sync::Arc;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::btree_v1::{ChunkBTreeV1Node as Node, ChunkKey as Key};

use super::entry::{Index, IndexEntry, damaged_index};
use crate::array::format::hdf5::file::{FileView, WriteOrder};
use crate::error::{Error, Result};

/// Returns a chunk's key: the indices of its first element, and then a 0.
fn offsets_of(index: &Index, chunk: &[u64]) -> Vec<u64> {
    chunk.iter().zip(&index.chunking.shape).map(|(at, size)| at * size).chain([0]).collect()
}

fn node_size(index: &Index, view: &FileView) -> usize {
    let width = view.widths().sizeof_addr.into();
    view.superblock.tree_sizes.chunk_btree_node_size(width, index.chunking.shape.len())
}

/// Reads and checks a node, which must have this `level` unless it is the root.
fn read(index: &Index, view: &mut FileView, address: u64, level: Option<u8>) -> Result<Arc<Node>> {
    let shape = &index.chunking.shape;
    let node = view.cached(address, |view| {
        let bytes = view.read_up_to(address, node_size(index, view) as u64)?;
        let most = view.superblock.tree_sizes.chunk_max_entries();
        let node = Node::decode(&bytes, view.widths().sizeof_addr.into(), shape.len(), most)?;
        // Nothing else would tell a damaged key from a chunk that was never written.
        let is_on_grid =
            |key: &Key| key.offsets.iter().zip(shape).all(|(offset, size)| offset % size == 0);
        let is_valid = node.keys.is_sorted_by(|one, next| one.offsets < next.offsets)
            && node.keys.iter().take(node.children.len()).all(is_on_grid);
        is_valid.then_some(node).ok_or_else(damaged_index)
    })?;
    let suits = level.is_none_or(|level| node.level == level && !node.children.is_empty());
    suits.then_some(node).ok_or_else(damaged_index)
}

fn write(index: &Index, view: &mut FileView, address: u64, mut node: Node) -> Result<()> {
    node.entries_used = node.children.len() as u16;
    let bytes = node.encode(node_size(index, view), view.widths().sizeof_addr.into())?;
    let order = 256 - WriteOrder::from(node.level);
    view.replace(address, node, &bytes, order);
    Ok(())
}

/// How many of the node's children start at or before these offsets.
fn count_up_to(node: &Node, offsets: &[u64]) -> usize {
    node.keys[..node.children.len()].partition_point(|key| key.offsets[..] <= *offsets)
}

/// Looks a chunk up in the tree.
pub(crate) fn find(
    index: &Index,
    view: &mut FileView,
    chunk: &[u64],
) -> Result<Option<IndexEntry>> {
    let (offsets, mut node) =
        (offsets_of(index, chunk), read(index, view, index.chunking.address, None)?);
    loop {
        let Some(at) = count_up_to(&node, &offsets).checked_sub(1) else { return Ok(None) };
        let (key, address) = (&node.keys[at], node.children[at]);
        if node.level == 0 {
            let entry =
                IndexEntry { address, size: key.chunk_size.into(), skipped: key.filter_mask };
            return Ok((key.offsets == offsets).then_some(entry));
        }
        node = read(index, view, address, Some(node.level - 1))?;
    }
}

/// Stores a chunk's entry, and makes the tree if the dataset has none yet.
pub(crate) fn insert(
    index: &Index,
    view: &mut FileView,
    chunk: &[u64],
    entry: IndexEntry,
) -> Result<()> {
    let too_large = |_| Error::invalid("the chunk is too large for its index");
    let chunk_size = entry.size.try_into().map_err(too_large)?;
    let key = Key { chunk_size, filter_mask: entry.skipped, offsets: offsets_of(index, chunk) };
    let mut root = index.chunking.address;
    if root == UNDEF_ADDR {
        root = view.allocate_new(node_size(index, view) as u64)?;
        write(index, view, root, new_root(0, vec![key.clone()], Vec::new()))?;
        index.storage.set_address(view, &[], root)?;
    }
    insert_below(index, view, (root, None), &key, entry.address).map(drop)
}

/// The addresses of the two halves of a node, and the first key of the second.
type Split = (u64, Key, u64);

/// Inserts below a node, and returns the halves if the node has split. The root has no `level`.
fn insert_below(
    index: &Index,
    view: &mut FileView,
    (address, level): (u64, Option<u8>),
    key: &Key,
    chunk: u64,
) -> Result<Option<Split>> {
    let old = read(index, view, address, level)?;
    let count = count_up_to(&old, &key.offsets);
    let is_last =
        old.keys.last().is_none_or(|bound| bound.offsets <= key.offsets) || old.children.is_empty();
    let mut moved = None;
    let added = match old.level.checked_sub(1) {
        Some(level) => {
            let at = count.saturating_sub(1);
            let child = *old.children.get(at).ok_or_else(damaged_index)?;
            let sibling = insert_below(index, view, (child, Some(level)), key, chunk)?;
            if sibling.is_none() && count > 0 && !is_last {
                return Ok(None);
            }
            moved = sibling.as_ref().map(|&(left, ..)| (at, left));
            sibling.map(|(_, key, right)| (at + 1, (key, right)))
        }
        None if count > 0 && old.keys[count - 1].offsets == key.offsets => None,
        None => Some((count, (key.clone(), chunk))),
    };
    let mut node = Node::clone(&old);
    moved.into_iter().for_each(|(at, left)| node.children[at] = left);
    if is_last {
        let mut bound = Key { chunk_size: 0, filter_mask: 0, ..key.clone() };
        *bound.offsets.last_mut().expect("it ends with the element's") =
            index.storage.stored.size() as u64;
        node.keys.truncate(node.children.len());
        node.keys.push(bound);
    }
    match (node.level, &added) {
        (0, None) => (node.keys[count - 1], node.children[count - 1]) = (key.clone(), chunk),
        (1.., _) if count == 0 => node.keys[0] = key.clone(),
        _ => {}
    }
    let Some((at, (new_key, child))) = added else {
        return write(index, view, address, node).map(|()| None);
    };
    node.keys.insert(at, new_key);
    node.children.insert(at, child);
    if node.children.len() <= view.superblock.tree_sizes.chunk_max_entries().into() {
        return write(index, view, address, node).map(|()| None);
    }
    // Chunks mostly come in order, which then leaves the nodes full.
    let kept = if at + 1 == node.children.len() { at } else { node.children.len() / 2 };
    split(index, view, (address, level.is_none()), node, kept)
}

fn split(
    index: &Index,
    view: &mut FileView,
    (address, is_root): (u64, bool),
    mut left: Node,
    kept: usize,
) -> Result<Option<Split>> {
    let size = node_size(index, view) as u64;
    // The root keeps its address, which the dataset's header has.
    let moves = is_root || (kept + 1 < left.children.len() && !view.is_uncommitted(address));
    let (left_address, right_address) =
        (if moves { view.allocate_new(size)? } else { address }, view.allocate_new(size)?);
    let (keys, children) = (left.keys.split_off(kept), left.children.split_off(kept));
    left.keys.push(keys[0].clone());
    let right = Node { keys, children, left_sibling: left_address, ..left };
    left.right_sibling = right_address;
    // After a kill, a neighbour may still point at the old node, so its space is never freed.
    if right.right_sibling != UNDEF_ADDR {
        let next = Node::clone(&*read(index, view, right.right_sibling, Some(right.level))?);
        write(index, view, right.right_sibling, Node { left_sibling: right_address, ..next })?;
    }
    if moves && left.left_sibling != UNDEF_ADDR {
        let previous = Node::clone(&*read(index, view, left.left_sibling, Some(left.level))?);
        write(index, view, left.left_sibling, Node { right_sibling: left_address, ..previous })?;
    }
    let bounds = [left.keys.first(), right.keys.first(), right.keys.last()]
        .map(|key| key.expect("each half has keys").clone());
    let level = left.level + 1;
    write(index, view, left_address, left).and(write(index, view, right_address, right))?;
    if !is_root {
        return Ok(Some((left_address, bounds[1].clone(), right_address)));
    }
    let root = new_root(level, bounds.into(), vec![left_address, right_address]);
    write(index, view, address, root).map(|()| None)
}

fn new_root(level: u8, keys: Vec<Key>, children: Vec<u64>) -> Node {
    let (left_sibling, right_sibling) = (UNDEF_ADDR, UNDEF_ADDR);
    Node { level, entries_used: children.len() as u16, left_sibling, right_sibling, keys, children }
}
