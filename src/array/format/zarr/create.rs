//! Writing the metadata of a new array or group, in Zarr v3.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::array::ZarrArray;
use super::consolidated::ConsolidatedCopies;
use super::node::{METADATA, REPLACED, ZarrNode};
use super::{data_type, fill_attribute};
use crate::array::codec::Compression;
use crate::array::description::Format;
use crate::array::format::driver::{NodePath, cannot_replace_group, name_is_taken};
use crate::array::format::path::{StorePath, unless_absent};
use crate::array::format::replacement::{Expected, Replacement};
use crate::array::json::{self, Attributes};
use crate::array::spec::ArraySpec;
use crate::error::{Error, Kind, Result};
use crate::process::unique_number;
use crate::storage::Ownership;

fn codecs_of(spec: &ArraySpec) -> Result<Value> {
    if spec.shuffles && spec.compression != Some(Compression::Blosc) {
        return Err(Error::invalid("in Zarr, only blosc shuffles"));
    }
    let codec = |(name, configuration)| json!({"name": name, "configuration": configuration});
    let (bytes, crc32c) =
        (codec(("bytes", json!({"endian": "little"}))), json!({"name": "crc32c"}));
    let mut codecs = vec![bytes.clone()];
    if let Some((compression, level)) = spec.compressor() {
        codecs.push(codec(compression.to_zarr(level, spec.shuffles, spec.element.size())));
    }
    codecs.extend(spec.has_checksum.then(|| crc32c.clone()));
    match (&spec.shard_shape, &spec.chunk_shape) {
        (None, _) => Ok(codecs.into()),
        (Some(_), None) => Err(Error::invalid("a shard shape needs a chunk shape")),
        (Some(_), Some(chunk)) => {
            let options = json!({"chunk_shape": chunk[..], "codecs": codecs, "index_codecs": [bytes, crc32c], "index_location": "end"});
            Ok(json!([codec(("sharding_indexed", options))]))
        }
    }
}

fn metadata_of(spec: &ArraySpec) -> Result<Value> {
    let files = spec.shard_shape.clone().unwrap_or_else(|| spec.chunk_shape());
    let mut metadata = json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": spec.shape[..],
        "data_type": data_type::to_v3(&spec.element)?,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": files[..]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": data_type::fill_to_v3(&spec.fill, &spec.element),
        "codecs": codecs_of(spec)?,
    });
    if let Some(names) = &spec.dimension_names {
        metadata["dimension_names"] =
            names.iter().map(|name| Some(&**name).filter(|name| !name.is_empty())).collect();
    }
    Ok(metadata)
}

fn text_of(metadata: &Value, attributes: &Attributes) -> Result<String> {
    let fields = format!("{metadata:#}");
    let (fields, attributes) = (fields.trim_end_matches('}').trim_end(), attributes.text());
    let text = format!("{fields},\n  \"attributes\": {attributes}\n}}\n");
    Some(text).filter(|text| text.len() <= json::MAX_BYTES).ok_or_else(json::too_long)
}

fn publish(path: &StorePath, text: &str) -> Result<()> {
    // Servers without conditional writes can still take whole chunks, and so a new array.
    let base = if path.local().is_some() { Expected::Nothing } else { Expected::Anything };
    Replacement::write(&path.join(METADATA), base, text.as_bytes()).map(drop)
}

/// Returns the metadata of a new group.
pub(super) fn group_text(attributes: &Attributes) -> Result<String> {
    text_of(&json!({"zarr_format": 3, "node_type": "group"}), attributes)
}

/// Creates the missing groups above a name. Other processes may be creating them too.
fn make_parents(at: &NodePath) -> Result<()> {
    let is_reserved = |name: &str| name.starts_with("__") || name.trim_matches('.').is_empty();
    if !at.name.is_empty() && at.name.split('/').any(is_reserved) {
        return Err(Error::invalid("in Zarr, no name may start with __, or be only periods"));
    }
    let ends = at.name.match_indices('/').map(|(end, _)| end);
    let root = (!at.name.is_empty()).then_some(0);
    for parent in root.into_iter().chain(ends).map(|end| at.path.join(&at.name[..end])) {
        match ZarrNode::read(&parent)? {
            Some(node) if node.format() == Format::Zarr3 && node.is_group()? => {}
            Some(_) => {
                let message = format!("\"{}\" is not a group of Zarr v3", parent.display());
                return Err(Error::invalid(message));
            }
            None => publish(&parent, &group_text(&Attributes::default())?)
                .or_else(|error| if error.kind == Kind::Exists { Ok(()) } else { Err(error) })?,
        }
    }
    Ok(())
}

/// Creates a group. Fails if the name is taken.
pub(crate) fn group(at: &NodePath, attributes: &Attributes) -> Result<()> {
    let (path, text) = (at.path.join(at.name), group_text(attributes)?);
    if ZarrNode::read(&path)?.is_some() {
        return Err(name_is_taken());
    }
    add(at, &text)
}

/// Stores the metadata of a new array or group, with any missing groups above it.
fn add(at: &NodePath, text: &str) -> Result<()> {
    make_parents(at)?;
    publish(&at.path.join(at.name), text)?;
    ConsolidatedCopies::find(at.path, at.name)?.refresh()
}

/// Returns the metadata of a new array.
pub(super) fn array_text(path: &StorePath, spec: &ArraySpec) -> Result<String> {
    let attributes = fill_attribute::encoded(&spec.attributes, spec.element.kind)?;
    let text = text_of(&metadata_of(spec)?, &attributes)?;
    // Refuse metadata that this library could not open afterwards.
    ZarrArray::new(path.clone(), ZarrNode::parse(METADATA, text.clone())?, None, true)
        .map_err(|error| error.with_kind(Kind::InvalidArgument))?;
    Ok(text)
}

/// Creates an array, or replaces a local one if the spec asks for that.
pub(crate) fn array(at: &NodePath, spec: &ArraySpec) -> Result<()> {
    let path = at.path.join(at.name);
    let text = array_text(&path, spec)?;
    match (ZarrNode::read(&path)?, path.local()) {
        (None, folder) => folder.map_or(Ok(()), require_empty).and_then(|()| add(at, &text)),
        (Some(_), _) if !spec.replaces => Err(name_is_taken()),
        (Some(old), _) if old.is_group()? => Err(cannot_replace_group()),
        // A v2 group, and the tools that have made it, would not see a v3 array.
        (Some(old), _) if old.format() != Format::Zarr3 => Err(Format::Zarr2.cannot_create()),
        (Some(_), None) => Err(Error::unavailable("a remote array cannot be replaced")
            .with_remedy("remove its objects first")),
        (Some(_), Some(folder)) => {
            // After a kill, readers may miss the array, but never take it for the old one.
            let copies = ConsolidatedCopies::find(at.path, at.name)?;
            let replaced =
                copies.remove().and_then(|()| replace(&path, &folder.canonicalize()?, &text));
            replaced.and(copies.refresh())
        }
    }
}

/// Fails if a folder has visible files, which could be taken for chunks.
pub(super) fn require_empty(folder: &Path) -> Result<()> {
    for entry in unless_absent(folder.read_dir().map_err(Error::from))?.into_iter().flatten() {
        if !entry?.file_name().as_encoded_bytes().starts_with(b".") {
            return Err(Error::new(Kind::Exists, "its folder is not empty"));
        }
    }
    Ok(())
}

/// Replaces an array's folder. The old array is removed only once the new one is in its place.
fn replace(path: &StorePath, folder: &Path, text: &str) -> Result<()> {
    let aside = folder.with_file_name(format!(".{:016x}{REPLACED}", unique_number()));
    let ownership = Ownership::of(folder, &folder.metadata()?)?;
    fs::rename(folder, &aside)?;
    let begin = || {
        fs::create_dir(folder)?;
        ownership.give_to(&fs::File::open(folder)?);
        publish(&path.at(folder), text)
    };
    if let Err(error) = begin() {
        return fs::rename(&aside, folder).map_err(Error::from).and(Err(error));
    }
    fs::remove_dir_all(&aside).map_err(|error| {
        Error::from(error).during(format!("remove the old array from {}", aside.display()))
    })
}
