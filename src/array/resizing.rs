//! Changing an open array's shape and attributes, and picking up the changes of others.
//!
//! Elements are written before a new shape shows them, and a shape hides elements before they are removed. So a kill
//! can leave elements outside the shape, and whatever lies there is cleared before the array grows over it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::dataset::{Dataset, Opened};
use super::description::{MAX_RANK, Shape, bytes_of, cell_start, format_list};
use super::format::{self, NodePath};
use super::handle::Array;
use super::json::Attributes;
use super::selection::Selection;
use super::transfer::{ArrayItem, ArrayRequest, ExtendedDataset};
use crate::engine::{Future, IoOptions};
use crate::error::{Error, Kind, Result};
use crate::storage::{Direction, Piece};
use crate::sync::lock;

/// Elements that go behind an array's last in one dimension.
pub struct Appendage<'a> {
    pub dimension: usize,
    pub count: u64,
    /// The first element's address, and the buffer's size.
    pub buffer: Piece,
    /// Only the buffer's shape, strides and type may be given.
    pub layout: Selection<'a>,
}

impl Array {
    /// Runs a change while no other thread makes one, and names it in any error.
    fn in_turn<T>(&self, verb: &str, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let _turn = lock(&self.changing);
        change().map_err(|error| error.during(format!("{verb} {}", self.handle.name())))
    }

    fn with_address<T>(&self, action: impl FnOnce(&NodePath) -> Result<T>) -> Result<T> {
        let ((path, name, is_sparse), settings) = (&self.address, &self.context.settings());
        action(&NodePath { path, name, settings, is_sparse: *is_sparse })
    }

    fn reopen(&self) -> Result<()> {
        let (old, opened) =
            (self.description(), self.with_address(|at| format::open(at, self.writes))?);
        let is_same = |dataset: &Arc<dyn Dataset>| {
            let new = dataset.description();
            (&new.element, &new.fill, new.shape.len()) == (&old.element, &old.fill, old.shape.len())
        };
        match opened {
            Opened::Array(dataset) if is_same(&dataset) => {
                self.switch_to(dataset);
                self.has_failed_append.store(false, Relaxed);
                Ok(())
            }
            _ => Err(Error::new(Kind::Io, "something else has taken the array's place")
                .with_remedy("open it again")),
        }
    }

    /// Picks up the shape and the attributes that are stored now.
    pub fn refresh(&self) -> Result<()> {
        self.in_turn("refresh", || {
            self.dataset()?;
            // An append in flight has yet to store its shape.
            self.handle.tracker().wait_for_snapshots(0..u64::MAX);
            self.reopen()
        })
    }

    /// Sets some attributes, and removes those that are null.
    pub(crate) fn update_attributes(&self, changes: &Attributes) -> Result<()> {
        self.in_turn("update the attributes of", || {
            self.check_writes().and(self.dataset())?;
            self.handle.tracker().drain();
            self.reopen()?;
            let driver = format::driver_of(self.description().format)?;
            self.with_address(|at| driver.update_attributes(at, changes))
                .and_then(|()| self.reopen())
        })
    }

    /// Changes the shape, after the requests so far. New elements have the fill value.
    pub fn resize(self: &Arc<Self>, shape: &[u64]) -> Result<()> {
        self.in_turn("resize", || {
            self.handle.tracker().drain();
            let dataset = self.check_writes().and(self.dataset())?;
            let old = check_shape(&*dataset, shape)?;
            let kept = Shape::from_iter(old.iter().zip(shape).map(|(old, new)| *old.min(new)));
            if kept != old {
                let format = dataset.resizable()?;
                format.shrink(&kept, &self.context.settings())?;
                self.clear_outside(format.extended(&kept, &old))?;
            }
            if kept[..] != *shape {
                let larger = dataset.resizable()?.extended(&kept, shape);
                self.clear_outside(larger.clone())?;
                larger.resizable()?.grow()?()?;
            }
            self.reopen()
        })
    }

    /// Leaves only the fill value outside the stored shape of an extended dataset.
    pub(super) fn clear_outside(self: &Arc<Self>, dataset: Arc<dyn Dataset>) -> Result<()> {
        let (format, array) = (dataset.resizable()?, dataset.description());
        let (stored, mut boxes) = (format.stored_shape(), Vec::new());
        for cell in format.remove_outside()? {
            let mut start = cell_start(&cell, &array.shard_shape);
            let mut end = Shape::from_iter(
                (0..cell.len()).map(|at| array.shape[at].min(start[at] + array.shard_shape[at])),
            );
            for at in 0..cell.len() {
                let (first, edge) = (start[at], stored[at].clamp(start[at], end[at]));
                start[at] = edge;
                let counts =
                    Shape::from_iter(start.iter().zip(&end).map(|(start, end)| end - start));
                boxes.extend((!counts.contains(&0)).then(|| (start.clone(), counts)));
                (start[at], end[at]) = (first, edge);
            }
        }
        // Elements must be aligned.
        let mut fill = vec![0_u128; array.fill.len().div_ceil(size_of::<u128>())];
        let buffer =
            Piece { offset: 0, address: fill.as_mut_ptr() as usize, size: array.fill.len() };
        // SAFETY: the vector has room for one element.
        unsafe {
            (buffer.address as *mut u8).copy_from_nonoverlapping(array.fill.as_ptr(), buffer.size)
        };
        let items = Vec::from_iter(boxes.iter().map(|(start, count)| {
            let strides = Some(&[0; MAX_RANK][..count.len()]);
            let selection = Selection {
                start: Some(start),
                count: Some(count),
                strides,
                ..Selection::default()
            };
            ArrayItem { array: self.clone(), buffer, selection }
        }));
        let outside = ExtendedDataset { dataset: dataset.clone(), growth: None };
        let request = ArrayRequest { direction: Direction::Write, items: &items };
        // SAFETY: the fill value outlives the wait.
        unsafe { request.start(IoOptions::UNORDERED, true, Some(outside)) }?
            .wait()
            .into_result()
            .map(drop)
    }

    /// Starts an append, whose elements other readers see all at once. With options, it is a snapshot.
    ///
    /// # Safety
    /// The memory is valid until the request completes, or until a snapshot has been copied. So is any stream.
    unsafe fn start_append(
        self: &Arc<Self>,
        new: &Appendage,
        options: Option<IoOptions>,
    ) -> Result<Future> {
        let Appendage { dimension, count, buffer, ref layout } = *new;
        layout.check_is_layout()?;
        let dataset = self.check_writes().and(self.dataset())?;
        let (format, mut shape) = (dataset.resizable()?, dataset.description().shape.clone());
        let missing =
            || Error::invalid(format!("there is no dimension {dimension} among {}", shape.len()));
        let old = *format.stored_shape().get(dimension).ok_or_else(missing)?;
        let (mut start, mut counts) = (Shape::from_elem(0, shape.len()), shape.clone());
        (start[dimension], counts[dimension], shape[dimension]) =
            (old, count, old.saturating_add(count));
        if let Some(given) = layout.count.filter(|&given| *given != *counts) {
            let [counts, given] = [&counts, given].map(format_list);
            return Err(Error::invalid(format!(
                "the new elements have the shape {counts}, and the buffer {given}"
            )));
        }
        let larger = format.extended(&check_shape(&*dataset, &shape)?, &shape);
        let needed = bytes_of(&counts, dataset.description().element.size())?;
        if layout.strides.is_none() && layout.element.is_none() && buffer.size as u64 > needed {
            let (element, counts) = (&dataset.description().element, format_list(&counts));
            let problem = format!(
                "{counts} elements of {element} have {needed} bytes, and the buffer {}",
                buffer.size
            );
            return Err(Error::invalid(problem).with_remedy("check the type and the count"));
        }
        // They would take the chunks at the old edge for whole ones.
        self.handle.tracker().drain_unordered();
        let selection = Selection { start: Some(&start), count: Some(&counts), ..layout.clone() };
        let request = ArrayRequest {
            direction: Direction::Write,
            items: &[ArrayItem { array: self.clone(), buffer, selection }],
        };
        let as_snapshot = options.map(|options| IoOptions { is_snapshot: true, ..options });
        let outside =
            ExtendedDataset { dataset: larger, growth: Some(self.has_failed_append.clone()) };
        // SAFETY: the caller's promise.
        let future = unsafe {
            request.start(as_snapshot.unwrap_or_default(), options.is_none(), Some(outside))
        }?;
        if options.is_none() {
            future.wait().into_result()?;
        }
        self.switch_to(format.grown_to(&shape));
        Ok(future)
    }

    /// Appends elements, and waits until other readers can see them.
    ///
    /// # Safety
    /// The memory is valid during the call.
    pub unsafe fn append(self: &Arc<Self>, new: &Appendage) -> Result<()> {
        // SAFETY: the caller's promise.
        self.in_turn("append to", || unsafe { self.start_append(new, None) }.map(drop))
    }

    /// Starts an append as a snapshot. This handle has the new shape at once.
    ///
    /// # Safety
    /// The memory is valid until it has been copied. So is any stream.
    pub(crate) unsafe fn submit_append(
        self: &Arc<Self>,
        new: &Appendage,
        options: IoOptions,
    ) -> Result<Future> {
        // SAFETY: the caller's promise.
        self.in_turn("append to", || unsafe { self.start_append(new, Some(options)) })
    }
}

/// Fails for a shape that a dataset cannot have, and otherwise returns its stored one.
fn check_shape(dataset: &dyn Dataset, shape: &[u64]) -> Result<Shape> {
    let (format, array) = (dataset.resizable()?, dataset.description());
    if shape.len() != array.shape.len() {
        let [shape, old] = [shape, &array.shape].map(format_list);
        return Err(Error::invalid(format!("the shape {shape} has another rank than {old}")));
    }
    bytes_of(shape, array.element.size())?;
    format.check_shape(shape).map(|()| format.stored_shape().into())
}
