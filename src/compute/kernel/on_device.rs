//! Compiles, loads and launches the variants of an elementwise or reduction kernel.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::from_mut;
use std::sync::{Arc, Mutex};

use super::binding::{self, ArgumentTypes, Binding};
use super::definition::KernelDefinition;
use super::source::{self, MAX_SUM_SIZE, THREADS};
use crate::compiler::CompileRequest;
use crate::compute::argument::Argument;
use crate::compute::memory::with_scratch;
use crate::compute::module::Module;
use crate::compute::scalar::ScalarBytes;
use crate::compute::{CallContext, launch};
use crate::cuda::device::Device;
use crate::cuda::nvrtc::Architecture;
use crate::cuda::{CudaContext, Geometry, LoadedFunction, UserStream};
use crate::error::{Error, Result};
use crate::process::PerProcess;
use crate::sync::lock;

/// The most blocks of a reduction: a few waves on the largest GPUs. The number is fixed, so that
/// all GPUs add in the same order.
const MAX_PARTIAL_SUMS: usize = 4096;

/// A kernel's loaded variants, by argument types and context id.
pub(crate) type Variants = PerProcess<Mutex<HashMap<(ArgumentTypes, u64), Arc<Variant>>>>;

/// A kernel's code for one combination of argument types, loaded in one context.
pub(crate) struct Variant {
    first: LoadedFunction,
    /// A reduction's second kernel, which adds up the partial sums.
    second: Option<LoadedFunction>,
}

/// Generates the kernel's source for these types, and compiles it or takes it from the cache.
pub(crate) fn compile(
    kernel: &KernelDefinition,
    types: &ArgumentTypes,
    architecture: Architecture,
    allows_ptx_fallback: bool,
    scope: &CallContext,
) -> Result<Arc<Module>> {
    let c_text = |text: String| CString::new(text).expect("its parts were C strings");
    let request = CompileRequest {
        source: &c_text(source::write(kernel, types)),
        file_name: &c_text(format!("{}.cu", kernel.name)),
        architecture,
        allows_ptx_fallback,
        arguments: &Vec::from_iter(kernel.compiler_arguments.iter().map(CString::as_c_str)),
        headers: &[],
        instances: &[],
        may_cache: true,
    };
    Module::compile(&request, scope)
}

fn variant(
    kernel: &KernelDefinition,
    variants: &Variants,
    types: &ArgumentTypes,
    context: CudaContext,
    scope: &CallContext,
) -> Result<Arc<Variant>> {
    let (variants, key) = (variants.get_or_init(Mutex::default), (types.clone(), context.id()));
    if let Some(variant) = lock(variants).get(&key) {
        return Ok(variant.clone());
    }
    let architecture = Architecture::of_device(Device::of(context)?.capability()?);
    let module = compile(kernel, types, architecture, true, scope)?.loaded_in(context)?;
    let find = |name| LoadedFunction::find(module.clone(), &CString::new(name).unwrap_or_default());
    let [first, second] = source::entry_names(kernel);
    let (first, second) = (find(first)?, kernel.reduces().then(|| find(second)).transpose()?);
    let fresh = Arc::new(Variant { first, second });
    // If another thread won, `fresh` is unloaded outside the lock, as that waits for the GPU.
    let kept = lock(variants).entry(key).or_insert_with(|| fresh.clone()).clone();
    Ok(kept)
}

/// Queues the kernel's variant for these arguments, and first compiles and loads it if needed.
///
/// # Safety
/// As for `Kernel::launch`.
pub(crate) unsafe fn launch(
    kernel: &KernelDefinition,
    variants: &Variants,
    arguments: &[Argument],
    Binding { types, values, length }: Binding,
    stream: &UserStream,
    scope: &CallContext,
) -> Result<()> {
    let value_of = |index| match kernel.uses_array(arguments, index) {
        true => arguments[index].address_on(stream).map(|at| ScalarBytes::of(&at.to_ne_bytes())),
        false => Ok(values[index]),
    };
    let mut values = binding::map_parameters(&kernel.parameters, value_of)?;
    let variant = variant(kernel, variants, &types, stream.entered.context(), scope)?;
    let blocks = length.div_ceil(THREADS * source::unroll(kernel, &types));
    // SAFETY: the caller's promise, and the values have the types that the code was compiled for.
    launch::with_debug_waits(stream, scope, || unsafe {
        variant.queue(&mut values, length, blocks, stream, scope)
    })?;
    scope.stats.launches.kernels.add(1);
    Ok(())
}

impl Variant {
    unsafe fn queue(
        &self,
        values: &mut [ScalarBytes],
        length: usize,
        blocks: usize,
        stream: &UserStream,
        scope: &CallContext,
    ) -> Result<()> {
        let all = values.as_mut_ptr().cast::<c_void>();
        let run = |function: &LoadedFunction, blocks: usize, mut rest: [usize; 3]| {
            let blocks =
                blocks.try_into().map_err(|_| Error::invalid("the arrays are too long"))?;
            let geometry =
                Geometry { grid: [blocks, 1, 1], block: [THREADS as u32, 1, 1], shared_bytes: 0 };
            let [length, partials, count] = rest.each_mut().map(|word| from_mut(word).cast());
            let values = &mut [all, length, partials, count];
            // SAFETY: the promise made to `launch`. Each kernel takes the first few of the values.
            unsafe { function.launch(stream, geometry, values, scope.may_launch_as_graph()) }
        };
        let Some(second) = self.second.as_ref().filter(|_| blocks > 1) else {
            return run(&self.first, blocks.max(1), [length, 0, 0]);
        };
        let blocks = blocks.min(MAX_PARTIAL_SUMS);
        with_scratch(stream, blocks * MAX_SUM_SIZE, scope, |partials| {
            run(&self.first, blocks, [length, partials, 0])?;
            run(second, 1, [length, partials, blocks])
        })
    }
}
