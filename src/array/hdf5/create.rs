//! Making groups and datasets. Each gets its name only when it is whole.

use std::ffi::CString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::attributes::LABELS;
use super::driver::MUST_BE_NEW;
use super::file::{Access, Location};
use super::layout::{CONTIGUOUS, VIRTUAL};
use super::library::{DEFAULT, Hid, Id, Table, c_text};
use crate::array::blueprint::{Blueprint, Compression, Tile};
use crate::array::description::{Shape, bytes_of, shown_list};
use crate::array::formats::{Address, group_is_kept, name_is_taken, tidy_name};
use crate::array::json::{Attributes, json_text};
use crate::array::region::Axis;
use crate::array::window::write_all;
use crate::compute::Bytes;
use crate::error::{Error, Kind, Result};
use crate::storage::Store;

/// Runs `change` on the file, which is made if it is missing, and is then removed after a failure.
fn change_file(
    at: &Address,
    change: impl FnOnce(&Table, &Location, Hid, bool) -> Result<()>,
) -> Result<()> {
    let path = at
        .place
        .local()
        .ok_or_else(|| Error::unavailable("a remote HDF5 file can only be read"))?;
    let (location, is_new) = (Location::of(at), !path.try_exists()?);
    if !is_new {
        location.check_signature()?;
    }
    // SAFETY: the name is a C string.
    location.with(|hdf5| unsafe {
        let file = match is_new {
            true => {
                hdf5.H5Fcreate(location.file_name().as_ptr(), MUST_BE_NEW, DEFAULT, hdf5.access)?
            }
            false => location.open_file(hdf5, Access::Write)?,
        };
        let changed =
            change(hdf5, &location, *file, is_new).and_then(|()| hdf5.H5Fflush(*file, 0).map(drop));
        changed.inspect_err(|_| drop(is_new.then(|| std::fs::remove_file(path))))
    })
}

/// Whether there is a dataset that may be replaced. Anything else that has the name is a failure.
fn check_vacancy(hdf5: &Table, location: &Location, file: Hid, replaces: bool) -> Result<bool> {
    match location.open_object(hdf5, file).and_then(|old| hdf5.is_group(*old)) {
        Err(error) if error.kind == Kind::NotFound => Ok(false),
        Ok(Some(false)) if replaces => Ok(true),
        Ok(_) if replaces => Err(group_is_kept()),
        found => found.and(Err(name_is_taken())),
    }
}

fn link(hdf5: &Table, location: &Location, file: Hid, object: Hid, replaces: bool) -> Result<()> {
    const UTF8: i32 = 1;
    let (name, creation) = (location.object_name()?, hdf5.properties("LINK_CREATE")?);
    // SAFETY: the name is a C string.
    unsafe {
        hdf5.H5Pset_create_intermediate_group(*creation, 1)
            .and(hdf5.H5Pset_char_encoding(*creation, UTF8))?;
        if replaces {
            hdf5.H5Ldelete(file, name.as_ptr(), DEFAULT)?;
        }
        hdf5.H5Olink(object, file, name.as_ptr(), *creation, DEFAULT).map(drop)
    }
}

/// No value grows more than that, from JSON to HDF5.
fn room_for(attributes: &Attributes) -> u64 {
    16 * json_text(attributes).len() as u64
}

pub fn group(at: &Address, attributes: &Attributes) -> Result<()> {
    change_file(at, |hdf5, location, file, is_new| {
        hdf5.with_file(file, |file| file.reserve(room_for(attributes), 0))?;
        if is_new && at.name.is_empty() {
            return hdf5.set_attributes(*location.open_object(hdf5, file)?, attributes);
        }
        check_vacancy(hdf5, location, file, false)?;
        // SAFETY: it takes plain values.
        let group = unsafe { hdf5.H5Gcreate_anon(file, DEFAULT, DEFAULT) }?;
        hdf5.set_attributes(*group, attributes)
            .and_then(|()| link(hdf5, location, file, *group, false))
    })
}

fn has_chunks(blueprint: &Blueprint) -> bool {
    blueprint.chunk_shape.is_some()
        || blueprint.compression.is_some()
        || blueprint.shuffles
        || blueprint.has_checksum
}

fn check(at: &Address, blueprint: &Blueprint, is_virtual: bool) -> Result<()> {
    let problem = match blueprint.compression {
        _ if at.name.is_empty() => "a dataset in an HDF5 file needs a name",
        _ if blueprint.shard_shape.is_some() => "HDF5 has no shards",
        _ if is_virtual && has_chunks(blueprint) => {
            "a virtual dataset has no chunks, compression or checksum of its own"
        }
        Some(Compression::Zstd | Compression::Blosc) => {
            "HDF5 is written only with gzip, which all its readers have"
        }
        _ if has_chunks(blueprint)
            && bytes_of(&blueprint.chunk_shape(), blueprint.element.size())? > 2 << 30 =>
        {
            "a chunk is over the limit of 2 GiB"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(problem))
}

fn set_storage(hdf5: &Table, creation: Hid, blueprint: &Blueprint) -> Result<()> {
    const AT_ONCE: i32 = 1;
    // No chunk may be larger than its dataset.
    let chunk: Shape = blueprint
        .chunk_shape()
        .iter()
        .zip(&blueprint.shape)
        .map(|(&size, &length)| size.min(length))
        .collect();
    // SAFETY: the shape has that many entries.
    unsafe {
        if !has_chunks(blueprint) || chunk.is_empty() || chunk.contains(&0) {
            // Writes then know their offsets, and need no libhdf5.
            return hdf5.H5Pset_alloc_time(creation, AT_ONCE).map(drop);
        }
        hdf5.H5Pset_chunk(creation, chunk.len() as i32, chunk.as_ptr())?;
        blueprint.shuffles.then(|| hdf5.H5Pset_shuffle(creation)).transpose()?;
        blueprint
            .compression
            .map(|_| hdf5.H5Pset_deflate(creation, blueprint.level.unwrap_or(4) as u32))
            .transpose()?;
        blueprint.has_checksum.then(|| hdf5.H5Pset_fletcher32(creation)).transpose().map(drop)
    }
}

/// A tile that has been found to fit.
struct Fitted {
    file: CString,
    name: CString,
    shape: Shape,
    target: Vec<Axis>,
}

/// Relative to the virtual dataset's folder, so that they can move together.
fn path_from(own: &Path, tile: &Path) -> Result<PathBuf> {
    let (folder, tile) = (own.parent().unwrap_or(own).canonicalize()?, tile.canonicalize()?);
    if own.canonicalize().is_ok_and(|own| own == tile) {
        return Ok(".".into());
    }
    let shared =
        folder.components().zip(tile.components()).take_while(|(one, other)| one == other).count();
    let up = folder.components().skip(shared).map(|_| std::path::Component::ParentDir);
    Ok(if shared > 1 { up.chain(tile.components().skip(shared)).collect() } else { tile })
}

fn fit(at: &Address, blueprint: &Blueprint, tile: &Tile) -> Result<Fitted> {
    let location = Location {
        place: at.place.at(std::path::absolute(crate::config::expand_home(&tile.path))?),
        name: tidy_name(&tile.name)?,
        ..Location::of(at)
    };
    location.check_signature()?;
    let found =
        location.open(Access::Read)?.with(|hdf5, dataset| hdf5.examine(dataset))?.description;
    let ends =
        tile.start.iter().zip(&found.shape).map(|(start, length)| start.saturating_add(*length));
    if found.element != blueprint.element {
        return Err(Error::invalid(format!(
            "it has {}, and not {}",
            found.element, blueprint.element
        )));
    }
    if found.shape.len() != blueprint.shape.len()
        || ends.zip(&blueprint.shape).any(|(end, &length)| end > length)
    {
        let [shape, start, all] =
            [&found.shape, &tile.start, &blueprint.shape].map(|list| shown_list(list));
        return Err(Error::invalid(format!(
            "its shape {shape} at {start} does not lie within {all}"
        )));
    }
    let file = path_from(
        at.place.local().unwrap_or(Path::new("")),
        &crate::config::expand_home(&tile.path),
    )?;
    if file == Path::new(".") && location.name == at.name {
        return Err(Error::invalid("a virtual dataset cannot be its own tile"));
    }
    // In these names, a % starts a pattern.
    let file = file
        .as_os_str()
        .as_bytes()
        .split(|&byte| byte == b'%')
        .collect::<Vec<_>>()
        .join(&b"%%"[..]);
    let target = tile
        .start
        .iter()
        .zip(&found.shape)
        .map(|(&start, &count)| Axis { start, count, step: 1, stride: 0 })
        .collect();
    Ok(Fitted {
        file: CString::new(file).unwrap_or_default(),
        name: c_text(&location.name.replace('%', "%%"))?,
        shape: found.shape,
        target,
    })
}

fn set_tiles(hdf5: &Table, creation: Hid, space: &Id, tiles: &[Fitted]) -> Result<()> {
    // SAFETY: the names are C strings.
    unsafe {
        hdf5.H5Pset_layout(creation, VIRTUAL as i32)?;
        tiles.iter().filter(|tile| !tile.shape.contains(&0)).try_for_each(|tile| {
            hdf5.select(**space, &tile.target)?;
            hdf5.H5Pset_virtual(
                creation,
                **space,
                tile.file.as_ptr(),
                tile.name.as_ptr(),
                *hdf5.space(&tile.shape)?,
            )
            .map(drop)
        })
    }
}

/// With tiles, it is virtual.
pub fn dataset(at: &Address, blueprint: &Blueprint, tiles: Option<&[Tile]>) -> Result<()> {
    check(at, blueprint, tiles.is_some())?;
    let about = |tile: &Tile| format!("the tile \"{}\" in \"{}\"", tile.name, tile.path.display());
    let fit = |tile| fit(at, blueprint, tile).map_err(|error| error.during(about(tile)));
    let tiles = tiles.map(|tiles| tiles.iter().map(fit).collect::<Result<Vec<_>>>()).transpose()?;
    let mut attributes = blueprint.attributes.clone();
    attributes.extend(
        blueprint
            .dimension_names
            .clone()
            .filter(|names| !names.is_empty())
            .map(|names| (LABELS.into(), names.into())),
    );

    // SAFETY: the fill value has the type's size.
    change_file(at, |hdf5, location, file, _| unsafe {
        let replaces = check_vacancy(hdf5, location, file, blueprint.replaces)?;
        let (kind, creation) =
            (hdf5.datatype(blueprint.element, false)?, hdf5.properties("DATASET_CREATE")?);
        // Setting zeros would have them written.
        if blueprint.fill != Bytes::default() {
            hdf5.H5Pset_fill_value(*creation, *kind, blueprint.fill.0.as_ptr().cast())?;
        }
        match &tiles {
            Some(tiles) => set_tiles(hdf5, *creation, &hdf5.space(&blueprint.shape)?, tiles),
            None => set_storage(hdf5, *creation, blueprint),
        }?;
        let is_contiguous = hdf5.H5Pget_layout(*creation)? == CONTIGUOUS;
        let bytes =
            if is_contiguous { bytes_of(&blueprint.shape, blueprint.element.size())? } else { 0 };
        let mappings = tiles
            .iter()
            .flatten()
            .map(|tile| tile.file.count_bytes() + tile.name.count_bytes() + 4096);
        let written = room_for(&attributes) + mappings.sum::<usize>() as u64;
        let (store, old_size) = hdf5.with_file(file, |file| {
            let old = (file.store.clone(), file.size());
            file.reserve(written, bytes).map(|()| old)
        })?;
        let dataset =
            hdf5.H5Dcreate_anon(file, *kind, *hdf5.space(&blueprint.shape)?, *creation, DEFAULT)?;
        if bytes > 0 && blueprint.fill == Bytes::default() {
            let start = hdf5.H5Dget_offset(*dataset)? as u64;
            erase(&store, start..old_size.min(start.saturating_add(bytes)))?;
        }
        hdf5.set_attributes(*dataset, &attributes)
            .and_then(|()| link(hdf5, location, file, *dataset, replaces))
    })
}

/// A file may give a new dataset the place of one that was removed.
fn erase(store: &Store, range: Range<u64>) -> Result<()> {
    const BLOCK: usize = 1 << 20;
    let zeros = vec![0; BLOCK];
    let block = |at: u64| write_all(store, at, &zeros[..BLOCK.min((range.end - at) as usize)]);
    range.clone().step_by(BLOCK).try_for_each(block)
}
