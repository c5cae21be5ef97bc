//! A kernel's argument, as the caller describes it.

use crate::cuda::{KernelAccess, Location, MemoryKind, UserStream, pageable};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::process::is_readable;

/// Whether an argument is passed by value or by address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ArgumentKind {
    /// The kernel gets a copy of the elements.
    Value,
    /// The kernel gets the address of the elements.
    Array,
}

/// One argument of a launch: `count` elements at `address`.
#[derive(Clone, Copy)]
pub(crate) struct Argument {
    pub kind: ArgumentKind,
    pub element: Element,
    pub address: usize,
    /// The number of elements, whose size in bytes does not overflow.
    pub count: usize,
}

impl Argument {
    /// Returns the size of all the elements, in bytes.
    pub fn size(&self) -> usize {
        self.count * self.element.size()
    }

    /// Returns whether the argument has no elements.
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Fails if a value's address is NULL or device memory, which the CPU would crash on.
    #[inline]
    pub(super) fn check_value(&self) -> Result<()> {
        // Asking the driver takes 200 ns, so skip that for a value on the caller's stack.
        const NEAR: usize = 32 << 10;
        let here = std::ptr::from_ref(&std::hint::black_box(0_u8)) as usize;
        if self.address == 0 {
            return Err(Error::invalid("its `data` is NULL"));
        }
        if self.address.wrapping_sub(here) > NEAR
            && Location::of(self.address, 0)?.kind == MemoryKind::Device
        {
            return Err(Error::invalid("it is a value, but its `data` is device memory")
                .with_remedy("pass it as KVIKIO_ARGUMENT_ARRAY"));
        }
        Ok(())
    }

    /// Fails if an array is misaligned, or is NULL but not empty.
    pub(super) fn check_array(&self) -> Result<()> {
        match self.address {
            0 if !self.is_empty() => Err(Error::invalid("its `data` is NULL")),
            at if at & (self.element.alignment() - 1) != 0 => {
                Err(Error::invalid(format!("{at:#x} is not aligned for {}", self.element)))
            }
            _ => Ok(()),
        }
    }

    /// Returns a checked array's address for the stream's kernels, if they can reach it.
    #[inline]
    pub(super) fn address_on(&self, stream: &UserStream) -> Result<usize> {
        if self.address == 0 {
            return Ok(0);
        }
        match KernelAccess::of(stream.entered, self.address)? {
            KernelAccess::Mapped { room, is_host, .. }
                if room < self.size() && self.ends_early(room, is_host, stream)? =>
            {
                Err(self.too_short())
            }
            KernelAccess::Mapped { address, .. } => Ok(address),
            KernelAccess::Denied => {
                Err(Error::invalid("it is memory of another device or context")
                    .with_remedy("launch on a stream of that device"))
            }
            KernelAccess::Unknown => self.check_unknown_address(stream),
        }
    }

    #[cold]
    fn too_short(&self) -> Error {
        let Self { count, element, .. } = self;
        Error::invalid(format!("its allocation ends too soon for {count} elements of {element}"))
    }

    /// Returns whether the memory really ends within the array. Host memory may be registered in
    /// adjacent parts, and device memory may have many mappings.
    #[cold]
    fn ends_early(&self, room: usize, is_host: bool, stream: &UserStream) -> Result<bool> {
        let last = self.address + self.size() - 1;
        if room > 0 && !is_host {
            return Ok(Location::of(self.address, self.size()).is_err());
        }
        Ok(!matches!(KernelAccess::of(stream.entered, last)?, KernelAccess::Mapped { .. }))
    }

    /// Refuses an address that CUDA does not know, unless the kernel can reach it or do no harm with it.
    #[cold]
    fn check_unknown_address(&self, stream: &UserStream) -> Result<usize> {
        match is_readable(self.address) {
            true if pageable::offer_to_kernels(stream.entered.context())? => {
                let is_whole = self.is_empty() || is_readable(self.address + self.size() - 1);
                if is_whole { Ok(self.address) } else { Err(self.too_short()) }
            }
            true => Err(Error::invalid("it is pageable host memory, which this GPU cannot reach")
                .with_remedy("use device, managed or pinned memory")),
            // A graph's own memory, or the end of an allocation.
            false if stream.is_captured() || self.is_empty() => Ok(self.address),
            false => Err(Error::invalid(format!("there is no memory at {:#x}", self.address))
                .with_remedy("check that it has not been freed")),
        }
    }
}
