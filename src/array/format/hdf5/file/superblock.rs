//! The superblock: where a file's addresses count from, how wide they are, and where it ends.

use rust_hdf5::format::btree_v1::BTreeV1Config;
use rust_hdf5::format::superblock::{SuperblockV0V1, SuperblockV2V3};
use rust_hdf5::format::{FormatContext, UNDEF_ADDR};

use super::transaction::{Transaction, WriteOrder};
use crate::array::description::Format;
use crate::array::format::file_start::unknown_format;
use crate::array::format::hdf5::bytes::{CHECKSUM, set_checksum};
use crate::error::{Error, Result};

const SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";

/// What the start of a file says about the rest.
pub(crate) struct Superblock {
    /// The superblock's offset, from which all addresses count. A user block lies before it.
    pub base: u64,
    pub widths: FormatContext,
    pub tree_sizes: BTreeV1Config,
    /// The addresses of two object headers, and of the end of the used space.
    pub root: u64,
    pub extension: u64,
    pub end: u64,
    /// Whether libhdf5 has the file open for writing, or did not close it.
    pub is_marked_open: bool,
    /// The stored end counts from this, which differs from `base` if a user block was added later.
    stored_base: u64,
    bytes: Vec<u8>,
}

fn find(file: &mut Transaction) -> Result<(u64, Vec<u8>)> {
    const MAX_BYTES: usize = 128;
    let (size, mut start) = (file.committed_size(), Vec::new());
    for offset in (8..63).map(|power| (1 << power) & !256).take_while(|&offset| offset < size) {
        let mut bytes = vec![0; MAX_BYTES.min((size - offset) as usize)];
        file.read(offset, &mut bytes)?;
        match bytes[..] {
            _ if bytes.starts_with(SIGNATURE) => return Ok((offset, bytes)),
            [b'C', b'D', b'F', 1 | 2 | 5, ..] if offset == 0 => {
                let classic = Format::NetCdfClassic.read_only();
                return Err(classic.with_remedy("convert it with nccopy -k nc4"));
            }
            _ if offset == 0 => start = bytes,
            _ => {}
        }
    }
    Err(unknown_format(&start))
}

impl Superblock {
    /// Finds and parses the superblock. Fails for a file that is not HDF5.
    pub fn read(file: &mut Transaction) -> Result<Self> {
        const WRITE_FLAGS: u8 = 0x5;
        let (base, mut bytes) = find(file)?;
        let mut tree_sizes = BTreeV1Config::default();
        let version = bytes.get(SIGNATURE.len()).copied().unwrap_or(0);
        let found = match version {
            0 | 1 => {
                let old = SuperblockV0V1::decode(&bytes)?;
                if old.driver_info_address != UNDEF_ADDR {
                    let message = "an HDF5 file that is split among several is not supported";
                    return Err(Error::unavailable(message));
                }
                (tree_sizes.sym_leaf_k, tree_sizes.snode_internal_k) =
                    (old.sym_leaf_k, old.btree_internal_k);
                tree_sizes.chunk_internal_k =
                    old.indexed_storage_k.unwrap_or(tree_sizes.chunk_internal_k);
                SuperblockV2V3 {
                    version,
                    sizeof_offsets: old.sizeof_offsets,
                    sizeof_lengths: old.sizeof_lengths,
                    file_consistency_flags: 0,
                    base_address: old.base_address,
                    superblock_extension_address: UNDEF_ADDR,
                    end_of_file_address: old.end_of_file_address,
                    root_group_object_header_address: old.root_symbol_table_entry.obj_header_addr,
                }
            }
            2 | 3 => SuperblockV2V3::decode(&bytes)?,
            _ => {
                return Err(Error::unavailable(format!(
                    "its superblock has the version {version}, which is newer than this library"
                )));
            }
        };
        let widths =
            FormatContext { sizeof_addr: found.sizeof_offsets, sizeof_size: found.sizeof_lengths };
        let is_usual = [widths.sizeof_addr, widths.sizeof_size].map(|it| [2, 4, 8].contains(&it));
        let end = found.end_of_file_address.checked_sub(found.base_address);
        let end = end.filter(|&end| end <= i64::MAX as u64 && is_usual == [true; 2]);
        let end = end.ok_or_else(|| Error::damaged("its superblock is damaged"))?;
        let addresses = [24, 28, 12 + CHECKSUM, 12 + CHECKSUM][usize::from(version)];
        bytes.truncate(addresses + 4 * usize::from(widths.sizeof_addr));
        Ok(Self {
            base,
            widths,
            tree_sizes,
            root: found.root_group_object_header_address,
            extension: found.superblock_extension_address,
            end,
            is_marked_open: version == 3 && found.file_consistency_flags & WRITE_FLAGS != 0,
            stored_base: found.base_address,
            bytes,
        })
    }

    /// Stores a new end. A growing end is written first and a shrinking one last, so that the
    /// stored end never lies before data in use.
    pub fn set_end(&mut self, file: &mut Transaction, end: u64) {
        let (width, has_checksum) =
            (usize::from(self.widths.sizeof_addr), self.bytes[SIGNATURE.len()] >= 2);
        let at = self.bytes.len() - 2 * width - if has_checksum { CHECKSUM } else { 0 };
        self.bytes[at..][..width].copy_from_slice(&(self.stored_base + end).to_le_bytes()[..width]);
        if has_checksum {
            set_checksum(&mut self.bytes);
        }
        file.write(self.base, &self.bytes, if end > self.end { 0 } else { WriteOrder::MAX });
        self.end = end;
    }
}
