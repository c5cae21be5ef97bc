//! A field as one rank declares it.

use crate::array::codec::Compression;
use crate::array::data_type::DataType;
use crate::array::description::{Description, Shape, bytes_of, format_list, packed_strides};
use crate::array::json::Attributes;
use crate::array::selection::{Selection, check_buffer};
use crate::array::series_store::{TIME, missing_value};
use crate::array::spec::ArraySpec;
use crate::cuda::Location;
use crate::engine::{MAX_DIMENSIONS, Source};
use crate::error::{Error, Result};
use crate::storage::{Direction, Piece};

/// A box of a field's elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub start: Shape,
    pub count: Shape,
}

impl Block {
    /// Returns the number of elements.
    pub fn elements(&self) -> u64 {
        self.count.iter().product()
    }
}

/// A field's type and shape at one step, this rank's block, and the block's place in the rank's buffer.
#[derive(Clone)]
pub(crate) struct FieldSpec {
    pub name: String,
    pub element: DataType,
    pub shape: Shape,
    pub block: Block,
    /// The elements before the block in the buffer.
    pub halo: Shape,
    /// None for a buffer with the same halo behind the block.
    pub buffer_shape: Option<Shape>,
    pub chunk_shape: Option<Shape>,
    /// An empty name stands for the default.
    pub dimension_names: Vec<String>,
    pub compression: Option<Compression>,
    pub level: Option<i32>,
    pub shuffles: bool,
    pub has_checksum: bool,
    pub attributes: Attributes,
}

/// Returns a shape with an entry for time in front.
pub(super) fn with_time(time: u64, shape: &[u64]) -> Shape {
    [time].into_iter().chain(shape.iter().copied()).collect()
}

impl FieldSpec {
    /// Fails for a rank that no field can have.
    pub fn check_rank(rank: usize) -> Result<()> {
        let problem = || format!("a field has at most {MAX_DIMENSIONS} dimensions, and not {rank}");
        (rank <= MAX_DIMENSIONS).then_some(()).ok_or_else(|| Error::invalid(problem()))
    }

    fn buffer_shape(&self) -> Shape {
        let padded = |(count, halo): (&u64, &u64)| count.saturating_add(halo.saturating_mul(2));
        self.buffer_shape
            .clone()
            .unwrap_or_else(|| self.block.count.iter().zip(&self.halo).map(padded).collect())
    }

    /// Fails for a name or a geometry that cannot be stored.
    pub(super) fn check(&self) -> Result<()> {
        let Self { name, shape, block: Block { start, count }, halo, .. } = self;
        let fits = |start: &[u64], within: &[u64]| {
            (0..shape.len()).all(|at| start[at].saturating_add(count[at]) <= within[at])
        };
        let [listed, counts, buffer] =
            [shape, count, &self.buffer_shape()].map(|it| format_list(it));
        let is_reserved = name.is_empty()
            || name.contains('/')
            || name.starts_with('.')
            || name.starts_with("__");
        let problem = match () {
            _ if is_reserved || [TIME, "zarr.json"].contains(&&**name) => {
                "a field cannot have that name".into()
            }
            _ if self.dimension_names.iter().any(|it| it == TIME) => {
                "its shape and its names must leave time out".into()
            }
            _ if shape.contains(&0) => format!("the shape {listed} has a 0"),
            _ if !fits(start, shape) => format!(
                "a block of {counts} at {} does not fit in the shape {listed}",
                format_list(start)
            ),
            _ if !fits(halo, &self.buffer_shape()) => format!(
                "a block of {counts} behind a halo of {} does not fit in a buffer of {buffer}",
                format_list(halo)
            ),
            _ => {
                return bytes_of(&self.buffer_shape(), self.element.size())
                    .and_then(|_| self.array_spec(1, None, None).check());
            }
        };
        Err(Error::invalid(problem))
    }

    /// Fails unless a stored field has this type and shape.
    pub(super) fn check_matches(&self, stored: &Description) -> Result<()> {
        if (&self.element, &self.shape[..]) == (&stored.element, &stored.shape[1..]) {
            return Ok(());
        }
        let (old, new) = (format_list(&stored.shape[1..]), format_list(&self.shape));
        Err(Error::invalid(format!(
            "the series has it as {old} of {}, and not as {new} of {}",
            stored.element, self.element
        )))
    }

    /// Returns the specification of the field's array. The two shapes are without time.
    pub(super) fn array_spec(
        &self,
        steps: u64,
        chunk: Option<&Shape>,
        shard: Option<&Shape>,
    ) -> ArraySpec {
        ArraySpec {
            format: None,
            element: self.element.clone(),
            shape: with_time(steps, &self.shape),
            unlimited: vec![true],
            chunk_shape: chunk.or(self.chunk_shape.as_ref()).map(|it| with_time(1, it)),
            shard_shape: shard.filter(|_| shard != chunk).map(|it| with_time(1, it)),
            compression: self.compression,
            level: self.level,
            shuffles: self.shuffles,
            has_checksum: self.has_checksum,
            replaces: false,
            fill: missing_value(&self.element),
            dimension_names: Some(
                [TIME.into()].into_iter().chain(self.dimension_names.clone()).collect(),
            ),
            attributes: self.attributes.clone(),
        }
    }

    /// Checks a buffer, and returns the block in it. By its layout, it may have the block alone.
    pub(super) fn block_in(
        &self,
        direction: Direction,
        buffer: Piece,
        layout: &Selection,
    ) -> Result<Source> {
        layout.check_is_layout()?;
        let (element, count, with_halo) = (&self.element, &self.block.count, self.buffer_shape());
        let (shape, width) = (layout.count.unwrap_or(&with_halo), element.size());
        let (is_empty, needed) = (self.block.elements() == 0, bytes_of(&with_halo, width)?);
        let problem = match (layout.element, layout.strides) {
            (Some(given), _) if given != element.kind => {
                Some(format!("it has {element}, and the buffer {given}"))
            }
            _ if *shape != *with_halo && *shape != **count => {
                let [count, with_halo, shape] = [count, &with_halo, shape].map(format_list);
                Some(format!(
                    "the block has the shape {count}, or with its halo {with_halo}, and the buffer {shape}"
                ))
            }
            (_, Some(strides)) if strides.len() != count.len() => {
                Some(format!("it has {} dimensions", count.len()))
            }
            (_, None) if layout.count.is_none() && !is_empty && buffer.size as u64 != needed => {
                Some(format!(
                    "with its halo, the block has {} of {element}, which are {needed} bytes, and the buffer has {}",
                    format_list(shape),
                    buffer.size
                ))
            }
            _ => None,
        };
        problem.map_or(Ok(()), |problem| Err(Error::invalid(problem)))?;
        let packed = || packed_strides(shape, width).iter().map(|&it| it as i64).collect();
        let strides: Vec<i64> = layout.strides.map_or_else(packed, Vec::from);
        let (mut address, mut location) = (buffer.address, Location::PAGEABLE);
        if !is_empty {
            location = check_buffer(direction, buffer, element, shape, &strides)?.1;
            let skipped = self.halo.iter().zip(&strides).filter(|_| *shape == *with_halo);
            address = address.wrapping_add_signed(
                skipped.map(|(&halo, stride)| halo as i64 * stride).sum::<i64>() as isize,
            );
        }
        let dimensions =
            count.iter().zip(strides).map(|(&count, stride)| (count as usize, stride as isize));
        Ok(Source { location, address, width, dimensions: dimensions.collect(), offset: None })
    }
}
