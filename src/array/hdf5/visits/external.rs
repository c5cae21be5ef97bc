//! The plain files that hold the elements of a dataset with external storage.

use std::ops::Range;

use crate::array::codec::check_size;
use crate::array::hdf5::lookup::SearchPath;
use crate::array::hdf5::metadata::{Layout, Segment, Storage};
use crate::array::place::Place;
use crate::error::{Error, Result};
use crate::storage::OpenMode;

/// Each segment, with the file that it was found to be in.
pub struct ExternalFiles(Vec<(Place, Segment)>);

impl ExternalFiles {
    /// None for another layout. `own` is the dataset's file.
    pub fn of(own: &Place, storage: &Storage) -> Result<Option<Self>> {
        let Layout::External(segments) = &storage.layout else { return Ok(None) };
        if own.local().is_none() {
            return Err(Error::unavailable(
                "a remote dataset with external storage is not supported",
            ));
        }
        let search = SearchPath::new(
            own,
            "HDF5_EXTFILE_PREFIX",
            segments.iter().map(|segment| &*segment.path),
        );
        let find = |segment: &Segment| {
            let mut places = search.places(&segment.path);
            // libhdf5 writes these files to the current folder, so they may well be there.
            places.extend(std::path::absolute(&segment.path).map(|path| own.at(path)));
            let found = places.iter().find(|place| place.local().is_some_and(|path| path.exists()));
            (found.unwrap_or(&places[0]).clone(), segment.clone())
        };
        Ok(Some(Self(segments.iter().map(find).collect())))
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().map(|(place, _)| place)
    }

    /// Gives `transfer` each file that has some of `size` bytes, their offset there, and which they are.
    fn each(
        &self,
        mut skip: u64,
        size: usize,
        mut transfer: impl FnMut(&Place, u64, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        for (place, segment) in &self.0 {
            let count = segment.size.saturating_sub(skip).min((size - done) as u64) as usize;
            if count > 0 {
                let moved = transfer(
                    place,
                    segment.offset.saturating_add(skip).min(i64::MAX as u64),
                    done..done + count,
                );
                moved.map_err(|error| {
                    error.during(format!("its external file \"{}\"", place.shown()))
                })?;
            }
            (skip, done) = (skip.saturating_sub(segment.size), done + count);
        }
        check_size(done as u64, size as u64)
    }

    /// A file that ends sooner has zeros, as for libhdf5.
    pub fn read(&self, start: u64, into: &mut [u8]) -> Result<()> {
        into.fill(0);
        self.each(start, into.len(), |place, offset, range| {
            place.open(OpenMode::READ)?.read_into(offset, &mut into[range], None).map(drop)
        })
    }

    pub fn write(&self, start: u64, bytes: &[u8]) -> Result<()> {
        self.each(start, bytes.len(), |place, offset, range| {
            place.open(OpenMode::REPLACE.without_truncation())?.write_all(offset, &bytes[range])
        })
    }
}
