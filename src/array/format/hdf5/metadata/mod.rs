//! Reading a file's metadata. rust-hdf5 decodes each structure, and this module follows their addresses.

mod attributes;
mod datatype;
mod header;
mod heaps;
mod links;
mod storage;
mod stored_type;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::messages::superblock_ext::{
    BtreeKMessage, FileSpaceInfoMessage, FileSpaceStrategy,
};
use rust_hdf5::format::messages::{MSG_BTREE_K, MSG_DRIVER_INFO, MSG_FILE_SPACE_INFO};

pub(crate) use self::attributes::{Attribute, attributes_of};
pub(crate) use self::datatype::{Packing, StoredNumber};
pub(crate) use self::header::{Header, ObjectKind};
pub(crate) use self::heaps::global_heap_object;
pub(crate) use self::links::{find_link, links_of, tracks_link_order};
pub(crate) use self::storage::{Chunking, DatasetStorage, ExternalSegment, IndexKind, Layout};
use super::bytes::le_bytes;
use super::file::FileView;
use crate::error::{Error, Result};

/// Applies what the superblock's extension says, and refuses what would make the file read wrongly.
pub(crate) fn read_extension(view: &mut FileView) -> Result<()> {
    const MSG_CACHE_IMAGE: u16 = 0x18;
    if view.superblock.extension == UNDEF_ADDR {
        return Ok(());
    }
    for message in &Header::read(view, view.superblock.extension)?.messages {
        match message.kind {
            MSG_BTREE_K => {
                let (found, sizes) =
                    (BtreeKMessage::decode(&message.bytes)?, &mut view.superblock.tree_sizes);
                (sizes.sym_leaf_k, sizes.snode_internal_k, sizes.chunk_internal_k) =
                    (found.sym_leaf_k, found.snode_internal_k, found.chunk_internal_k);
            }
            MSG_FILE_SPACE_INFO => {
                let found = FileSpaceInfoMessage::decode(&message.bytes, &view.widths())?;
                if found.persist && message.bytes[0] > 0 {
                    view.on_new_end = drop_free_space;
                }
                let is_paged = found.strategy == FileSpaceStrategy::Page;
                view.page_size =
                    Some(found.page_size).filter(|size| is_paged && (1..=1 << 30).contains(size));
            }
            MSG_DRIVER_INFO => {
                let message = "an HDF5 file that is split among several is not supported";
                return Err(Error::unavailable(message));
            }
            MSG_CACHE_IMAGE => {
                let cached =
                    Error::unavailable("an HDF5 file with a metadata cache image is not supported");
                return Err(cached.with_remedy("remove that with h5clear -m"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Drops a file's persistent free-space lists when its end moves. The lists are at the end, and
/// libhdf5 1.10 cuts off whatever follows them.
fn drop_free_space(view: &mut FileView, end: u64) -> Result<()> {
    const LISTS: usize = 12;
    let widths = view.widths();
    let undefined = std::iter::repeat_n(0xff, LISTS * usize::from(widths.sizeof_addr));
    let bytes: Vec<_> = le_bytes(end, widths.sizeof_addr).chain(undefined).collect();
    let offset = 3 + 2 * usize::from(widths.sizeof_size) + 2;
    let extension = Header::read(view, view.superblock.extension)?;
    extension.patch(view, MSG_FILE_SPACE_INFO, offset, &bytes, 0)
}
