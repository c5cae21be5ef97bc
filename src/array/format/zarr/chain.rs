//! Parsing a Zarr array's list of codecs. The list recurses, since a shard has a list of its own.

use std::sync::Arc;

use serde_json::Value;

use super::node::ZarrNode;
use super::shard::Sharding;
use super::values::{extension_of, shape_of};
use crate::array::codec::{Codec, CodecChain, Dtype, ZarrOptions, zarr_codec};
use crate::array::data_type::TypeKind;
use crate::array::dataset::Grid;
use crate::array::description::{Description, Shape, packed_strides};
use crate::array::json::brief;
use crate::element::Element;
use crate::error::{Error, Result};

/// A parsed list of codecs.
pub(crate) struct ZarrCodecs {
    /// The grid for decoding each file whole. Nothing has checked yet that a file fits in memory.
    pub grid: Grid,
    /// Set if sharding is the only codec, so that the inner chunks can be read one by one.
    pub sharding: Option<Arc<Sharding>>,
}

fn permuted(list: &[u64], order: &[u64]) -> Shape {
    order.iter().map(|&at| list[at as usize]).collect()
}

fn transposed(order: &[u64], by: &Value) -> Result<Shape> {
    let by = shape_of(by, "order")?;
    let mut sorted = by.clone();
    sorted.sort_unstable();
    let wrong = || Error::damaged("the order of a transpose is no permutation of the dimensions");
    sorted.into_iter().eq(0..order.len() as u64).then(|| permuted(order, &by)).ok_or_else(wrong)
}

/// Reads the byte order of the codec `bytes`. Without one, zarr-python takes it to be little-endian.
fn is_big_endian(configuration: &Value, unit: usize) -> Result<bool> {
    match &configuration["endian"] {
        order if unit == 1 || order.is_null() || order == "little" => Ok(false),
        order if order == "big" => Ok(true),
        _ => Err(Error::damaged("the codec bytes needs the endian little or big")),
    }
}

/// Returns the numbers that the first codec is given. Any other elements are bytes to it.
fn numbers_of(array: &Description) -> Dtype {
    match array.element.kind {
        TypeKind::Number(element) => Dtype { element, is_big_endian: array.is_big_endian },
        _ => Dtype::native(Element::UInt8),
    }
}

fn unsupported_with(codecs: &[Arc<dyn Codec>], other: &str) -> Error {
    let names = CodecChain(codecs.into()).names();
    Error::unavailable(format!("the codec {names} is not supported with {other}"))
}

fn list_of<'a>(codecs: &'a Value, what: &str) -> Result<&'a [Value]> {
    let list = codecs.as_array().filter(|list| list.len() < CodecChain::MAX).map(Vec::as_slice);
    list.ok_or_else(|| {
        Error::damaged(format!("its {what} are not a list of fewer than {}", CodecChain::MAX))
    })
}

/// Builds a grid. `order` lists the dimensions as they are stored, the slowest first.
fn grid_of(
    array: &Description,
    shape: &[u64],
    order: &[u64],
    is_big_endian: bool,
    codecs: Vec<Arc<dyn Codec>>,
) -> Result<Grid> {
    let mut grid = Grid::plain(array, is_big_endian, shape)?;
    let strides = packed_strides(&permuted(shape, order), array.element.size());
    for (&at, stride) in order.iter().zip(strides) {
        grid.strides[at as usize] = stride;
    }
    Ok(Grid { has_files: true, ..grid.with_codecs(CodecChain(codecs)) })
}

impl ZarrCodecs {
    /// Parses the `codecs` of Zarr v3, for chunks of this shape.
    pub fn of_v3(codecs: &Value, array: &Description, shape: &[u64]) -> Result<Self> {
        let mut order: Shape = (0..shape.len() as u64).collect();
        let (mut big_endian, mut sharding, mut steps) = (None, None, Vec::<Arc<dyn Codec>>::new());
        // Codecs before `bytes` turn numbers into numbers, perhaps of another type.
        let mut numbers = numbers_of(array);
        for codec in list_of(codecs, "codecs")? {
            let (name, values) = extension_of(codec)?;
            let options = |name| ZarrOptions::new(name, values, array, numbers);
            let misplaced =
                || Error::damaged(format!("the codec {name} is out of its place in the list"));
            match (name, big_endian) {
                ("transpose", None) => {
                    options(name)?.allow_only(&["order"])?;
                    order = transposed(&order, &values["order"])?
                }
                ("bytes", None) => {
                    options(name)?.allow_only(&["endian"])?;
                    let unit = if steps.is_empty() { array.element.unit() } else { numbers.size() };
                    big_endian = Some(is_big_endian(values, unit)?);
                    let is_ordered =
                        order.is_sorted() || steps.iter().all(|it| it.is_elementwise());
                    if !steps.is_empty() && (big_endian == Some(true) || !is_ordered) {
                        let with = if is_ordered { "big-endian bytes" } else { "a transpose" };
                        return Err(unsupported_with(&steps, with));
                    }
                }
                ("sharding_indexed", None) if !steps.is_empty() => {
                    return Err(unsupported_with(&steps, "shards behind it"));
                }
                ("sharding_indexed", None) => {
                    let known = ["chunk_shape", "codecs", "index_codecs", "index_location"];
                    options(name)?.allow_only(&known)?;
                    let shards = Arc::new(Sharding::new(values, array, &permuted(shape, &order))?);
                    big_endian = Some(shards.inner.is_big_endian);
                    steps.push(sharding.insert(shards).clone());
                }
                ("transpose" | "bytes" | "sharding_indexed", _) => return Err(misplaced()),
                _ => {
                    let step = zarr_codec(&options(name.trim_start_matches("numcodecs."))?)?;
                    if step.encoded_type().is_some() != big_endian.is_none() {
                        return Err(misplaced());
                    }
                    numbers = step.encoded_type().unwrap_or(numbers);
                    steps.push(step);
                }
            }
        }
        let big_endian = big_endian.ok_or_else(|| Error::damaged("its codecs lack bytes"))?;
        let sharding = sharding.filter(|_| steps.len() == 1 && order.is_sorted());
        Ok(Self { grid: grid_of(array, shape, &order, big_endian, steps)?, sharding })
    }

    /// Parses the `order`, the `filters` and the `compressor` of Zarr v2.
    pub fn of_v2(node: &ZarrNode, array: &Description) -> Result<Self> {
        let mut order: Shape = (0..array.shape.len() as u64).collect();
        match node.field("order").as_str() {
            Some("C") => {}
            Some("F") => order.reverse(),
            _ => return Err(Error::damaged("its order is neither C nor F")),
        }
        let filters = Some(node.field("filters")).filter(|filters| !filters.is_null());
        let filters = filters.map_or(Ok(&[][..]), |filters| list_of(filters, "filters"))?;
        let mut numbers = numbers_of(array);
        let step = |codec: &Value| {
            let nameless = || Error::damaged(format!("{} has no id", brief(codec)));
            let options = ZarrOptions::new(
                codec["id"].as_str().ok_or_else(nameless)?,
                codec,
                array,
                numbers,
            )?;
            zarr_codec(&options).inspect(|step| numbers = step.encoded_type().unwrap_or(numbers))
        };
        let compressor = Some(node.field("compressor")).filter(|it| !it.is_null());
        let steps = filters.iter().chain(compressor).map(step).collect::<Result<_>>()?;
        let grid = grid_of(array, &array.chunk_shape, &order, array.is_big_endian, steps)?;
        Ok(Self { grid, sharding: None })
    }
}
