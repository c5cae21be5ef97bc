mod arrays;
pub mod compute;
pub mod cuda;
pub mod fault;
mod handles;
pub mod kernel;
mod process;
mod remote;
mod requests;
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

pub const INVALID: kvikio_status = KVIKIO_ERROR_INVALID_ARGUMENT;
pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// How much a seeded test does: the variable's number if it is set, and else this.
pub fn effort(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |number| number.parse().expect(variable))
}

pub fn random_bytes(size: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Makes a file of random bytes, and returns them.
pub fn random_file(path: &str, size: usize) -> Vec<u8> {
    let bytes = random_bytes(size, size as u64);
    std::fs::write(path, &bytes).unwrap();
    bytes
}

pub fn first_difference(actual: &[u8], expected: &[u8]) -> Option<usize> {
    (actual != expected).then(|| actual.iter().zip(expected).take_while(|(a, b)| a == b).count())
}

#[track_caller]
pub fn assert_same(actual: &[u8], expected: &[u8]) {
    let sizes = (actual.len(), expected.len());
    assert_eq!(first_difference(actual, expected), None, "sizes: {sizes:?}");
}

#[track_caller]
pub fn assert_file(path: &str, expected: &[u8]) {
    assert_same(&std::fs::read(path).unwrap(), expected);
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}

#[track_caller]
pub fn eventually(holds: impl FnMut() -> bool) {
    eventually_within(30, holds, || "it never happened".into());
}

#[track_caller]
pub fn eventually_within(
    seconds: u64,
    mut holds: impl FnMut() -> bool,
    complaint: impl Fn() -> String,
) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < seconds, "{}", complaint());
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Gives something that should not happen the time to.
pub fn pause() {
    std::thread::sleep(Duration::from_millis(50));
}

/// How many of this process's descriptors refer to the file.
pub fn descriptors_of(path: &str) -> usize {
    let file = std::fs::canonicalize(path).unwrap();
    let targets =
        std::fs::read_dir("/proc/self/fd").unwrap().map(|fd| fd.unwrap().path().read_link());
    targets.flatten().filter(|target| *target == file).count()
}

pub fn is_loaded(library: &str) -> bool {
    std::fs::read_to_string("/proc/self/maps").unwrap().contains(library)
}

/// The /proc folders of the library's threads.
pub fn worker_threads() -> Vec<std::path::PathBuf> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    tasks
        .filter(|task| std::fs::read(task.join("comm")).is_ok_and(|name| name == b"kvikio\n"))
        .collect()
}

/// Runs its action when it is dropped, after a failed assertion too.
pub struct OnDrop<F: Fn()>(pub F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
