//! What the launches of functions, kernels and graphs have in common.

use std::ffi::c_void;

use smallvec::SmallVec;

use super::boundary::{self, guard};
use super::context::{kvikio_context, or_default};
use super::extensible;
use super::status::kvikio_status;
use super::stream::stream_handle;
use crate::compute::stream::StreamHandle;
use crate::compute::{Argument, ArgumentKind, CallContext};
use crate::element::Element;
use crate::error::{Error, Result};

/// The kernel gets a copy of the elements at `data`, which must be host memory.
pub const KVIKIO_ARGUMENT_VALUE: i32 = 101;
/// The kernel gets the pointer `data` itself.
pub const KVIKIO_ARGUMENT_ARRAY: i32 = 102;

/// One argument of a launch. Describe a struct, or an array of structs, as bytes.
#[repr(C)]
pub struct kvikio_argument {
    /// A KVIKIO_ARGUMENT_ constant.
    pub kind: i32,
    /// A KVIKIO_TYPE_ constant.
    pub element_type: i32,
    /// The address of the first element.
    pub data: *const c_void,
    /// The number of elements. For a value, 0 means 1.
    pub count: usize,
}

/// Options for one launch.
#[repr(C)]
pub struct kvikio_launch_options {
    /// Set this to sizeof(kvikio_launch_options).
    pub struct_size: usize,
    /// Must be 0: no flags are defined yet.
    pub flags: u64,
    /// The context whose settings, counters and allocators are used.
    pub context: *mut kvikio_context,
    /// The stream, which also decides the device.
    pub stream: *mut c_void,
}

const _: () = assert!(size_of::<kvikio_argument>() == 24);
extensible::sizes!(kvikio_launch_options: 32);

/// Runs the body of an export that launches something.
#[inline(always)]
pub(super) unsafe fn with_launch_options(
    options: *const kvikio_launch_options,
    launch: impl FnOnce(StreamHandle, &CallContext) -> Result<()>,
) -> kvikio_status {
    guard(|| {
        let given = extensible::read(options)?;
        boundary::check_zero(given.flags, "flags")?;
        launch(stream_handle(given.stream), &or_default(given.context)?.scope())
    })
}

/// Checks and converts the arguments, and lends them to `body`. Returning the list instead would
/// copy it, which would show in the time of a launch.
#[inline(always)]
pub(super) unsafe fn with_arguments(
    pointer: *const kvikio_argument,
    count: usize,
    body: impl FnOnce(&[Argument]) -> Result<()>,
) -> Result<()> {
    // No driver takes more bytes of parameters than this.
    const MAX_ARGUMENTS: usize = 32 << 10;
    if count > MAX_ARGUMENTS {
        return Err(Error::invalid(format!("no kernel takes {count} arguments")));
    }
    let mut arguments = SmallVec::<[Argument; 16]>::new();
    for (index, given) in boundary::array(pointer, count, "arguments")?.iter().enumerate() {
        arguments.push(given.read().ok_or_else(|| given.error(index))?);
    }
    body(&arguments)
}

impl kvikio_argument {
    /// Converts the argument. If the result is `None`, [`Self::error`] says why.
    #[inline(always)]
    fn read(&self) -> Option<Argument> {
        let (kind, count) = match self.kind {
            KVIKIO_ARGUMENT_VALUE => (ArgumentKind::Value, self.count.max(1)),
            KVIKIO_ARGUMENT_ARRAY => (ArgumentKind::Array, self.count),
            _ => return None,
        };
        let (element, address) = (Element::from_number(self.element_type)?, self.data as usize);
        let size = count.checked_mul(element.size()).filter(|&size| size <= isize::MAX as usize)?;
        address.checked_add(size).map(|_| Argument { kind, element, address, count })
    }

    #[cold]
    fn error(&self, index: usize) -> Error {
        let &Self { kind, element_type, count, .. } = self;
        let cause = match Element::from_number(element_type) {
            _ if ![KVIKIO_ARGUMENT_VALUE, KVIKIO_ARGUMENT_ARRAY].contains(&kind) => {
                format!("its `kind`, {kind}, is no KVIKIO_ARGUMENT_ constant")
            }
            None => format!(
                "its `element_type`, {element_type}, is no KVIKIO_TYPE_ constant that kernels take"
            ),
            Some(element) => format!("no memory holds {count} elements of {element}"),
        };
        Error::invalid(format!("`arguments[{index}]`: {cause}"))
    }

    /// Converts an argument back, for a host function.
    pub(super) fn of(&Argument { kind, element, address, count }: &Argument) -> Self {
        let kind =
            if kind == ArgumentKind::Value { KVIKIO_ARGUMENT_VALUE } else { KVIKIO_ARGUMENT_ARRAY };
        Self { kind, element_type: element as i32, data: address as _, count }
    }
}
