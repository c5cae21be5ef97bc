//! The plain files that hold the elements of a dataset with external storage.

use std::ops::Range;

use super::lookup::SearchPath;
use super::metadata::{DatasetStorage, ExternalSegment, Layout};
use crate::array::codec::check_size;
use crate::array::format::path::StorePath;
use crate::error::{Error, Result};
use crate::storage::OpenMode;

/// Each segment, with the file that it was found to be in.
pub(crate) struct ExternalFiles(Vec<(StorePath, ExternalSegment)>);

impl ExternalFiles {
    /// Finds the files, or returns None for another layout. `own` is the dataset's file.
    pub fn of(own: &StorePath, storage: &DatasetStorage) -> Result<Option<Self>> {
        let Layout::External(segments) = &storage.layout else { return Ok(None) };
        if own.local().is_none() {
            let message = "a remote dataset with external storage is not supported";
            return Err(Error::unavailable(message));
        }
        let files = segments.iter().map(|segment| &*segment.path);
        let search = SearchPath::new(own, "HDF5_EXTFILE_PREFIX", files);
        let find = |segment: &ExternalSegment| {
            let mut paths = search.paths(&segment.path);
            // libhdf5 writes these files to the current folder, so they may well be there.
            paths.extend(std::path::absolute(&segment.path).map(|path| own.at(path)));
            let found = paths.iter().find(|file| file.local().is_some_and(|path| path.exists()));
            (found.unwrap_or(&paths[0]).clone(), segment.clone())
        };
        Ok(Some(Self(segments.iter().map(find).collect())))
    }

    /// Returns the path of each segment's file.
    pub fn paths(&self) -> impl Iterator<Item = &StorePath> {
        self.0.iter().map(|(file, _)| file)
    }

    /// Calls `transfer` for each file that has some of the `size` bytes after `skip`, with their
    /// offset in the file and their range among the bytes.
    fn each(
        &self,
        mut skip: u64,
        size: usize,
        mut transfer: impl FnMut(&StorePath, u64, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        for (file, segment) in &self.0 {
            let count = segment.size.saturating_sub(skip).min((size - done) as u64) as usize;
            if count > 0 {
                let offset = segment.offset.saturating_add(skip).min(i64::MAX as u64);

                transfer(file, offset, done..done + count).map_err(|error| {
                    error.during(format!("its external file \"{}\"", file.display()))
                })?;
            }
            (skip, done) = (skip.saturating_sub(segment.size), done + count);
        }
        check_size(done as u64, size as u64)
    }

    /// Reads the dataset's bytes from `start`. Bytes past a file's end are zeros, as in libhdf5.
    pub fn read(&self, start: u64, into: &mut [u8]) -> Result<()> {
        into.fill(0);
        self.each(start, into.len(), |file, offset, range| {
            file.open(OpenMode::READ)?.read_into(offset, &mut into[range], None).map(drop)
        })
    }

    /// Writes the dataset's bytes from `start`, and creates any missing file.
    pub fn write(&self, start: u64, bytes: &[u8]) -> Result<()> {
        self.each(start, bytes.len(), |file, offset, range| {
            file.open(OpenMode::REPLACE.without_truncation())?.write_all(offset, &bytes[range])
        })
    }
}
