//! The entries of a zip file, as PKWARE's APPNOTE specifies it. rawzip parses the directory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ReaderAt, ZipLocator};

use super::file_start::FileStart;
use super::path::{Archive, FileVersion};
use crate::array::buffers::{self, MAX_CHUNK_BYTES};
use crate::array::codec::check_size;
use crate::array::ranges::read_range;
use crate::error::{Cause, Error, Kind, Result};
use crate::storage::remote::RetryControl;
use crate::storage::{MemoryStore, Store};

/// The fixed part of the header before each entry's bytes.
const LOCAL_HEADER: u64 = 30;
const LOCAL_SIGNATURE: &[u8] = b"PK\x03\x04";

/// An open zip file.
pub(crate) struct ZipFile {
    store: Arc<Store>,
    version: FileVersion,
    size: u64,
    entries: BTreeMap<Box<str>, Entry>,
}

struct Entry {
    header_offset: u64,
    stored_size: u64,
    size: u64,
    crc: u32,
    method: CompressionMethod,
    is_encrypted: bool,
}

/// Lets rawzip read a store, and keeps the error that it could not pass on.
struct Reader<'a>(&'a Store, &'a RefCell<Option<Error>>);

impl ReaderAt for Reader<'_> {
    fn read_at(&self, into: &mut [u8], offset: u64) -> std::io::Result<usize> {
        let count = if offset < 1 << 62 { self.0.read_into(offset, into, None) } else { Ok(0) };
        count.map_err(|error| {
            self.1.replace(Some(error));
            std::io::ErrorKind::Other.into()
        })
    }
}

/// Returns whether a file with these first bytes is a zip file.
pub(crate) fn is_zip(start: &[u8]) -> bool {
    start.starts_with(LOCAL_SIGNATURE) || start.starts_with(b"PK\x05\x06")
}

fn entries_of(reader: Reader, size: u64) -> Result<BTreeMap<Box<str>, Entry>, rawzip::Error> {
    // A server is asked for this much of the directory at a time.
    let mut buffer =
        vec![0; RECOMMENDED_BUFFER_SIZE * if reader.0.remote().is_some() { 16 } else { 2 }];
    let archive = ZipLocator::new()
        .locate_in_reader(reader, &mut buffer, size)
        .map_err(|(_, error)| error)?;
    let (mut records, mut entries) = (archive.entries(&mut buffer), BTreeMap::new());
    let mut count = 0;
    while let Some(record) = records.next_entry()? {
        count += 1;
        // Some tools on Windows write backslashes.
        let name = String::from_utf8_lossy(record.file_path().as_bytes()).replace('\\', "/");
        let entry = Entry {
            header_offset: record.local_header_offset(),
            stored_size: record.compressed_size_hint(),
            size: record.uncompressed_size_hint(),
            crc: record.crc32(),
            method: record.compression_method(),
            is_encrypted: record.flags().is_encrypted(),
        };
        // zarr-python appends an entry that it writes again, so the last one counts.
        entries.insert(name.trim_start_matches("./").trim_start_matches('/').into(), entry);
    }
    // A lost entry would read as the fill value. Some writers cap the count, and so it may be low.
    if count < archive.entries_hint() {
        return Err(rawzip::ErrorKind::Eof.into());
    }
    Ok(entries)
}

impl ZipFile {
    /// Reads the directory.
    pub fn new(FileStart { store, file_size: size, .. }: FileStart) -> Result<Self> {
        let (version, failure) = (FileVersion::of(&store)?, RefCell::new(None));
        let entries = entries_of(Reader(&store, &failure), size).map_err(|error| {
            failure.take().unwrap_or_else(|| {
                Error::damaged(format!("the zip file is truncated or damaged ({error})"))
            })
        })?;
        Ok(Self { store, version, size, entries })
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        let entry = self.entries.get(name).ok_or_else(|| Error::from_errno(libc::ENOENT))?;
        // Deflate shrinks nothing by more than this.
        const MAX_RATIO: u64 = 1032;
        let most = match entry.method {
            _ if entry.is_encrypted => {
                return Err(Error::unavailable("an encrypted zip file is not supported"));
            }
            CompressionMethod::STORE => entry.stored_size,
            CompressionMethod::DEFLATE => entry.stored_size.saturating_mul(MAX_RATIO),
            other => {
                return Err(Error::unavailable(format!(
                    "the zip method {other:?} is not supported"
                )));
            }
        };
        let is_inside = entry.header_offset.saturating_add(entry.stored_size) < self.size;
        let wrong = || Error::damaged("the zip file's directory gives it a wrong size or place");
        (is_inside && entry.size <= most).then_some(entry).ok_or_else(wrong)
    }

    /// Reads an entry's header, and up to `more` bytes behind it. Returns those, and their offset.
    fn after_header(
        &self,
        entry: &Entry,
        more: u64,
        retry: Option<&RetryControl>,
    ) -> Result<(Vec<u8>, u64)> {
        let read = |start: u64, size: u64| {
            read_range(&self.store, start.min(self.size)..self.size.min(start + size), retry)
        };
        // This is room for nearly any name, and saves a request.
        let mut bytes = read(entry.header_offset, 1024 + more)?;
        if bytes.len() < LOCAL_HEADER as usize || !bytes.starts_with(LOCAL_SIGNATURE) {
            return Err(Error::damaged("its header in the zip file is damaged"));
        }
        let length_at = |at: usize| u64::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
        let size = LOCAL_HEADER + length_at(26) + length_at(28);
        let start = entry.header_offset + size;
        if size + more > bytes.len() as u64 {
            return Ok((read(start, more)?, start));
        }
        bytes.truncate((size + more) as usize);
        bytes.drain(..size as usize);
        Ok((bytes, start))
    }
}

impl Archive for ZipFile {
    fn read(
        &self,
        name: &str,
        check: &dyn Fn(u64) -> Result<()>,
        retry: Option<&RetryControl>,
    ) -> Result<Vec<u8>> {
        let entry = self.entry(name)?;
        check(entry.size)?;
        if entry.size.max(entry.stored_size) > MAX_CHUNK_BYTES {
            return Err(Error::invalid(
                "an entry of a zip file that is read whole is over the limit of 2 GiB",
            ));
        }
        let (mut bytes, _) = self.after_header(entry, entry.stored_size, retry)?;
        if entry.method == CompressionMethod::DEFLATE {
            let mut inflated = buffers::take(entry.size as usize)?;
            let size = libdeflater::Decompressor::new().deflate_decompress(&bytes, &mut inflated);
            inflated.truncate(size.map_err(|error| {
                Error::damaged(format!("it is damaged in the zip file ({error})"))
            })?);
            buffers::give_back(std::mem::replace(&mut bytes, inflated));
        }
        check_size(bytes.len() as u64, entry.size)?;
        let wrong = || Error::damaged("its checksum in the zip file is wrong");
        (libdeflater::crc32(&bytes) == entry.crc).then_some(bytes).ok_or_else(wrong)
    }

    fn open(&self, name: &str, retry: Option<&RetryControl>) -> Result<(Arc<Store>, Range<u64>)> {
        let entry = self.entry(name)?;
        if entry.method == CompressionMethod::STORE {
            let (_, start) = self.after_header(entry, 0, retry)?;
            return Ok((self.store.clone(), start..start + entry.size));
        }
        Ok((
            Arc::new(Store::Memory(MemoryStore::Owned(self.read(name, &|_| Ok(()), retry)?))),
            0..entry.size,
        ))
    }

    fn folders(&self, folder: &str) -> Vec<String> {
        let (prefix, mut folders) =
            (if folder.is_empty() { String::new() } else { format!("{folder}/") }, Vec::new());
        let mut next = Bound::Included(prefix.clone());
        while let Some((name, _)) = self
            .entries
            .range::<str, _>((next.as_ref().map(String::as_str), Bound::Unbounded))
            .next()
            && let Some(below) = name.strip_prefix(&prefix)
        {
            let inner = below.split_once('/').map(|(inner, _)| inner);
            // '0' follows '/', so this skips all that the inner folder has.
            next = inner.map_or_else(
                || Bound::Excluded(name.to_string()),
                |inner| Bound::Included(format!("{prefix}{inner}0")),
            );
            folders.extend(inner.filter(|name| !["", ".", ".."].contains(name)).map(String::from));
        }
        folders
    }

    fn check_unchanged(&self) -> Result<()> {
        let changed = || {
            Error::new(Kind::Io, "the zip file has changed since it was opened")
                .with_remedy("open it again")
                .with_cause(Cause::Changed)
        };
        (FileVersion::of(&self.store)? == self.version).then_some(()).ok_or_else(changed)
    }
}
