//! A selection as callers give it, and its checks.

use std::ops::Range;
use std::sync::Arc;

use super::data_type::{DataType, TypeKind};
use super::description::{Description, MAX_RANK, Shape, bytes_of, format_list, packed_strides};
use super::index_list::IndexList;
use super::region::{Axis, Region};
use super::unpacking::unpacking;
use crate::cuda::Location;
use crate::engine::{self, Source};
use crate::error::{Error, Result};
use crate::staging::Conversion;
use crate::storage::{Direction, Piece};

/// The elements that a caller reads or writes. Each list has an entry for each of the array's
/// dimensions, and None stands for the default.
#[derive(Clone, Default)]
pub struct Selection<'a> {
    pub start: Option<&'a [u64]>,
    pub count: Option<&'a [u64]>,
    pub step: Option<&'a [i64]>,
    pub strides: Option<&'a [i64]>,
    /// The dimensions that have a list of indices, in their order, each with its list.
    pub indices: Vec<(usize, &'a [u64])>,
    /// Whether those lists advance together.
    pub are_points: bool,
    /// The type of the buffer's elements.
    pub element: Option<TypeKind>,
    pub unpacks: bool,
    /// Whether a number that does not fit becomes the nearest that does, instead of an error.
    pub saturates: bool,
    pub keeps_byte_order: bool,
}

/// A selection that has been checked against an array and a buffer.
pub(crate) struct CheckedSelection {
    /// None if no element is selected.
    pub region: Option<Region>,
    pub lists: Arc<[IndexList]>,
    /// The addresses from the lowest selected byte of the buffer to the highest.
    pub memory: Range<usize>,
    pub location: Location,
    /// The size of the selected elements in the buffer.
    pub bytes: usize,
    pub element_size: usize,
    pub conversion: Option<Conversion>,
    pub unpacks: bool,
}

impl CheckedSelection {
    /// Returns the buffer's selected elements, for a snapshot.
    pub fn source(&self) -> Source {
        let (address, width) =
            self.region.as_ref().map_or((0, 0), |it| (it.address, self.element_size));
        let axes = self.region.iter().flat_map(|region| &region.axes);
        let dimensions = axes.map(|axis| (axis.count as usize, axis.stride as isize)).collect();
        Source { location: self.location, address, width, dimensions, offset: None }
    }

    /// Returns the same selection, for a copy of its [`Self::source`].
    pub fn moved_to(&self, copy: &Source) -> Self {
        let mut region = self.region.clone();
        if let Some(Region { address, axes }) = &mut region {
            *address = copy.address;
            axes.iter_mut().zip(&copy.dimensions).for_each(|(axis, it)| axis.stride = it.1 as i64);
        }
        Self { region, lists: self.lists.clone(), memory: 0..0, location: copy.location, ..*self }
    }

    /// Returns the position in the array of the element at `address`.
    pub fn index_at(&self, address: usize) -> Shape {
        let mut index = self.region.as_ref().map(|it| it.index_at(address)).unwrap_or_default();
        for list in self.lists.iter() {
            let entry = list.entry(index[list.dimensions[0]] as usize);
            list.dimensions.iter().zip(entry).for_each(|(&at, &listed)| index[at] = listed);
        }
        index
    }
}

impl Selection<'_> {
    /// Checks one list, and returns the length of its dimension in the buffer.
    fn listed_count(&self, number: usize, length: u64) -> Result<u64> {
        let (list, first) = (self.indices[number].1, self.indices[0].1);
        let problem = match list.iter().find(|&&index| index >= length) {
            Some(index) => format!("the index {index} is past its length of {length}"),
            None if !self.are_points || number == 0 => return Ok(list.len() as u64),
            None if list.len() == first.len() => return Ok(1),
            None => format!("it has {} indices for {} points", list.len(), first.len()),
        };
        Err(Error::invalid(problem))
    }

    fn lists(&self) -> Arc<[IndexList]> {
        let joined = |lists: &[(usize, &[u64])]| IndexList {
            dimensions: lists.iter().map(|&(dimension, _)| dimension).collect(),
            indices: (0..lists[0].1.len())
                .flat_map(|entry| lists.iter().map(move |(_, list)| list[entry]))
                .collect(),
        };
        self.indices.chunks(if self.are_points { MAX_RANK } else { 1 }).map(joined).collect()
    }

    /// Returns the start, the count and the step in one dimension.
    fn span(&self, dimension: usize, length: u64) -> Result<(u64, u64, i64)> {
        if let Some(at) = self.indices.iter().position(|&(listed, _)| listed == dimension) {
            return self.listed_count(at, length).map(|count| (0, count, 1));
        }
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
        let (from, to) = (&array.element, self.element.unwrap_or(array.element.kind));
        let changes_values = from.kind != to || self.unpacks;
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
        let cast = from.conversion_to(to, array.is_big_endian && !self.keeps_byte_order)?;
        if self.unpacks && !matches!(to, TypeKind::Number(to) if to.is_float()) {
            let message = format!("unpacking needs a floating-point buffer, and not one of {to}");
            return Err(Error::invalid(message));
        }
        let cast = Conversion { checks: !self.saturates, ..cast };
        let conversion = if self.unpacks { unpacking(cast, array)? } else { cast };
        Ok(Some(conversion).filter(Conversion::has_effect))
    }

    /// Returns whether all lists and the type are left out. Only the buffer's size can then show
    /// that the buffer has another type or shape than the array.
    fn is_unspecified(&self) -> bool {
        let has_no_lists =
            self.start.or(self.count).is_none() && self.step.or(self.strides).is_none();
        has_no_lists && self.element.is_none()
    }

    /// Fails unless this only describes a buffer: its shape, its strides and its type.
    pub(super) fn check_is_layout(&self) -> Result<()> {
        let has_flags = self.are_points || self.unpacks || self.saturates || self.keeps_byte_order;
        if has_flags || self.start.is_some() || self.step.is_some() || !self.indices.is_empty() {
            return Err(Error::invalid("a layout may have only a count, strides and a type"));
        }
        Ok(())
    }

    /// Checks the selection. `buffer` has the first element's address, and the size they may span.
    pub(super) fn check(
        &self,
        direction: Direction,
        array: &Description,
        buffer: Piece,
    ) -> Result<CheckedSelection> {
        let conversion = self.conversion(direction, array)?;
        let element = match self.element {
            Some(TypeKind::Number(element)) => DataType::from(element),
            _ => array.element.clone(),
        };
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
            lists: self.lists(),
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
        let packed = || packed_strides(&counts, size).iter().map(|&stride| stride as i64).collect();
        let strides: Vec<i64> = self.strides.map_or_else(packed, Vec::from);
        let (memory, location) = check_buffer(direction, buffer, &element, &counts, &strides)?;
        let region = Some(forwards(buffer.address, &spans, &strides));
        Ok(CheckedSelection { region, memory, location, ..empty })
    }
}

/// Checks a buffer that has elements, and returns the addresses that those span, and their kind of memory.
pub(super) fn check_buffer(
    direction: Direction,
    buffer: Piece,
    element: &DataType,
    counts: &[u64],
    strides: &[i64],
) -> Result<(Range<usize>, Location)> {
    if buffer.address == 0 {
        return Err(Error::invalid("the buffer is NULL"));
    }
    let side = counts.iter().copied().zip(strides.iter().copied());
    let side: Vec<_> = side.filter(|&(count, _)| count > 1).collect();
    let bits = side.iter().fold(buffer.address, |bits, &(_, stride)| bits | stride as usize);
    let first = Piece { size: element.size(), ..buffer };
    let memory = engine::StridedRuns::check_memory(direction, first, side)?;
    if !bits.is_multiple_of(element.unit()) {
        let alignment = element.unit();
        return Err(Error::invalid(format!(
            "for {element}, the buffer's address and strides must be multiples of {alignment}"
        )));
    }
    if memory.len() > buffer.size {
        let (counts, needed) = (format_list(counts), memory.len());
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
    Location::of(memory.start, memory.len()).map(|location| (memory, location))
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
