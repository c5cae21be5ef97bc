//! Reading a file's metadata. rust-hdf5 decodes each structure, and this module follows their addresses.

mod attributes;
mod datatype;
mod header;
mod heaps;
mod links;
mod storage;

use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::messages::superblock_ext::{
    BtreeKMessage, FileSpaceInfoMessage, FileSpaceStrategy,
};
use rust_hdf5::format::messages::{MSG_BTREE_K, MSG_DRIVER_INFO, MSG_FILE_SPACE_INFO};

pub use self::attributes::{Attribute, attributes_of};
pub use self::datatype::{Packing, Stored};
pub use self::header::{Header, ObjectKind};
pub use self::heaps::global_heap_object;
pub use self::links::{find_link, links_of, tracks_link_order};
pub use self::storage::{Chunking, IndexKind, Layout, Segment, Storage};
use super::file::Image;
use crate::error::{Error, Result};

/// Applies what the superblock's extension says, and refuses what would make the file read wrongly.
pub fn read_extension(image: &mut Image) -> Result<()> {
    const MSG_CACHE_IMAGE: u16 = 0x18;
    if image.superblock.extension == UNDEF_ADDR {
        return Ok(());
    }
    for message in &Header::read(image, image.superblock.extension)?.messages {
        match message.kind {
            MSG_BTREE_K => {
                let (found, sizes) =
                    (BtreeKMessage::decode(&message.bytes)?, &mut image.superblock.tree_sizes);
                (sizes.sym_leaf_k, sizes.snode_internal_k, sizes.chunk_internal_k) =
                    (found.sym_leaf_k, found.snode_internal_k, found.chunk_internal_k);
            }
            MSG_FILE_SPACE_INFO => {
                let found = FileSpaceInfoMessage::decode(&message.bytes, &image.widths())?;
                let is_paged = found.strategy == FileSpaceStrategy::Page;
                image.page_size =
                    Some(found.page_size).filter(|size| is_paged && (1..=1 << 30).contains(size));
            }
            MSG_DRIVER_INFO => {
                return Err(Error::unavailable(
                    "an HDF5 file that is split among several is not supported",
                ));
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
