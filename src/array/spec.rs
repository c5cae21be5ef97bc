//! The specification of a new array, and its default chunk shape.

use std::path::PathBuf;

use super::codec::Compression;
use super::data_type::DataType;
use super::description::{Fill, Format, Shape, bytes_of, check_rank, format_list, slab_shape};
use super::json::Attributes;
use crate::error::{Error, Result};

/// The type, shape and storage of a new array. None stands for the default.
#[derive(Clone)]
pub struct ArraySpec {
    pub format: Option<Format>,
    pub element: DataType,
    pub shape: Shape,
    /// For each dimension, whether it can grow in HDF5 although its length is not 0.
    pub unlimited: Vec<bool>,
    pub chunk_shape: Option<Shape>,
    pub shard_shape: Option<Shape>,
    pub compression: Option<Compression>,
    pub level: Option<i32>,
    pub shuffles: bool,
    pub has_checksum: bool,
    pub replaces: bool,
    pub fill: Fill,
    pub dimension_names: Option<Vec<String>>,
    pub attributes: Attributes,
}

/// An HDF5 dataset that is one box of a virtual one.
pub struct SourceTile {
    pub path: PathBuf,
    pub name: String,
    pub start: Shape,
}

impl ArraySpec {
    /// Fails for a shape or a compression level that no format accepts.
    pub(super) fn check(&self) -> Result<()> {
        check_rank(self.shape.len())?;
        for (what, shape) in [("chunk", &self.chunk_shape), ("shard", &self.shard_shape)] {
            if let Some(shape) = shape.as_ref().filter(|shape| shape.contains(&0)) {
                let message = format!("the {what} shape {} has a 0", format_list(shape));
                return Err(Error::invalid(message));
            }
        }
        for shape in [&self.shape].into_iter().chain(&self.chunk_shape).chain(&self.shard_shape) {
            bytes_of(shape, self.element.size())?;
        }
        let Some(level) = self.level else { return Ok(()) };
        let missing = || Error::invalid("it has a level, and no compression");
        let (lowest, highest) = self.compression.ok_or_else(missing)?.levels().0.into_inner();
        if !(lowest..=highest).contains(&level) {
            let message = format!("the level {level} is not from {lowest} to {highest}");
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    /// Returns whether a dimension has no limit, in a format that has limits.
    pub(super) fn is_unlimited(&self, dimension: usize) -> bool {
        self.shape[dimension] == 0 || self.unlimited.get(dimension) == Some(&true)
    }

    /// Returns the compressor, with the given level or else its default.
    pub(super) fn compressor(&self) -> Option<(Compression, i32)> {
        self.compression.map(|it| (it, self.level.unwrap_or(it.levels().1)))
    }

    /// Returns the given chunk shape, or else one of at most 4 MiB that is contiguous in C order.
    pub(super) fn chunk_shape(&self) -> Shape {
        const MAX_SIZE: u64 = 4 << 20;
        // A smaller time step takes a whole block of the disk to write anyway.
        const MIN_STEP: u64 = 4 << 10;
        // Single numbers, such as the times themselves, are mostly written and read all at once.
        const SERIES: u64 = 64 << 10;
        self.chunk_shape.clone().unwrap_or_else(|| {
            let size = self.element.size() as u64;
            // A dimension that is going to grow counts as time.
            let growing = (0..self.shape.len()).find(|&dimension| self.is_unlimited(dimension));
            let mut shape = self.shape.clone();
            growing.inspect(|&dimension| shape[dimension] = 1);
            shape = slab_shape(&shape, MAX_SIZE / size);
            if let Some(time) = growing.or(self.starts_with_time().then_some(0)) {
                let step = size * shape.iter().product::<u64>() / shape[time];
                let steps = if self.shape.len() == 1 { SERIES } else { MIN_STEP }.div_ceil(step);
                shape[time] = if growing.is_some() { steps } else { shape[time].min(steps) };
            }
            shape
        })
    }

    /// Whether the first dimension has a name such as time, valid_time, XTIME, t or step.
    fn starts_with_time(&self) -> bool {
        const WORDS: &str =
            "t nt it step steps nstep frame frames iter iteration record snapshot date epoch";
        let first = self.dimension_names.iter().flatten().next().map(|name| name.to_lowercase());
        first.is_some_and(|name| {
            let mut words = name.split(|letter: char| !letter.is_alphabetic());
            name.contains("time") || words.any(|word| WORDS.split(' ').any(|known| known == word))
        })
    }
}
