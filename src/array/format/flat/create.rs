//! Creating a `.npy` file, and adding a tensor to a safetensors file.

use std::ops::Range;

use super::file::remote_is_read_only;
use super::npy::{self, open_npy};
use super::safetensors::{SafetensorsHeader, is_safetensors, open_safetensors};
use crate::array::dataset::Opened;
use crate::array::description::{Format, bytes_of};
use crate::array::format::driver::{FormatDriver, NodePath, name_is_taken};
use crate::array::format::file_start::FileStart;
use crate::array::format::path::unless_absent;
use crate::array::json::Attributes;
use crate::array::spec::ArraySpec;
use crate::error::{Error, Kind, Result};
use crate::storage::{OpenMode, Store, repeat_into};

/// The size of a new safetensors file's header, which leaves room for about 700 tensors.
const HEADER_ROOM: usize = 64 << 10;

/// The driver for `.npy`.
pub(crate) struct NpyDriver;

/// The driver for safetensors.
pub(crate) struct SafetensorsDriver;

/// Fails for a spec that asks for more than plain elements, which would be lost.
fn check_plain(format: Format, spec: &ArraySpec) -> Result<()> {
    let asked = [
        (spec.chunk_shape.is_some() || spec.shard_shape.is_some(), "chunks"),
        (spec.compression.is_some() || spec.shuffles, "compression"),
        (spec.has_checksum, "checksums"),
        (spec.dimension_names.iter().flatten().any(|name| !name.is_empty()), "dimension names"),
        (spec.attributes.text() != "{}", "attributes of an array"),
    ];
    let lacks = |(_, what)| Err(Error::invalid(format!("{} has no {what}", format.name())));
    asked.into_iter().find(|&(is_asked, _)| is_asked).map_or(Ok(()), lacks)
}

/// Makes a file end with `range`, and fills that range with copies of an element.
fn extend(store: &Store, range: Range<u64>, fill: &[u8]) -> Result<()> {
    let file = store.require_local()?.file();
    file.set_len(range.start).and_then(|()| file.set_len(range.end))?;
    if fill.iter().all(|&byte| byte == 0) {
        return Ok(());
    }
    let mut block = vec![0; (1_usize << 20).next_multiple_of(fill.len())];
    repeat_into(&mut block, fill);
    let write = |at: u64| store.write_all(at, &block[..block.len().min((range.end - at) as usize)]);
    range.clone().step_by(block.len()).try_for_each(write)
}

/// Makes a file of a header and `bytes` bytes of the fill value. It appears whole.
fn new_file(
    at: &NodePath,
    format: Format,
    header: &[u8],
    (bytes, fill): (u64, &[u8]),
    replaces: bool,
) -> Result<()> {
    at.path.local().ok_or_else(|| remote_is_read_only(format))?;
    let make = || {
        let (file, mut draft) = at.path.draft(if replaces {
            OpenMode::REPLACE
        } else {
            OpenMode::REPLACE.exclusive()
        })?;
        let (store, start) = (Store::Local(file), header.len() as u64);
        store.write_all(0, header).and_then(|()| extend(&store, start..start + bytes, fill))?;
        draft.link_temporary_name(store.require_local()?).and_then(|()| draft.rename())
    };
    make().map_err(|error| if error.kind == Kind::Exists { name_is_taken() } else { error })
}

impl FormatDriver for NpyDriver {
    fn open(&self, at: &NodePath, writes: bool) -> Result<Opened> {
        open_npy(at, FileStart::read(at.path, OpenMode::READ)?, writes)
    }

    fn create(&self, at: &NodePath, spec: &ArraySpec) -> Result<()> {
        if !at.name.is_empty() {
            return Err(Error::invalid("a .npy file has one array, whose name is empty"));
        }
        check_plain(Format::Npy, spec)?;
        let data = (bytes_of(&spec.shape, spec.element.size())?, &*spec.fill);
        new_file(at, Format::Npy, &npy::header_of(&spec.element, &spec.shape)?, data, spec.replaces)
    }

    fn create_group(&self, _: &NodePath, _: &Attributes) -> Result<()> {
        Err(Error::invalid("a .npy file has no groups"))
    }
}

impl FormatDriver for SafetensorsDriver {
    fn open(&self, at: &NodePath, writes: bool) -> Result<Opened> {
        open_safetensors(at, FileStart::read(at.path, OpenMode::READ)?, writes)
    }

    fn create(&self, at: &NodePath, spec: &ArraySpec) -> Result<()> {
        if at.name.is_empty() {
            return Err(Error::invalid("a tensor needs a name"));
        }
        check_plain(Format::Safetensors, spec)?;
        let path = at.path.local().ok_or_else(|| remote_is_read_only(Format::Safetensors))?;
        let as_only_tensor = |replaces| {
            let mut header = SafetensorsHeader::default();
            let data = (header.push(at.name, &spec.element, &spec.shape)?.end, &*spec.fill);
            new_file(at, Format::Safetensors, &header.into_bytes(HEADER_ROOM), data, replaces)
        };
        let open = || Ok(std::fs::File::options().write(true).open(path)?);
        let locked = match unless_absent(open())?.ok_or_else(|| as_only_tensor(false)) {
            Ok(file) => file,
            // Another process has just made the file.
            Err(Err(error)) if error.kind == Kind::Exists => open()?,
            Err(made) => return made,
        };
        // Where the file system has no locks, one process at a time must create tensors.
        let _ = locked.lock();
        let mut start = FileStart::read(at.path, OpenMode::UPDATE)?;
        if !is_safetensors(start.bytes()) {
            return Err(Error::new(Kind::Exists, "there is a file of another format"));
        }
        let (header, data_start) = SafetensorsHeader::read(&mut start)?;
        match spec.replaces && header.has_only(at.name) {
            true => as_only_tensor(true),
            false => append(&start, header, data_start, at.name, spec),
        }
    }

    fn create_group(&self, at: &NodePath, attributes: &Attributes) -> Result<()> {
        if !at.name.is_empty() {
            return Err(Error::invalid("a safetensors file is one group, whose name is empty"));
        }
        let header = SafetensorsHeader::new(attributes)?.into_bytes(HEADER_ROOM);
        new_file(at, Format::Safetensors, &header, (0, &[0]), false)
    }
}

/// Adds a tensor in place, so that the file's other open arrays stay valid.
fn append(
    file: &FileStart,
    mut header: SafetensorsHeader,
    data_start: u64,
    name: &str,
    spec: &ArraySpec,
) -> Result<()> {
    let range = header.push(name, &spec.element, &spec.shape)?;
    let (range, header) =
        (data_start + range.start..data_start + range.end, header.into_bytes(data_start as usize));
    if range.start > file.file_size {
        return Err(Error::damaged("it is truncated"));
    } else if header.len() as u64 > data_start {
        let remedy = "write all tensors at once, with kvikio_group_save";
        return Err(
            Error::unavailable("its header has no room for another tensor").with_remedy(remedy)
        );
    }
    // Only the changed bytes are written, so that a kill leaves the old header or the new one.
    let differs = |&at: &usize| header[at] != file.bytes()[at];
    let (first, last) = ((0..header.len()).find(differs), (0..header.len()).rfind(differs));
    let (first, last) = first.zip(last).expect("it has a new tensor");
    let added = extend(&file.store, range.clone(), &spec.fill)
        .and_then(|()| file.store.write_all(first as u64, &header[first..=last]));
    added.inspect_err(|_| drop(extend(&file.store, range.start..range.start, &[0])))
}
