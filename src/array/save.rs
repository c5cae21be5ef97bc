//! Writing a whole safetensors file at once.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::data_type::DataType;
use super::format::SafetensorsHeader;
use super::json::Attributes;
use crate::config::local_path;
use crate::engine::{File, FileOptions, Future, IoOptions};
use crate::error::{Error, Result};
use crate::process::unique_number;
use crate::storage::remote::display_path;
use crate::storage::{Direction, Piece};

/// An array in the application's memory, packed in C order.
pub(crate) struct Tensor<'a> {
    pub name: &'a str,
    pub element: DataType,
    pub shape: &'a [u64],
    pub address: usize,
}

/// Writes the tensors to a new file, which then replaces any old one.
///
/// # Safety
/// The tensors' memory is valid during the call.
pub(crate) unsafe fn save_tensors(
    path: &Path,
    mut tensors: Vec<Tensor>,
    attributes: &Attributes,
    options: &FileOptions,
) -> Result<()> {
    // The format allows no gaps, so only this order aligns every tensor.
    tensors.sort_by_key(|tensor| (Reverse(tensor.element.size()), tensor.name));
    let lay_out = || {
        let mut header = SafetensorsHeader::new(attributes)?;
        let ranges = tensors.iter().map(|it| header.push(it.name, &it.element, it.shape));
        let ranges = ranges.collect::<Result<Vec<_>>>()?;
        Ok((header.into_bytes(0), ranges))
    };
    let (header, ranges) = lay_out()
        .map_err(|error: Error| error.during(format!("save \"{}\"", display_path(path))))?;
    // A model cache's file is a link to contents that others share, so the link itself is replaced.
    let path = &*local_path(path);
    let beside =
        path.is_symlink().then(|| path.with_file_name(format!(".kvikio-{:016x}", unique_number())));
    let options = FileOptions { is_atomic: true, ..options.clone() };
    let file = Arc::new(File::open(beside.as_deref().unwrap_or(path), "w", &options)?);
    let data = tensors.iter().zip(ranges).map(|(tensor, range)| Piece {
        offset: header.len() as u64 + range.start,
        address: tensor.address,
        size: (range.end - range.start) as usize,
    });
    let mut pieces = [Piece { offset: 0, address: header.as_ptr() as usize, size: header.len() }]
        .into_iter()
        .chain(data);
    let mut writes = Vec::<Future>::new();
    let submitted = pieces.try_for_each(|piece| {
        // SAFETY: the caller's promise, and the writes are waited for below.
        unsafe { file.submit(Direction::Write, piece, IoOptions::default()) }
            .map(|write| writes.push(write))
    });
    let written = writes
        .iter()
        .map(|write| write.wait().into_result().map(drop))
        .fold(submitted, Result::and);
    written.and_then(|()| file.publish()).and(file.close())?;
    beside.map_or(Ok(()), |beside| replace_link(&beside, path))
}

fn replace_link(file: &Path, link: &Path) -> Result<()> {
    let renamed = || {
        fs::rename(file, link).inspect_err(|_| drop(fs::remove_file(file)))?;
        fs::File::open(link.with_file_name("."))?.sync_all()
    };
    renamed().map_err(|error| {
        Error::from(error).during(format!("replace the link \"{}\"", link.display()))
    })
}
