//! Helping the device fetch data that a core has just written.
//!
//! Lines that are dirty in a core's private cache reach the device at a third of the link's rate.

/// Asks the core to pass these lines on to the shared cache. Only a hint.
#[cfg(target_arch = "x86_64")]
pub(crate) fn evict(address: usize, size: usize) {
    const LINE: usize = 64;
    for line in (address..address + size).step_by(LINE) {
        // SAFETY: CLDEMOTE never faults, and is a no-op where it is not implemented.
        unsafe {
            std::arch::asm!("cldemote [{}]", in(reg) line, options(nostack, preserves_flags))
        };
    }
}

/// Does nothing, since this processor has no such hint.
#[cfg(not(target_arch = "x86_64"))]
pub fn evict(_address: usize, _size: usize) {}
