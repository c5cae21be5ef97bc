//! Elementwise and reduction kernels, compiled for each combination of argument types.

mod binding;
mod definition;
mod on_device;
mod signature;
mod source;

use std::sync::Arc;

use self::binding::{Binding, PerParameter};
pub(crate) use self::definition::{KernelBody, KernelDefinition, KernelOptions, Reduction};
use self::on_device::Variants;
use super::argument::{Argument, ArgumentKind};
use super::module::Module;
use super::stream::StreamHandle;
use super::{CallContext, launch};
use crate::cuda::nvrtc::Architecture;
use crate::cuda::{Location, MemoryKind};
use crate::error::{Error, Kind, Result};
use crate::process::is_readable;

/// The application's CPU version of a kernel. Takes the arguments and the number of elements, and
/// returns 0 or an error code of its own.
pub(crate) type HostFunction = Box<dyn Fn(&[Argument], usize) -> i32 + Send + Sync>;

/// An elementwise or reduction kernel, with the variants of it that have been loaded so far.
pub(crate) struct Kernel {
    definition: KernelDefinition,
    on_host: Option<HostFunction>,
    variants: Variants,
}

impl Kernel {
    /// Makes a kernel, and compiles nothing yet.
    pub fn new(definition: KernelDefinition, on_host: Option<HostFunction>) -> Self {
        Self { definition, on_host, variants: Variants::new() }
    }

    /// Compiles for the arguments' types, and for the `named` architecture or the current device's.
    pub fn compile(
        &self,
        arguments: &[Argument],
        named: Option<Architecture>,
        scope: &CallContext,
    ) -> Result<Arc<Module>> {
        let types = binding::argument_types(&self.definition.parameters, arguments)?;
        let architecture = named.map_or_else(Architecture::of_current_device, Ok)?;
        on_device::compile(&self.definition, &types, architecture, named.is_none(), scope)
    }

    /// Queues the kernel on the stream, or runs its host function if all arrays are in host memory.
    ///
    /// # Safety
    /// Each argument has as many elements as its count, and the expressions stay within raw arrays.
    pub unsafe fn launch(
        &self,
        arguments: &[Argument],
        stream: StreamHandle,
        scope: &CallContext,
    ) -> Result<()> {
        let Self { definition, on_host, variants } = self;
        launch::traced(&definition.name, || {
            let reduces = definition.reduces();
            // SAFETY: the caller's promise.
            let binding = unsafe { Binding::new(&definition.parameters, arguments, reduces) }?;
            if binding.length == 0 && !reduces {
                return Ok(());
            }
            let used =
                (0..arguments.len()).filter(|&index| definition.uses_array(arguments, index));
            let arrays = used.map(|index| arguments[index].address);
            if let Some(function) = on_host
                && are_on_host(arrays.clone())?
            {
                stream.wait("and a host function cannot be captured")?;
                scope.stats.launches.host_functions.add(1);
                return run_on_host(function, arguments, &binding);
            }
            let context = stream.context_for(arrays).map_err(|error| match error.kind {
                Kind::Unavailable if on_host.is_none() => error.during("it has no host function"),
                _ => error,
            })?;
            // SAFETY: the caller's promise.
            stream.enter(context, |stream| unsafe {
                on_device::launch(definition, variants, arguments, binding, stream, scope)
            })
        })
    }
}

fn are_on_host(arrays: impl Iterator<Item = usize>) -> Result<bool> {
    for address in arrays {
        let kind = Location::of(address, 0)?.kind;
        // What neither CUDA nor the CPU knows may be a graph's own memory.
        if kind.is_on_device() || (kind == MemoryKind::Pageable && !is_readable(address)) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn run_on_host(function: &HostFunction, arguments: &[Argument], binding: &Binding) -> Result<()> {
    let converted = arguments.iter().zip(&binding.types).zip(&binding.values);
    let converted: PerParameter<_> = converted
        .map(|((&argument, &(element, kind)), value)| match kind {
            ArgumentKind::Array => argument,
            ArgumentKind::Value => {
                Argument { element, address: value.0.as_ptr() as usize, ..argument }
            }
        })
        .collect();
    match function(&converted, binding.length) {
        0 => Ok(()),
        code => Err(Error::new(Kind::Callback, format!("its host function returned {code}"))),
    }
}
