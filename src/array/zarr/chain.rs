//! The list of codecs that turns a chunk's elements into its stored bytes.

use std::sync::Arc;

use serde_json::Value;

use super::codecs::codec_named;
use super::metadata::{extension_of, shape_of};
use super::node::Node;
use super::options::Options;
use super::shard::Sharding;
use crate::array::codec::{Codec, Codecs};
use crate::array::dataset::Grid;
use crate::array::description::{Description, Shape, packed_strides};
use crate::array::json::brief;
use crate::error::{Error, Result};

pub struct Chain {
    /// For a chunk that is decoded as a whole, which nothing has checked to fit in memory.
    pub grid: Grid,
    /// If that is all that it does, so that inner chunks can be read one by one.
    pub sharding: Option<Arc<Sharding>>,
}

fn transposed(order: &[u64], by: &Value) -> Result<Shape> {
    let by = shape_of(by, "order")?;
    let mut sorted = by.clone();
    sorted.sort_unstable();
    match sorted.into_iter().eq(0..order.len() as u64) {
        true => Ok(by.iter().map(|&at| order[at as usize]).collect()),
        false => {
            Err(Error::damaged("the order of a transpose is no permutation of the dimensions"))
        }
    }
}

fn is_big_endian(configuration: &Value, element_size: usize) -> Result<bool> {
    match configuration["endian"].as_str() {
        _ if element_size == 1 => Ok(false),
        Some(order @ ("little" | "big")) => Ok(order == "big"),
        _ => Err(Error::damaged("the codec bytes needs the endian little or big")),
    }
}

fn list_of<'a>(codecs: &'a Value, what: &str) -> Result<&'a [Value]> {
    let list = codecs.as_array().filter(|list| list.len() < Codecs::MOST).map(Vec::as_slice);
    list.ok_or_else(|| {
        Error::damaged(format!("its {what} are not a list of fewer than {}", Codecs::MOST))
    })
}

/// `order` has the dimensions as they are stored, the slowest first.
fn grid_of(
    array: &Description,
    shape: &[u64],
    order: &[u64],
    is_big_endian: bool,
    codecs: Vec<Arc<dyn Codec>>,
) -> Result<Grid> {
    let mut grid = Grid::plain(array, is_big_endian, shape)?;
    let stored: Shape = order.iter().map(|&at| shape[at as usize]).collect();
    for (&at, stride) in order.iter().zip(packed_strides(&stored, array.element.size())) {
        grid.strides[at as usize] = stride;
    }
    Ok(Grid { has_files: true, ..grid.with_codecs(Codecs(codecs)) })
}

impl Chain {
    /// For chunks of this shape.
    pub fn of_v3(codecs: &Value, array: &Description, shape: &[u64]) -> Result<Self> {
        let mut order: Shape = (0..shape.len() as u64).collect();
        let (mut big_endian, mut sharding, mut steps) = (None, None, Vec::<Arc<dyn Codec>>::new());
        for codec in list_of(codecs, "codecs")? {
            let misplaced =
                |name| Error::damaged(format!("the codec {name} is out of its place in the list"));
            match (extension_of(codec)?, big_endian) {
                (("transpose", configuration), None) => {
                    Options::allow_only("transpose", configuration, &["order"])?;
                    order = transposed(&order, &configuration["order"])?
                }
                (("bytes", configuration), None) => {
                    Options::allow_only("bytes", configuration, &["endian"])?;
                    big_endian = Some(is_big_endian(configuration, array.element.size())?)
                }
                (("sharding_indexed", configuration), None) => {
                    Options::allow_only(
                        "sharding_indexed",
                        configuration,
                        &["chunk_shape", "codecs", "index_codecs", "index_location"],
                    )?;
                    let stored: Shape = order.iter().map(|&at| shape[at as usize]).collect();
                    let shards = Arc::new(Sharding::new(configuration, array, &stored)?);
                    big_endian = Some(shards.inner.is_big_endian);
                    steps.push(sharding.insert(shards).clone());
                }
                ((name @ ("transpose" | "bytes" | "sharding_indexed"), _), _) => {
                    return Err(misplaced(name));
                }
                ((name, configuration), _) => {
                    steps.push(codec_named(
                        name.trim_start_matches("numcodecs."),
                        configuration,
                        array.element,
                        array.element.size(),
                    )?);
                    big_endian.ok_or_else(|| misplaced(name))?;
                }
            }
        }
        let big_endian = big_endian.ok_or_else(|| Error::damaged("its codecs lack bytes"))?;
        let sharding = sharding.filter(|_| steps.len() == 1 && order.is_sorted());
        Ok(Self { grid: grid_of(array, shape, &order, big_endian, steps)?, sharding })
    }

    pub fn of_v2(node: &Node, array: &Description) -> Result<Self> {
        let mut order: Shape = (0..array.shape.len() as u64).collect();
        match node.field("order").as_str() {
            Some("C") => {}
            Some("F") => order.reverse(),
            _ => return Err(Error::damaged("its order is neither C nor F")),
        }
        let filters = Some(node.field("filters")).filter(|filters| !filters.is_null());
        let filters = filters.map_or(Ok(&[][..]), |filters| list_of(filters, "filters"))?;
        let step = |codec: &Value| {
            let name = codec["id"]
                .as_str()
                .ok_or_else(|| Error::damaged(format!("{} has no id", brief(codec))))?;
            // That is the default of numcodecs.
            codec_named(name, codec, array.element, 4)
        };
        let steps = filters
            .iter()
            .chain(Some(node.field("compressor")).filter(|it| !it.is_null()))
            .map(step);
        let grid = grid_of(
            array,
            &array.chunk_shape,
            &order,
            array.is_big_endian,
            steps.collect::<Result<_>>()?,
        )?;
        Ok(Self { grid, sharding: None })
    }
}
