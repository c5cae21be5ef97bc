//! A selection as callers give it, and its checks.

use std::ops::Range;

use super::description::{Description, Shape, bytes_of, format_list, packed_strides};
use super::region::{Axis, Region};
use super::unpacking::unpacking;
use crate::cuda::Location;
use crate::element::Element;
use crate::engine;
use crate::error::{Error, Result};
use crate::staging::Conversion;
use crate::storage::{Direction, Piece};

/// The elements that a caller reads or writes. Each list has an entry for each of the array's
/// dimensions, and None stands for the default.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub start: Option<&'a [u64]>,
    pub count: Option<&'a [u64]>,
    pub step: Option<&'a [i64]>,
    pub strides: Option<&'a [i64]>,
    /// The type of the buffer's elements.
    pub element: Option<Element>,
    pub unpacks: bool,
    /// Whether a number that does not fit becomes the nearest that does, instead of an error.
    pub saturates: bool,
    pub keeps_byte_order: bool,
}

/// A selection that has been checked against an array and a buffer.
pub(crate) struct CheckedSelection {
    /// None if no element is selected.
    pub region: Option<Region>,
    /// The addresses from the lowest selected byte of the buffer to the highest.
    pub memory: Range<usize>,
    pub location: Location,
    /// The size of the selected elements in the buffer.
    pub bytes: usize,
    pub element_size: usize,
    pub conversion: Option<Conversion>,
    pub unpacks: bool,
}

impl Selection<'_> {
    /// Returns the start, the count and the step in one dimension.
    fn span(&self, dimension: usize, length: u64) -> Result<(u64, u64, i64)> {
        let step = self.step.map_or(1, |steps| steps[dimension]);
        if step == 0 {
            return Err(Error::invalid("the step is 0"));
        }
        let first = if step < 0 { length.saturating_sub(1) } else { 0 };
        let start = self.start.map_or(first, |starts| starts[dimension]);
        if start > length {
            let message = format!("the start {start} is past its length of {length}");
            return Err(Error::invalid(message));
        }
        let room = if step < 0 && start < length { start + 1 } else { length - start };
        let most = room.div_ceil(step.unsigned_abs());
        match self.count.map_or(most, |counts| counts[dimension]) {
            count if count <= most => Ok((start, count, step)),
            count => Err(Error::invalid(format!(
                "{count} elements from {start} in steps of {step} do not fit in its length of {length}"
            ))),
        }
    }

    fn spans(&self, shape: &[u64]) -> Result<Vec<(u64, u64, i64)>> {
        let span = |(dimension, &length)| {
            self.span(dimension, length)
                .map_err(|error| error.during(format!("dimension {dimension}")))
        };
        shape.iter().enumerate().map(span).collect()
    }

    fn conversion(&self, direction: Direction, array: &Description) -> Result<Option<Conversion>> {
        let (from, to) = (array.element, self.element.unwrap_or(array.element));
        let changes_values = from != to || self.unpacks;
        if direction == Direction::Write {
            return match changes_values || self.keeps_byte_order {
                true => Err(Error::invalid(format!(
                    "a write converts nothing: it takes {from}, in this machine's byte order"
                ))),
                false => Ok(None),
            };
        }
        if changes_values && self.keeps_byte_order {
            return Err(Error::invalid("numbers that are converted cannot keep their byte order"));
        }
        if from.is_complex() != to.is_complex() {
            return Err(Error::invalid(format!("{from} cannot be converted to {to}")));
        }
        if self.unpacks && !to.is_float() {
            let message = format!("unpacking needs a floating-point buffer, and not one of {to}");
            return Err(Error::invalid(message));
        }
        let swaps = array.is_big_endian && !self.keeps_byte_order;
        let cast = Conversion::new(from.part(), to.part(), swaps);
        let cast = Conversion { checks: !self.saturates, ..cast };
        let conversion = if self.unpacks { unpacking(cast, array)? } else { cast };
        Ok(Some(conversion).filter(|it| it.swaps || it.unpacks || it.from != it.to))
    }

    /// Returns whether all lists and the type are left out. Only the buffer's size can then show
    /// that the buffer has another type or shape than the array.
    fn is_unspecified(&self) -> bool {
        let has_no_lists =
            self.start.or(self.count).is_none() && self.step.or(self.strides).is_none();
        has_no_lists && self.element.is_none()
    }

    /// Checks the selection. `buffer` has the first element's address, and the size they may span.
    pub(super) fn check(
        &self,
        direction: Direction,
        array: &Description,
        buffer: Piece,
    ) -> Result<CheckedSelection> {
        let (conversion, element) =
            (self.conversion(direction, array)?, self.element.unwrap_or(array.element));
        let (spans, size) = (self.spans(&array.shape)?, element.size());
        let counts: Shape = spans.iter().map(|&(_, count, _)| count).collect();
        let bytes = bytes_of(&counts, size)? as usize;
        if direction == Direction::Write && self.is_unspecified() && buffer.size > bytes {
            return Err(Error::invalid(format!(
                "the array, of {element} and the shape {}, has {bytes} bytes, and the buffer {}",
                format_list(&counts),
                buffer.size
            ))
            .with_remedy("check the type and the rank, or give the selection an element_type"));
        }
        let (memory, location) = (0..0, Location::PAGEABLE);
        let (unpacks, element_size) = (self.unpacks, size);
        let empty = CheckedSelection {
            region: None,
            memory,
            location,
            bytes,
            element_size,
            conversion,
            unpacks,
        };
        if bytes == 0 {
            return Ok(empty);
        }
        if buffer.address == 0 {
            return Err(Error::invalid("the buffer is NULL"));
        }
        let packed = || packed_strides(&counts, size).iter().map(|&stride| stride as i64).collect();
        let strides: Vec<i64> = self.strides.map_or_else(packed, Vec::from);
        let side: Vec<_> =
            counts.iter().copied().zip(strides.clone()).filter(|&(count, _)| count > 1).collect();
        let bits = side.iter().fold(buffer.address, |bits, &(_, stride)| bits | stride as usize);
        let memory = engine::StridedRuns::check_memory(direction, Piece { size, ..buffer }, side)?;
        if !bits.is_multiple_of(element.alignment()) {
            let alignment = element.alignment();
            return Err(Error::invalid(format!(
                "for {element}, the buffer's address and strides must be multiples of {alignment}"
            )));
        }
        if memory.len() > buffer.size {
            let (counts, needed) = (format_list(&counts), memory.len());
            return Err(Error::invalid(format!(
                "{counts} elements of {element} span {needed} bytes, and the buffer has {}",
                buffer.size
            )));
        }
        // A conversion scales addresses by up to 8, which must not overflow.
        if memory.end >> 59 != 0 {
            return Err(Error::from_errno(libc::EFAULT));
        }
        Location::check_lower_bound(buffer.address, memory.start)?;
        let location = Location::of(memory.start, memory.len())?;
        let region = Some(forwards(buffer.address, &spans, &strides));
        Ok(CheckedSelection { region, memory, location, ..empty })
    }
}

/// Builds a region whose steps are positive: a negative step becomes a negative memory stride.
fn forwards(mut address: usize, spans: &[(u64, u64, i64)], strides: &[i64]) -> Region {
    let axis = |(&(start, count, step), &stride): (&(u64, u64, i64), &i64)| match step {
        _ if count == 1 => Axis { start, count, step: 1, stride: 0 },
        1.. => Axis { start, count, step: step as u64, stride },
        _ => {
            address = address.wrapping_add_signed(((count - 1) as i64 * stride) as isize);
            let step = step.unsigned_abs();
            Axis { start: start - (count - 1) * step, count, step, stride: -stride }
        }
    };
    let axes = spans.iter().zip(strides).map(axis).collect();
    Region { address, axes }
}
