//! An array's metadata, of either version, as a description and a way to code and name its chunks.

use serde_json::Value;

use super::chain::Chain;
use super::fill_attribute;
use super::node::Node;
use super::types::{element_of_v2, element_of_v3, fill_of};
use crate::array::description::{Description, Format, Shape, bytes_of, check_rank, without_zeros};
use crate::array::json::{Attributes, brief};
use crate::error::{Error, Result};

pub struct Metadata {
    /// Its chunks and its shards are both those that are files.
    pub description: Description,
    pub chain: Chain,
    pub keys: Keys,
}

pub struct Keys {
    /// Whether they start with a c, as v3's do by default.
    has_prefix: bool,
    separator: &'static str,
}

impl Keys {
    fn new(has_prefix: bool, separator: &Value) -> Result<Self> {
        let separator = match separator.as_str() {
            None if separator.is_null() => {
                if has_prefix {
                    "/"
                } else {
                    "."
                }
            }
            Some("/") => "/",
            Some(".") => ".",
            _ => {
                return Err(Error::damaged(format!(
                    "{} cannot separate the parts of a key",
                    brief(separator)
                )));
            }
        };
        Ok(Self { has_prefix, separator })
    }

    pub fn of(&self, place: &[u64]) -> String {
        let parts: Vec<_> = self
            .has_prefix
            .then(|| "c".into())
            .into_iter()
            .chain(place.iter().map(u64::to_string))
            .collect();
        if parts.is_empty() { "0".into() } else { parts.join(self.separator) }
    }
}

pub fn shape_of(value: &Value, what: &str) -> Result<Shape> {
    let wrong =
        || Error::damaged(format!("its {what}, {}, is not a list of whole numbers", brief(value)));
    let numbers = value.as_array().ok_or_else(wrong)?;
    check_rank(numbers.len())?;
    numbers.iter().map(|number| number.as_u64().ok_or_else(wrong)).collect()
}

/// zarr-python gives an empty dimension chunks of 0.
pub fn chunk_shape_of(value: &Value, shape: &[u64], element_size: usize) -> Result<Shape> {
    let chunk = shape_of(value, "chunk shape")?;
    if chunk.len() != shape.len()
        || chunk.iter().zip(shape).any(|(&size, &length)| size == 0 && length > 0)
    {
        return Err(Error::damaged(format!(
            "the chunk shape {} does not suit its shape",
            brief(value)
        )));
    }
    bytes_of(&chunk, element_size).map(|_| without_zeros(&chunk))
}

/// An extension's name, and its configuration.
pub fn extension_of(value: &Value) -> Result<(&str, &Value)> {
    let nameless = || Error::damaged(format!("{} has no name", brief(value)));
    Ok((value.as_str().or(value["name"].as_str()).ok_or_else(nameless)?, &value["configuration"]))
}

fn names_of(value: Option<&Value>, rank: usize) -> Vec<String> {
    let names = value.and_then(Value::as_array).filter(|names| names.len() == rank);
    (0..rank)
        .map(|at| names.and_then(|names| names[at].as_str()).unwrap_or_default().into())
        .collect()
}

/// What is not understood must not be ignored, unless it says so.
fn check_extensions(node: &Node) -> Result<()> {
    const KNOWN: [&str; 10] = [
        "zarr_format",
        "node_type",
        "shape",
        "data_type",
        "chunk_grid",
        "chunk_key_encoding",
        "fill_value",
        "codecs",
        "dimension_names",
        "storage_transformers",
    ];
    let is_unknown = |(name, value): &(&String, &Value)| {
        !KNOWN.contains(&name.as_str()) && value["must_understand"] != false
    };
    match (node.fields.iter().find(is_unknown), node.field("storage_transformers").get(0)) {
        (Some((name, _)), _) => {
            Err(Error::unavailable(format!("the field {name:?} is not supported")))
        }
        (_, Some(first)) => Err(Error::unavailable(format!(
            "the storage transformer {} is not supported",
            brief(first)
        ))),
        _ => Ok(()),
    }
}

fn layout_of_v3(node: &Node) -> Result<(&Value, Keys)> {
    check_extensions(node)?;
    let unsupported =
        |what, name| Error::unavailable(format!("the {what} {name:?} is not supported"));
    let chunks = match extension_of(node.field("chunk_grid"))? {
        ("regular", configuration) => &configuration["chunk_shape"],
        (name, _) => return Err(unsupported("chunk grid", name)),
    };
    match extension_of(node.field("chunk_key_encoding"))? {
        (name @ ("default" | "v2"), configuration) => {
            Ok((chunks, Keys::new(name == "default", &configuration["separator"])?))
        }
        (name, _) => Err(unsupported("chunk key encoding", name)),
    }
}

impl Metadata {
    pub fn new(node: &Node, attributes: Attributes) -> Result<Self> {
        let (format, is_v3) = (node.format(), node.format() == Format::Zarr3);
        let (element, is_big_endian) = match is_v3 {
            true => (element_of_v3(node.field("data_type"))?, false),
            false => element_of_v2(node.field("dtype"))?,
        };
        let shape = shape_of(node.field("shape"), "shape")?;
        bytes_of(&shape, element.size())?;
        let (chunks, keys) = match is_v3 {
            true => layout_of_v3(node)?,
            false => (node.field("chunks"), Keys::new(false, node.field("dimension_separator"))?),
        };
        let chunk_shape = chunk_shape_of(chunks, &shape, element.size())?;
        let names = if is_v3 {
            node.fields.get("dimension_names").cloned()
        } else {
            attributes.get("_ARRAY_DIMENSIONS")?
        };
        let mut description = Description {
            format,
            element,
            is_big_endian,
            dimension_names: names_of(names.as_ref(), shape.len()),
            shape,
            shard_shape: chunk_shape.clone(),
            chunk_shape,
            fill: fill_of(node.field("fill_value"), element)?,
            fill_is_mask: !is_v3 && names.is_some() && !node.field("fill_value").is_null(),
            attributes: fill_attribute::decoded(attributes)?,
            storage: String::new(),
        };
        let chain = match is_v3 {
            true => Chain::of_v3(node.field("codecs"), &description, &description.chunk_shape)?,
            false => Chain::of_v2(node, &description)?,
        };
        description.is_big_endian = chain.grid.is_big_endian;
        description.storage = chain.grid.codecs.names();
        Ok(Self { description, chain, keys })
    }
}
