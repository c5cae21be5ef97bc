//! A kernel of a loaded module: its limits and parameters, and its launch.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Release};

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUfunction, CUfunction_attribute as FunctionAttribute, CUresult,
};

use super::device::{Attribute, Device};
use super::driver::{as_invalid_argument, is_code};
use super::launch_graphs::LaunchGraphs;
use super::module::LoadedModule;
use super::user_stream::UserStream;
use crate::dylib::output;
use crate::error::{Error, Result};

/// A launch's grid, block and dynamic shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: usize,
}

/// A kernel in one CUDA context, which keeps its module loaded.
pub(crate) struct LoadedFunction {
    /// `None` before CUDA 13, where graphs are not known to be faster. This field comes first, so
    /// that the graphs are dropped before the module.
    graphs: Option<LaunchGraphs>,
    pub module: Arc<LoadedModule>,
    handle: CUfunction,
    /// The size of each parameter, or `None` with a driver before CUDA 12.4.
    pub parameter_sizes: Option<Vec<usize>>,
    max_threads: u64,
    shared_bytes_allowed: AtomicUsize,
}

// SAFETY: any thread may launch a function.
unsafe impl Send for LoadedFunction {}
// SAFETY: as above.
unsafe impl Sync for LoadedFunction {}

impl LoadedFunction {
    /// Looks up a kernel by its mangled name.
    pub fn find(module: Arc<LoadedModule>, symbol: &CStr) -> Result<Self> {
        use FunctionAttribute::*;
        let (handle, _entered) = (module.function(symbol)?, module.context.enter()?);
        let mut found = Self {
            graphs: (module.context.driver.version()? >= 13000).then(LaunchGraphs::default),
            module,
            handle,
            parameter_sizes: None,
            max_threads: 0,
            shared_bytes_allowed: 0.into(),
        };
        found.max_threads = found.get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u64;
        found.shared_bytes_allowed =
            found.get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?.into();
        if found.module.context.driver.can_list_parameters() {
            found.parameter_sizes = Some(found.list_parameters()?);
        } else {
            log::warn!(
                "the driver is too old to check the number and sizes of {symbol:?}'s arguments"
            );
        }
        Ok(found)
    }

    fn list_parameters(&self) -> Result<Vec<usize>> {
        let (driver, mut sizes) = (self.module.context.driver, Vec::new());
        loop {
            // SAFETY: the driver checks the index.
            let ask =
                |out| unsafe { driver.cuFuncGetParamInfo(self.handle, sizes.len(), &mut 0, out) };
            match output(0, ask) {
                Err(error) if is_code(&error, CUresult::CUDA_ERROR_INVALID_VALUE) => {
                    return Ok(sizes);
                }
                size => sizes.push(size?),
            }
        }
    }

    /// Returns the CUfunction.
    pub fn handle(&self) -> usize {
        self.handle as usize
    }

    fn get(&self, attribute: FunctionAttribute) -> Result<usize> {
        self.get_by_number(attribute as i32).map(|value| value as usize)
    }

    /// Returns a `CUfunction_attribute` by its number.
    pub fn get_by_number(&self, attribute: i32) -> Result<i32> {
        let (_entered, driver) = (self.module.context.enter()?, self.module.context.driver);
        // SAFETY: the driver checks the attribute.
        let get = |out| unsafe { driver.cuFuncGetAttribute(out, attribute, self.handle) };
        output(0, get).map_err(|error| {
            let remedy = format!("this driver knows no function attribute {attribute}");
            as_invalid_argument(error, CUresult::CUDA_ERROR_INVALID_VALUE, remedy)
        })
    }

    /// Checks the geometry, and queues the kernel. With `may_use_graph`, a repeated launch may go
    /// through [`LaunchGraphs`].
    ///
    /// # Safety
    /// The stream is of the module's context. There is a value for each parameter, and the values
    /// meet the kernel's own contract.
    #[inline]
    pub unsafe fn launch(
        &self,
        stream: &UserStream,
        geometry: Geometry,
        values: &mut [*mut c_void],
        may_use_graph: bool,
    ) -> Result<()> {
        // The driver refuses a bad geometry too, but gives no reason, and invalidates a capture.
        self.check(geometry)?;
        if geometry.shared_bytes > self.shared_bytes_allowed.load(Acquire) {
            self.allow_shared_bytes(geometry.shared_bytes)?;
        }
        let Geometry { grid: [x, y, z], block: [i, j, k], shared_bytes } = geometry;
        let (function, shared, values) = (self.handle, shared_bytes as u32, values.as_mut_ptr());
        let (driver, extra) = (stream.driver, ptr::null_mut());
        if stream.is_captured() {
            self.module.keep_loaded();
        } else if let Some(graphs) = self.graphs.as_ref().filter(|_| may_use_graph) {
            let launch = CUDA_KERNEL_NODE_PARAMS {
                func: function,
                gridDimX: x,
                gridDimY: y,
                gridDimZ: z,
                blockDimX: i,
                blockDimY: j,
                blockDimZ: k,
                sharedMemBytes: shared,
                kernelParams: values,
                extra,
                kern: ptr::null_mut(),
                ctx: ptr::null_mut(),
            };
            // SAFETY: the caller's promise.
            if let Some(outcome) = unsafe { graphs.launch(stream, &launch) } {
                return outcome;
            }
        }
        // SAFETY: the caller's promise.
        unsafe {
            driver.cuLaunchKernel(function, x, y, z, i, j, k, shared, stream.handle, values, extra)
        }
    }

    #[inline]
    fn check(&self, Geometry { grid, block, .. }: Geometry) -> Result<()> {
        const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
        const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
        for (name, sizes, largest) in [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
            if let Some(axis) = (0..3).find(|&axis| !(1..=largest[axis]).contains(&sizes[axis])) {
                let (size, most) = (sizes[axis], largest[axis]);
                let problem = format!("`{name}[{axis}]` is {size}, and must be from 1 to {most}");
                return Err(Error::invalid(problem));
            }
        }
        match (block.iter().map(|&size| u64::from(size)).product::<u64>(), self.max_threads) {
            (threads, most) if threads > most => Err(Error::invalid(format!(
                "a block has {threads} threads, and this kernel can have {most}"
            ))),
            _ => Ok(()),
        }
    }

    /// Raises the kernel's limit on dynamic shared memory, which starts at 48 KiB.
    #[cold]
    fn allow_shared_bytes(&self, wanted: usize) -> Result<()> {
        use FunctionAttribute::*;
        let context = self.module.context;
        let of_device = Device::of(context)?
            .get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let most =
            (of_device as usize).saturating_sub(self.get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?);
        if wanted > most {
            let problem = format!("`shared_bytes` is {wanted}, and this kernel can have {most}");
            return Err(Error::invalid(problem));
        }
        // Ask for the maximum, so that a thread that wants less never lowers another's limit.
        let name = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as i32;
        // SAFETY: the function is live, and its context is current.
        unsafe { context.driver.cuFuncSetAttribute(self.handle, name, most as i32) }?;
        self.shared_bytes_allowed.store(most, Release);
        Ok(())
    }
}
