//! A kernel's argument, as the caller describes it.

use crate::cuda::{Location, MemoryKind, Reach, UserStream};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::process::is_readable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Passing {
    /// The kernel gets a copy of the elements.
    Value,
    /// The kernel gets their address.
    Array,
}

#[derive(Clone, Copy)]
pub struct Argument {
    pub passing: Passing,
    pub element: Element,
    pub address: usize,
    /// Its product with the element's size does not overflow.
    pub count: usize,
}

impl Argument {
    pub fn size(&self) -> usize {
        self.count * self.element.size()
    }

    /// Whether there is nothing behind the address.
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Refuses what the CPU would crash on.
    #[inline]
    pub(super) fn check_value(&self) -> Result<()> {
        // Asking the driver about host memory takes 200 ns, and most values lie in a caller's frame.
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

    pub(super) fn check_array(&self) -> Result<()> {
        match self.address {
            0 if !self.is_empty() => Err(Error::invalid("its `data` is NULL")),
            at if at & (self.element.alignment() - 1) != 0 => {
                Err(Error::invalid(format!("{at:#x} is not aligned for {}", self.element)))
            }
            _ => Ok(()),
        }
    }

    /// Where kernels on the stream find the array, which has been checked.
    #[inline]
    pub(super) fn address_on(&self, stream: &UserStream) -> Result<usize> {
        if self.address == 0 {
            return Ok(0);
        }
        match Reach::of(stream.entered, self.address)? {
            Reach::At { room, is_host, .. }
                if room < self.size() && self.is_cut(room, is_host, stream)? =>
            {
                let Self { count, element, .. } = self;
                Err(Error::invalid(format!(
                    "its allocation ends too soon for {count} elements of {element}"
                )))
            }
            Reach::At { address, .. } => Ok(address),
            Reach::Barred => Err(Error::invalid("it is memory of another device or context")
                .with_remedy("launch on a stream of that device")),
            Reach::Unknown => self.address_if_harmless(stream),
        }
    }

    /// Host memory may be registered in adjacent parts, and device memory may have many mappings.
    #[cold]
    fn is_cut(&self, room: usize, is_host: bool, stream: &UserStream) -> Result<bool> {
        let last = self.address + self.size() - 1;
        if room > 0 && !is_host {
            return Ok(Location::of(self.address, self.size()).is_err());
        }
        Ok(!matches!(Reach::of(stream.entered, last)?, Reach::At { .. }))
    }

    #[cold]
    fn address_if_harmless(&self, stream: &UserStream) -> Result<usize> {
        match is_readable(self.address) {
            true => Err(Error::invalid("it is pageable host memory, which a GPU cannot reach")
                .with_remedy("use device, managed or pinned memory")),
            // A graph's own memory, or the end of an allocation.
            false if stream.is_captured() || self.is_empty() => Ok(self.address),
            false => Err(Error::invalid(format!("there is no memory at {:#x}", self.address))
                .with_remedy("check that it has not been freed")),
        }
    }
}
