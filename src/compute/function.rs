//! A module's kernel, and the checks of its arguments at a launch.

use std::ffi::{CStr, CString, c_void};
use std::sync::{Arc, Mutex};

use smallvec::{SmallVec, smallvec};

use super::argument::{Argument, ArgumentKind};
use super::module::Module;
use super::stream::StreamHandle;
use super::{CallContext, launch};
use crate::cuda::{CudaContext, Geometry, LoadedFunction, UserStream};
use crate::error::{Error, Result};
use crate::sync::lock;

/// A `__global__` function of a module, which is loaded into each context where it is used.
pub(crate) struct Function {
    name: String,
    symbol: CString,
    /// The function in the context where it was looked up, which needs no lock.
    first: LoadedFunction,
    others: Mutex<Vec<Arc<LoadedFunction>>>,
    module: Arc<Module>,
}

impl Function {
    /// Looks up an instance or a symbol, and loads the module into `context`.
    pub fn find(module: &Arc<Module>, name: &CStr, context: CudaContext) -> Result<Self> {
        let symbol = module.resolve(name);
        Ok(Self {
            name: name.to_string_lossy().into_owned(),
            first: LoadedFunction::find(module.loaded_in(context)?, symbol)?,
            symbol: symbol.into(),
            others: Mutex::default(),
            module: module.clone(),
        })
    }

    /// Runs `body` with the function as loaded in `context`, and first loads it there if needed.
    #[inline(always)]
    pub fn in_context<T>(
        &self,
        context: CudaContext,
        body: impl FnOnce(&LoadedFunction) -> Result<T>,
    ) -> Result<T> {
        let other =
            (self.first.module.context != context).then(|| self.other(context)).transpose()?;
        body(other.as_deref().unwrap_or(&self.first))
    }

    fn other(&self, context: CudaContext) -> Result<Arc<LoadedFunction>> {
        let mut others = lock(&self.others);
        if let Some(found) = others.iter().find(|other| other.module.context == context) {
            return Ok(found.clone());
        }
        let found = Arc::new(LoadedFunction::find(self.module.loaded_in(context)?, &self.symbol)?);
        others.push(found.clone());
        Ok(found)
    }

    /// Checks the arguments, and queues the function on the stream.
    ///
    /// # Safety
    /// Each value's elements can be read, and the arguments meet the kernel's own contract.
    pub unsafe fn launch(
        &self,
        geometry: Geometry,
        arguments: &[Argument],
        stream: StreamHandle,
        scope: &CallContext,
    ) -> Result<()> {
        launch::traced(&self.name, || {
            let arrays = arguments.iter().filter(|argument| argument.kind == ArgumentKind::Array);
            let context = stream.context_for(arrays.map(|array| array.address))?;
            self.in_context(context, |function| {
                // SAFETY: the caller's promise.
                stream.enter(context, |on| unsafe {
                    launch_checked(function, geometry, arguments, on, scope)
                })
            })
        })
    }
}

#[inline(always)]
unsafe fn launch_checked(
    function: &LoadedFunction,
    geometry: Geometry,
    arguments: &[Argument],
    stream: &UserStream,
    scope: &CallContext,
) -> Result<()> {
    let sizes = function.parameter_sizes.as_deref();
    if let Some(sizes) = sizes {
        check_count(sizes.len(), arguments.len())?;
    }
    let mut addresses: SmallVec<[usize; 16]> = smallvec![0; arguments.len()];
    let mut values = SmallVec::<[*mut c_void; 16]>::with_capacity(arguments.len());
    for (index, (argument, address)) in arguments.iter().zip(&mut addresses).enumerate() {
        let value = value_of(argument, sizes.map(|sizes| sizes[index]), address, stream);
        values.push(value.map_err(|error| error.during(format!("`arguments[{index}]`")))?);
    }
    // SAFETY: the caller's promise, and the checks above.
    launch::with_debug_waits(stream, scope, || unsafe {
        function.launch(stream, geometry, &mut values, scope.may_launch_as_graph())
    })?;
    scope.stats.launches.kernels.add(1);
    Ok(())
}

/// Fails, naming the first missing or extra argument, unless `given` equals `wanted`.
pub(super) fn check_count(wanted: usize, given: usize) -> Result<()> {
    let problem = match given.cmp(&wanted) {
        std::cmp::Ordering::Equal => return Ok(()),
        std::cmp::Ordering::Less => format!("`arguments[{given}]` is missing"),
        std::cmp::Ordering::Greater => format!("`arguments[{wanted}]` is one too many"),
    };
    Err(Error::invalid(format!("{problem}: the kernel takes {wanted}, and was given {given}")))
}

/// Checks an argument, and returns the pointer to give the driver. An array's device address is
/// stored in `address`, and the result points there.
#[inline(always)]
fn value_of(
    argument: &Argument,
    wanted: Option<usize>,
    address: &mut usize,
    stream: &UserStream,
) -> Result<*mut c_void> {
    let is_array = argument.kind == ArgumentKind::Array;
    let size = if is_array { size_of::<usize>() } else { argument.size() };
    if let Some(wanted) = wanted.filter(|&wanted| wanted != size) {
        let value = format!("this {} value", argument.element);
        let given = if is_array { "an array's address" } else { &value };
        return Err(Error::invalid(format!(
            "the kernel's parameter has a size of {wanted}, and {given} of {size}"
        )));
    }
    if !is_array {
        return argument.check_value().map(|()| argument.address as _);
    }
    argument.check_array()?;
    *address = argument.address_on(stream)?;
    Ok(std::ptr::from_mut(address).cast())
}
