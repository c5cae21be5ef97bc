//! An array's metadata, of either version, as a description and a way to code and name its chunks.

use serde_json::Value;

use super::chain::ZarrCodecs;
use super::node::ZarrNode;
use super::values::{chunk_shape_of, extension_of, shape_of};
use super::{data_type, fill_attribute};
use crate::array::data_type::DataType;
use crate::array::description::{Description, Format, Shape, bytes_of};
use crate::array::json::{Attributes, brief};
use crate::error::{Error, Result};

/// The parsed metadata of an array.
pub(crate) struct ArrayMetadata {
    /// Its chunk shape and its shard shape are both still the shape of one file.
    pub description: Description,
    pub chain: ZarrCodecs,
    pub keys: KeyEncoding,
}

/// How a chunk's position in the grid becomes the name of its file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct KeyEncoding {
    /// Whether keys start with "c", as they do by default in v3.
    has_prefix: bool,
    separator: &'static str,
}

impl KeyEncoding {
    /// Returns the encoding whose keys are folders, with or without the prefix.
    pub fn with_folders(has_prefix: bool) -> Self {
        Self { has_prefix, separator: "/" }
    }

    fn new(has_prefix: bool, separator: &Value) -> Result<Self> {
        let separator = match separator.as_str() {
            None if separator.is_null() && has_prefix => "/",
            None if separator.is_null() => ".",
            Some("/") => "/",
            Some(".") => ".",
            _ => {
                let message = format!("{} cannot separate the parts of a key", brief(separator));
                return Err(Error::damaged(message));
            }
        };
        Ok(Self { has_prefix, separator })
    }

    /// Returns the position that a file's path in the array stands for, if it is a key.
    pub fn position_of(&self, key: &str, rank: usize) -> Option<Shape> {
        let parts = key.split(self.separator).skip(self.has_prefix.into());
        let position = parts.map(|part| part.parse().ok()).collect::<Option<Shape>>()?;
        (position.len() == rank && self.of(&position) == key).then_some(position)
    }

    /// Returns the key of the chunk or shard at this position.
    pub fn of(&self, position: &[u64]) -> String {
        let prefix = self.has_prefix.then(|| "c".into());
        let parts = Vec::from_iter(prefix.into_iter().chain(position.iter().map(u64::to_string)));
        if parts.is_empty() { "0".into() } else { parts.join(self.separator) }
    }
}

fn names_of(value: Option<&Value>, rank: usize) -> Vec<String> {
    let names = value.and_then(Value::as_array).filter(|names| names.len() == rank);
    (0..rank).map(|at| names.and_then(|it| it[at].as_str()).unwrap_or_default().into()).collect()
}

/// Fails for an unknown field, unless the field has `"must_understand": false`.
fn check_extensions(node: &ZarrNode) -> Result<()> {
    const KNOWN: &str = "zarr_format node_type shape data_type chunk_grid chunk_key_encoding \
        fill_value codecs dimension_names storage_transformers";
    let is_unknown = |(name, value): &(&String, &Value)| {
        !KNOWN.split(' ').any(|known| known == *name) && value["must_understand"] != false
    };
    let what =
        match (node.fields.iter().find(is_unknown), node.field("storage_transformers").get(0)) {
            (Some((name, _)), _) => format!("field {name:?}"),
            (_, Some(first)) => format!("storage transformer {}", brief(first)),
            _ => return Ok(()),
        };
    Err(Error::unavailable(format!("the {what} is not supported")))
}

/// Returns whether the codec `bytes` is big-endian, inside any shards.
fn says_big_endian(codecs: &Value) -> bool {
    let mut options = codecs.as_array().into_iter().flatten().map(|codec| &codec["configuration"]);
    options.any(|options| options["endian"] == "big" || says_big_endian(&options["codecs"]))
}

fn layout_of_v3(node: &ZarrNode) -> Result<(&Value, KeyEncoding)> {
    check_extensions(node)?;
    let unsupported =
        |what, name| Error::unavailable(format!("the {what} {name:?} is not supported"));
    let chunks = match extension_of(node.field("chunk_grid"))? {
        ("regular", configuration) => &configuration["chunk_shape"],
        (name, _) => return Err(unsupported("chunk grid", name)),
    };
    match extension_of(node.field("chunk_key_encoding"))? {
        (name @ ("default" | "v2"), configuration) => {
            Ok((chunks, KeyEncoding::new(name == "default", &configuration["separator"])?))
        }
        (name, _) => Err(unsupported("chunk key encoding", name)),
    }
}

impl ArrayMetadata {
    /// Parses an array's metadata. Fails for anything that is damaged or not supported.
    pub fn new(node: &ZarrNode, attributes: Attributes) -> Result<Self> {
        let (format, is_v3) = (node.format(), node.format() == Format::Zarr3);
        let (element, is_big_endian) = match is_v3 {
            true => (
                data_type::from_v3(node.field("data_type"), says_big_endian(node.field("codecs")))?,
                false,
            ),
            false => DataType::from_descr(node.field("dtype"))?,
        };
        let shape = shape_of(node.field("shape"), "shape")?;
        bytes_of(&shape, element.size())?;
        let (chunks, keys) = match is_v3 {
            true => layout_of_v3(node)?,
            false => {
                (node.field("chunks"), KeyEncoding::new(false, node.field("dimension_separator"))?)
            }
        };
        let chunk_shape = chunk_shape_of(chunks, &shape, element.size())?;
        let names = match is_v3 {
            true => node.fields.get("dimension_names").cloned(),
            false => attributes.get("_ARRAY_DIMENSIONS")?,
        };
        let mut description = Description {
            format,
            is_big_endian,
            dimension_names: names_of(names.as_ref(), shape.len()),
            shape,
            shard_shape: chunk_shape.clone(),
            chunk_shape,
            fill: data_type::fill_of(node.field("fill_value"), &element)?,
            element,
            fill_is_mask: !is_v3 && names.is_some() && !node.field("fill_value").is_null(),
            attributes: fill_attribute::decoded(attributes)?,
            storage: String::new(),
        };
        let chain = match is_v3 {
            true => {
                ZarrCodecs::of_v3(node.field("codecs"), &description, &description.chunk_shape)?
            }
            false => ZarrCodecs::of_v2(node, &description)?,
        };
        description.is_big_endian = chain.grid.is_big_endian;
        description.storage = chain.grid.codecs.names();
        Ok(Self { description, chain, keys })
    }
}
