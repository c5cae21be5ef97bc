//! Loading and launching the kernels that decode chunks.

use std::ptr;

use cudarc::driver::sys::CUfunction;

use super::tables::{Format, Placing, Step};
use crate::cuda::device::{Attribute, Device};
use crate::cuda::kernels::fatbin::{self, Aligned};
use crate::cuda::{EnteredContext, KernelChain};
use crate::error::Result;

static FATBIN: &Aligned<[u8]> = &Aligned(*include_bytes!("decoders.fatbin"));

const WARP: usize = 32;
const THREADS: usize = 8 * WARP;
const WIDE_THREADS: usize = 24 * WARP;

/// The decoding kernels, loaded into one context. Each launch needs that context to be current.
///
/// # Safety
/// For each launch, the addresses in its arguments are memory of the sizes that those give, which
/// nothing else uses until the chain has run.
#[derive(Clone, Copy)]
pub(crate) struct DecodeKernels {
    load_tables: CUfunction,
    check_sums: CUfunction,
    split: CUfunction,
    lz4: CUfunction,
    deflate: CUfunction,
    list_zstd_blocks: CUfunction,
    zstd_entropy: CUfunction,
    zstd: CUfunction,
    unshuffle: CUfunction,
    place: CUfunction,
    /// About as many blocks as the device runs at once.
    full_grid: usize,
}

// SAFETY: any thread may launch a function.
unsafe impl Send for DecodeKernels {}
// SAFETY: as above.
unsafe impl Sync for DecodeKernels {}

impl DecodeKernels {
    /// Loads the kernels, which are never unloaded. This may wait for every running kernel.
    pub fn load(entered: &EnteredContext) -> Result<Self> {
        let function = fatbin::load(entered, FATBIN)?;
        let multiprocessors = Device::of(entered.context())?
            .get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok(Self {
            load_tables: function(c"kvikio_load_tables")?,
            check_sums: function(c"kvikio_check_sums")?,
            split: function(c"kvikio_split")?,
            lz4: function(c"kvikio_decode_lz4")?,
            deflate: function(c"kvikio_decode_deflate")?,
            list_zstd_blocks: function(c"kvikio_list_zstd_blocks")?,
            zstd_entropy: function(c"kvikio_decode_zstd_entropy")?,
            zstd: function(c"kvikio_decode_zstd")?,
            unshuffle: function(c"kvikio_unshuffle")?,
            place: function(c"kvikio_place")?,
            full_grid: 5 * multiprocessors.max(1) as usize,
        })
    }

    /// Adds a copy of whole vectors from pinned memory. See the type for its safety.
    pub unsafe fn load_tables(
        &self,
        on: &mut KernelChain,
        to: usize,
        from: usize,
        size: usize,
    ) -> Result<()> {
        let vectors = size.div_ceil(16);
        let mut values = [to, from, vectors];
        let arguments = values.each_mut().map(|value| ptr::from_mut(value).cast());
        // SAFETY: the caller's promise.
        unsafe { on.add(self.load_tables, vectors.div_ceil(THREADS), THREADS, arguments) }
    }

    /// Adds a check of each chunk's checksum. See the type for its safety.
    pub unsafe fn check_sums(&self, on: &mut KernelChain, step: Step) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { add_step(self.check_sums, on, step.count as usize, THREADS, step) }
    }

    /// Adds the kernels that decompress the stored bytes. See the type for its safety.
    pub unsafe fn decompress(&self, on: &mut KernelChain, step: Step) -> Result<()> {
        let (chunks, streams) = (step.count as usize, step.max_streams as usize);
        let decoder = match step.format {
            Format::Lz4 => self.lz4,
            Format::Zlib | Format::Gzip => self.deflate,
            Format::Zstd => self.zstd,
        };
        // A few frames leave most of the device idle, even with several batches in flight.
        let is_wide = step.format == Format::Zstd && streams <= self.full_grid / 16;
        let threads = if is_wide { WIDE_THREADS } else { THREADS };
        // SAFETY: the caller's promise.
        unsafe {
            add_step(self.split, on, chunks, WARP, step)?;
            if step.format == Format::Zstd {
                // Two warps take eight blocks, which seldom have less than 32 KiB each.
                let warps = (chunks * (step.size as usize).div_ceil(32 << 10)).div_ceil(4) + 1;
                let listing = streams.div_ceil(WARP).min(self.full_grid);
                add_step(self.list_zstd_blocks, on, listing, WARP, step)?;
                add_step(self.zstd_entropy, on, warps.min(self.full_grid), WARP, step)?;
            }
            add_step(decoder, on, streams.min(self.full_grid), threads, step)
        }
    }

    /// Adds the undoing of a shuffle. See the type for its safety.
    pub unsafe fn unshuffle(&self, on: &mut KernelChain, step: Step) -> Result<()> {
        let blocks = step.count as usize * (step.size as usize).div_ceil(32 << 10);
        // SAFETY: the caller's promise.
        unsafe { add_step(self.unshuffle, on, blocks, THREADS, step) }
    }

    /// Adds the copies to the application's memory. See the type for its safety.
    pub unsafe fn place(
        &self,
        on: &mut KernelChain,
        mut step: Step,
        mut placing: Placing,
    ) -> Result<()> {
        let blocks = (placing.item_count as usize).div_ceil(THREADS / WARP).min(self.full_grid);
        let arguments = [ptr::from_mut(&mut step).cast(), ptr::from_mut(&mut placing).cast()];
        // SAFETY: the caller's promise.
        unsafe { on.add(self.place, blocks, THREADS, arguments) }
    }
}

unsafe fn add_step(
    kernel: CUfunction,
    on: &mut KernelChain,
    blocks: usize,
    threads: usize,
    mut step: Step,
) -> Result<()> {
    // SAFETY: the promise that `DecodeKernels` asks for.
    unsafe { on.add(kernel, blocks, threads, [ptr::from_mut(&mut step).cast()]) }
}
