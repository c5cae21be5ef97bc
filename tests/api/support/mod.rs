//! Helpers for all tests: the C API with `Result`s, child processes, faults, servers and
//! assertions.

mod arrays;
pub mod compute;
pub mod cuda;
pub mod fault;
pub mod full_gpu;
mod handles;
pub mod kernel;
mod process;
mod remote;
mod requests;
mod resizing;
pub mod series;
mod server;

use std::time::{Duration, Instant};

pub use arrays::*;
pub use cuda::{Buffer, Memory};
pub use handles::*;
pub use kvikio::ffi::*;
pub use process::*;
pub use remote::*;
pub use requests::*;
pub use server::*;

/// Short for `KVIKIO_ERROR_INVALID_ARGUMENT`.
pub const INVALID: kvikio_status = KVIKIO_ERROR_INVALID_ARGUMENT;
/// Short for `KVIKIO_ERROR_UNAVAILABLE`.
pub const UNAVAILABLE: kvikio_status = KVIKIO_ERROR_UNAVAILABLE;
/// Short for `KVIKIO_ERROR_DAMAGED`.
pub const DAMAGED: kvikio_status = KVIKIO_ERROR_DAMAGED;
/// The bytes in a kibibyte.
pub const KIB: usize = 1 << 10;
/// The bytes in a mebibyte.
pub const MIB: usize = 1 << 20;

/// Returns the number in an environment variable, or `default` if the variable is not set.
pub fn env_number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |number| number.parse().expect(variable))
}

/// Returns the bytes of `values`, in the machine's byte order.
pub fn bytes_of<T: Copy>(values: &[T]) -> Vec<u8> {
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }.to_vec()
}

/// Returns random bytes, which are the same for the same seed.
pub fn random_bytes(size: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Makes a file of random bytes, and returns the bytes. Its size is the seed.
pub fn random_file(path: &str, size: usize) -> Vec<u8> {
    let bytes = random_bytes(size, size as u64);
    std::fs::write(path, &bytes).unwrap();
    bytes
}

/// Returns the index at which two slices first differ, or `None` if they are equal.
pub fn first_difference(actual: &[u8], expected: &[u8]) -> Option<usize> {
    (actual != expected).then(|| actual.iter().zip(expected).take_while(|(a, b)| a == b).count())
}

/// Asserts that two slices are equal. A failure prints the first index that differs, and no bytes.
#[track_caller]
pub fn assert_same(actual: &[u8], expected: &[u8]) {
    let sizes = (actual.len(), expected.len());
    assert_eq!(first_difference(actual, expected), None, "sizes: {sizes:?}");
}

/// Asserts that a file holds exactly these bytes.
#[track_caller]
pub fn assert_file(path: &str, expected: &[u8]) {
    assert_same(&std::fs::read(path).unwrap(), expected);
}

/// Asserts that `text` contains each of `words`.
#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}

/// Waits until `condition` is true, and panics after 30 seconds.
#[track_caller]
pub fn eventually(condition: impl FnMut() -> bool) {
    eventually_within(30, condition, || "the condition never became true".into());
}

/// Waits until `condition` is true, and panics with `message` after `seconds`.
#[track_caller]
pub fn eventually_within(
    seconds: u64,
    mut condition: impl FnMut() -> bool,
    message: impl Fn() -> String,
) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < seconds, "{}", message());
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Sleeps for 50 ms, so that something which must not happen has the time to happen.
pub fn pause() {
    std::thread::sleep(Duration::from_millis(50));
}

/// Returns how many of this process's descriptors refer to the file.
pub fn descriptors_of(path: &str) -> usize {
    let file = std::fs::canonicalize(path).unwrap();
    let targets =
        std::fs::read_dir("/proc/self/fd").unwrap().map(|fd| fd.unwrap().path().read_link());
    targets.flatten().filter(|target| *target == file).count()
}

/// Returns whether this process has mapped a file whose path contains `library`.
pub fn is_loaded(library: &str) -> bool {
    std::fs::read_to_string("/proc/self/maps").unwrap().contains(library)
}

/// Returns the /proc folders of the library's threads.
pub fn worker_threads() -> Vec<std::path::PathBuf> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    tasks
        .filter(|task| std::fs::read(task.join("comm")).is_ok_and(|name| name == b"kvikio\n"))
        .collect()
}

/// A guard that runs its closure when it is dropped, after a failed assertion too.
pub struct OnDrop<F: Fn()>(pub F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
