//! Makes system, driver and cuFile calls fail or stall, and counts them, through
//! tests/double/faults.cpp. A fault's code is an errno, or the driver's or cuFile's own code.

use std::collections::BTreeMap;

use super::cuda::call;
use super::{c_string, eventually, from_c_str};

/// A code that makes a read or a write move fewer bytes than it was asked to.
pub const SHORT: i32 = -1;

/// The driver's `CUDA_ERROR_OUT_OF_MEMORY`.
pub const OUT_OF_MEMORY: i32 = 2;
/// The driver's `CUDA_ERROR_ILLEGAL_ADDRESS`.
pub const ILLEGAL_ADDRESS: i32 = 700;
/// The driver's `CUDA_ERROR_NOT_SUPPORTED`.
pub const NOT_SUPPORTED: i32 = 801;
const ENDLESS: usize = 1 << 40;

fn control(function: &str, name: &str, rest: &[usize]) -> usize {
    let name = c_string(name);
    call(libc::RTLD_DEFAULT, function, &[&[name.as_ptr() as usize], rest].concat())
}

/// Fails every later call of the function `name` with `code`.
pub fn always(name: &str, code: i32) {
    every(name, 1, code);
}

/// Fails the next call, and then one call in every `period`.
pub fn every(name: &str, period: usize, code: i32) {
    control("fault_set", name, &[0, ENDLESS, period, code as usize]);
}

/// Lets `after_calls` calls succeed, and fails the one after them.
pub fn once(name: &str, after_calls: usize, code: i32) {
    control("fault_set", name, &[after_calls, 1, 1, code as usize]);
}

/// Stops failing the function's calls.
pub fn clear(name: &str) {
    control("fault_set", name, &[0, 0, 1, 0]);
}

/// Returns how often the function has been called in this process.
pub fn calls(name: &str) -> usize {
    control("fault_calls", name, &[])
}

/// Returns how often the function is called while `work` runs.
pub fn calls_during(name: &str, work: impl FnOnce()) -> usize {
    let before = calls(name);
    work();
    calls(name) - before
}

/// Turns on, or off, the counting and failing of all system calls, and not only those of transfers.
pub fn sweep(is_on: bool) {
    call(libc::RTLD_DEFAULT, "fault_sweep", &[is_on.into()]);
}

/// Returns the number of calls so far, for each function.
pub fn all_calls() -> BTreeMap<String, usize> {
    let name = |index| Some(call(libc::RTLD_DEFAULT, "fault_name", &[index])).filter(|&at| at != 0);
    (0..)
        .map_while(name)
        .map(|at| from_c_str(at as _))
        .map(|name| (name.clone(), calls(&name)))
        .collect()
}

/// Makes the disk full for every write past the offset `end`, in any file.
pub fn fill_disk_at(end: usize) {
    call(libc::RTLD_DEFAULT, "fault_fill_disk", &[end]);
}

/// A guard that stalls the callers of a function until it is dropped.
pub struct Hold {
    name: &'static str,
    first_held: usize,
}

/// Lets `after_calls` calls pass, and stalls all later ones until the guard is dropped.
pub fn hold(name: &'static str, after_calls: usize) -> Hold {
    let first_held = calls(name) + after_calls;
    control("fault_hold", name, &[after_calls]);
    Hold { name, first_held }
}

impl Hold {
    /// Waits until at least `callers` calls have stalled.
    pub fn until_stalled(&self, callers: usize) {
        eventually(|| calls(self.name) >= self.first_held + callers);
    }

    /// Ends the stall after one [`super::pause`], which gives the test time to begin waiting.
    pub fn release_soon(self) {
        std::thread::spawn(move || {
            super::pause();
            drop(self);
        });
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        control("fault_hold", self.name, &[usize::MAX]);
    }
}
