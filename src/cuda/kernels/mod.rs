//! The built-in kernels. `make kernels` compiles them, so users need no CUDA compiler.

mod chain;
pub(crate) mod decode;
mod fatbin;
mod gate;
mod launches;
mod tile;

pub(crate) use chain::KernelChain;
use cudarc::driver::sys::{CUfunction, CUresult};
pub(crate) use launches::{Contention, GatedLaunches};
pub(crate) use tile::{Conversion, Tile, TileTable};

use self::fatbin::{Aligned, launch};
use super::device::{Attribute, Device};
use super::driver::is_code;
use super::{EnteredContext, MemoryCopy, PerContext, Stream};
use crate::error::Result;

/// The warps in a block that moves tiles.
const WARPS: usize = 8;

/// The threads in a block of the copy kernel.
const COPY_THREADS: usize = 256;

static FATBIN: &Aligned<[u8]> = &Aligned(*include_bytes!("kernels.fatbin"));

static LOADED: PerContext<Result<BuiltinKernels>> = PerContext::new();

/// The built-in kernels, loaded into one context. Each launch needs that context to be current.
#[derive(Clone, Copy)]
pub(crate) struct BuiltinKernels {
    copy: CUfunction,
    move_tiles: CUfunction,
    serve: CUfunction,
    /// The largest grid of the copy kernel.
    copy_blocks: usize,
}

// SAFETY: any thread may launch a function.
unsafe impl Send for BuiltinKernels {}
// SAFETY: as above.
unsafe impl Sync for BuiltinKernels {}

impl BuiltinKernels {
    /// The most copy kernels that may run side by side, to hide each other's latency.
    pub const COPY_STREAMS: usize = 4;

    /// Returns the context's kernels, which are never unloaded. The first call in a context loads
    /// them, which waits for every running kernel.
    pub fn of(entered: &EnteredContext) -> Result<Self> {
        const PERMANENT: [CUresult; 5] = [
            CUresult::CUDA_ERROR_INVALID_IMAGE,
            CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU,
            CUresult::CUDA_ERROR_INVALID_PTX,
            CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
            CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        ];
        LOADED.get_or_make(entered, || {
            let loaded = Self::load(entered)
                .map_err(|error| error.during("the built-in kernels cannot be used"));
            match loaded.inspect_err(|error| log::warn!("{error}")) {
                // Remember a failure only if the GPU or the driver cannot run the image.
                Err(error) if !PERMANENT.into_iter().any(|code| is_code(&error, code)) => {
                    Err(error)
                }
                permanent => Ok(permanent),
            }
        })?
    }

    /// Returns what [`Self::of`] would, if that needs no load.
    pub fn loaded(entered: &EnteredContext) -> Option<Result<Self>> {
        LOADED.get(entered)
    }

    fn load(entered: &EnteredContext) -> Result<Self> {
        let function = fatbin::load(entered, FATBIN)?;
        let device = Device::of(entered.context())?;
        let threads = device.get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
            * device.get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        Ok(Self {
            copy: function(c"kvikio_copy")?,
            move_tiles: function(c"kvikio_move_tiles")?,
            serve: function(c"kvikio_serve")?,
            // With more than half of the GPU's threads, the kernels would take each other for the application's.
            copy_blocks: (threads as usize / 2 / Self::COPY_STREAMS / COPY_THREADS).max(1),
        })
    }

    /// Queues a copy from pinned memory to the device, as the launch with this `index`.
    ///
    /// # Safety
    /// The context can reach both ranges, which stay valid, and otherwise unused, until `launches`
    /// has been waited for.
    pub unsafe fn copy(
        self,
        launches: &GatedLaunches,
        index: usize,
        copy: MemoryCopy,
    ) -> Result<()> {
        // One load for each thread, so that as many as possible are in flight at once.
        let blocks = copy.size.div_ceil(16 * COPY_THREADS).min(self.copy_blocks);
        // SAFETY: the caller's promise.
        launches.launch(index, |stream, ticket| unsafe {
            launch(
                self.copy,
                stream,
                blocks,
                COPY_THREADS,
                ([copy.to, copy.from, copy.size], ticket),
            )
        })
    }

    /// Queues the copies, and any conversion, that a table of tiles describes, as the first launch.
    ///
    /// # Safety
    /// As for [`Self::copy`], for the table and all that its tiles name.
    pub unsafe fn move_tiles(self, launches: &GatedLaunches, table: TileTable) -> Result<()> {
        // SAFETY: the caller's promise.
        launches.launch(0, |stream, ticket| unsafe {
            let values = ([table.address, table.count, table.mode()], ticket);
            launch(self.move_tiles, stream, table.count.div_ceil(WARPS), 32 * WARPS, values)
        })
    }

    /// Queues `blocks` blocks of the stream kernel. Each block, once started, takes one of the
    /// `mailboxes`, and writes `launch_id` there.
    ///
    /// # Safety
    /// The mailboxes are never freed, and every block that starts is eventually told to exit.
    pub unsafe fn serve(
        self,
        on: &Stream,
        mailboxes: usize,
        launch_id: u64,
        blocks: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { launch(self.serve, on, blocks, 512, ([mailboxes], launch_id)) }
    }
}
