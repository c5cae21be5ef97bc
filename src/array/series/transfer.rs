//! Moving a rank's blocks: its pieces to the owners of their shards, and its own shards to the store.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use super::field::{Block, FieldSpec, with_time};
use super::layout::Duties;
use super::queue::Put;
use super::run::Run;
use crate::array::dataset::Dataset;
use crate::array::description::{Shape, packed_strides};
use crate::array::format::StorePath;
use crate::array::handle::Array;
use crate::array::selection::Selection;
use crate::array::series_store::SeriesStore;
use crate::array::transfer::{ArrayItem, ArrayRequest};
use crate::engine::{self, Context, Dimension, FileOptions, IoOptions, Source};
use crate::error::{Result, try_with_capacity};
use crate::storage::{Direction, Piece};

/// A box of one step in an array, and where its elements are in memory.
struct PlacedBlock {
    array: Arc<Array>,
    start: Shape,
    count: Shape,
    address: usize,
    strides: Vec<i64>,
}

/// Returns the address of a part's first element, given the memory of the whole block.
fn address_of(part: &Block, block: &Block, memory: &Source) -> usize {
    let offset = |at: usize| (part.start[at] - block.start[at]) as isize * memory.dimensions[at].1;
    memory.address.wrapping_add_signed((0..part.start.len()).map(offset).sum())
}

impl PlacedBlock {
    fn new(
        array: &Arc<Array>,
        index: u64,
        part: &Block,
        address: usize,
        strides: impl Iterator<Item = i64>,
    ) -> Self {
        let (start, count) = (with_time(index, &part.start), with_time(1, &part.count));
        Self {
            array: array.clone(),
            start,
            count,
            address,
            strides: [0].into_iter().chain(strides).collect(),
        }
    }

    fn in_memory(
        array: &Arc<Array>,
        index: u64,
        part: &Block,
        block: &Block,
        memory: &Source,
    ) -> Self {
        Self::new(
            array,
            index,
            part,
            address_of(part, block, memory),
            memory.dimensions.iter().map(|it| it.1 as i64),
        )
    }
}

/// Reads or writes blocks as one request, and waits for it.
///
/// # Safety
/// Their memory is valid, and otherwise unused, during the call.
unsafe fn transfer(direction: Direction, blocks: &[PlacedBlock], options: IoOptions) -> Result<()> {
    let items = Vec::from_iter(blocks.iter().map(|it| ArrayItem {
        array: it.array.clone(),
        buffer: Piece { offset: 0, address: it.address, size: usize::MAX },
        selection: Selection {
            start: Some(&it.start),
            count: Some(&it.count),
            strides: Some(&it.strides),
            ..Selection::default()
        },
    }));
    // SAFETY: the caller's promise.
    unsafe { ArrayRequest { direction, items: &items }.submit(options) }?
        .wait()
        .into_result()
        .map(drop)
}

/// A series' files, and the context whose workers move their bytes.
#[derive(Clone)]
pub(super) struct SeriesFiles {
    pub path: StorePath,
    pub store: Arc<dyn SeriesStore>,
    pub context: Arc<Context>,
}

/// Returns the file that has a rank's pieces of a put.
pub(super) fn parts_path(run: &Run, rank: usize, field: &FieldSpec, step: u64) -> PathBuf {
    run.path_of(rank, &format!("pieces-{step}-{}", field.name))
}

impl SeriesFiles {
    fn array(&self, field: &FieldSpec, dataset: Arc<dyn Dataset>, writes: bool) -> Arc<Array> {
        let address = (self.path.clone(), field.name.clone(), false);
        Arc::new(Array::of(
            dataset,
            format!("the field {:?}", field.name),
            address,
            writes,
            self.context.clone(),
        ))
    }

    /// Reads a rank's block of the step with this index and time.
    ///
    /// # Safety
    /// The memory is valid, and otherwise unused, during the call.
    pub unsafe fn read(&self, field: &FieldSpec, step: (u64, f64), memory: &Source) -> Result<()> {
        self.store.read_step(&field.name, step, &|dataset| {
            let whole = PlacedBlock::in_memory(
                &self.array(field, dataset, false),
                step.0,
                &field.block,
                &field.block,
                memory,
            );
            // SAFETY: the caller's promise.
            unsafe { transfer(Direction::Read, &[whole], IoOptions::default()) }
        })
    }

    /// Posts the parts of a put that lie in other ranks' shards. They need not be durable.
    pub fn send_parts(
        &self,
        run: &Run,
        field: &FieldSpec,
        duties: &Duties,
        put: &Put,
    ) -> Result<()> {
        let (draft, size) = (run.path_of(run.rank, "pieces"), field.element.size());
        let options = FileOptions { context: Some(self.context.clone()), ..FileOptions::default() };
        let (file, mut offset) = (Arc::new(engine::File::open(&draft, "w", &options)?), 0);
        let started = duties.sent.iter().try_for_each(|piece| {
            let dimension = |(&(_, stride), (&count, packed)): (&(usize, isize), (&u64, u64))| {
                Dimension { count, memory_stride: stride as i64, file_stride: packed as i64 }
            };
            let in_file = piece.count.iter().zip(packed_strides(&piece.count, size));
            let dimensions =
                Vec::from_iter(put.block.dimensions.iter().zip(in_file).map(dimension));
            let first =
                Piece { offset, address: address_of(piece, &field.block, &put.block), size };
            offset += piece.elements() * size as u64;
            // SAFETY: the put keeps its memory, and the close waits for the request.
            unsafe {
                file.submit_strided(Direction::Write, first, &dimensions, IoOptions::UNORDERED)
            }
            .map(drop)
        });
        file.close().and(started)?;
        Ok(fs::rename(draft, parts_path(run, run.rank, field, put.step))?)
    }

    /// Writes the shards that a rank owns, for puts whose pieces have all been posted.
    pub fn write_shards<'a>(
        &self,
        run: &Run,
        puts: impl Iterator<Item = (&'a FieldSpec, &'a Duties, &'a Put)>,
    ) -> Result<()> {
        let (mut blocks, mut received) = (Vec::new(), Vec::<Vec<u128>>::new());
        for (field, duties, put) in puts.filter(|(_, duties, _)| !duties.own.is_empty()) {
            let (dataset, index) = self.store.for_writing(&field.name, put.step)?;
            let (array, size) = (self.array(field, dataset, true), field.element.size());
            blocks.extend(
                duties.own.iter().map(|part| {
                    PlacedBlock::in_memory(&array, index, part, &field.block, &put.block)
                }),
            );
            for (&sender, pieces) in &duties.received {
                let file = File::open(parts_path(run, sender, field, put.step))?;
                for (piece, before) in pieces {
                    // Words, since elements must be aligned.
                    let bytes = piece.elements() as usize * size;
                    let mut words = try_with_capacity(bytes.div_ceil(size_of::<u128>()))?;
                    words.resize(words.capacity(), 0_u128);
                    // SAFETY: the words have at least so many bytes.
                    let into =
                        unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), bytes) };
                    file.read_exact_at(into, before * size as u64)?;
                    let strides =
                        packed_strides(&piece.count, size).into_iter().map(|it| it as i64);
                    blocks.push(PlacedBlock::new(
                        &array,
                        index,
                        piece,
                        words.as_ptr() as usize,
                        strides,
                    ));
                    received.push(words);
                }
            }
        }
        if blocks.is_empty() {
            return Ok(());
        }
        // SAFETY: the puts and `received` keep the memory.
        unsafe { transfer(Direction::Write, &blocks, IoOptions::UNORDERED) }
    }
}
