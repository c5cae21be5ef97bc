//! Runs a test's body in a new process and an empty folder, with the driver that it asks for.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use tempfile::TempDir;

/// The variable that tells a child process which of its test's runs to do.
const CHOSEN_RUN: &str = "TEST_CHOSEN_RUN";
const FINISHED: &str = "the body has finished";

/// Returns the GPU bundle's folder, if the tests run from one. A bundle has everything built
/// already.
fn bundle() -> Option<PathBuf> {
    std::env::var_os("TEST_BUNDLE").map(PathBuf::from)
}

/// Returns the folder of the test doubles, which are built on first use.
fn doubles() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let named = std::env::var_os("TEST_DOUBLES").map(PathBuf::from);
        named.or(bundle().map(|bundle| bundle.join("double"))).unwrap_or_else(|| {
            let out = concat!(env!("CARGO_TARGET_TMPDIR"), "/double");
            let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/double");
            let make = Command::new("make").args(["-sC", sources, &format!("OUT={out}")]).status();
            assert!(make.unwrap().success());
            out.into()
        })
    })
}

/// The libraries, variables and files that a test's child process finds.
pub struct Machine {
    /// The folders of test doubles that come first in the search for libraries.
    doubles: &'static [&'static str],
    /// The libraries that must fail to load.
    hidden: &'static [&'static str],
    variables: Vec<(String, String)>,
    /// The child's current and home folder, which is removed when the machine is dropped.
    folder: TempDir,
}

fn machine(doubles: &'static [&'static str], hidden: &'static [&'static str]) -> Machine {
    // Not /tmp by default, where direct I/O may be refused.
    let scratch = std::env::var_os("TEST_SCRATCH").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    // The child inherits its parent's folder, and must not leave one of its own behind.
    let scratch = if std::env::var_os(CHOSEN_RUN).is_some() { ".".into() } else { scratch };
    let machine =
        Machine { doubles, hidden, variables: vec![], folder: TempDir::new_in(scratch).unwrap() };
    let cache = machine.path(".cache");
    machine.with("XDG_CACHE_HOME", &cache).with("KVIKIO_NTHREADS", "4").with("FAULTS_ROOT", "root")
}

/// Returns a machine with neither the CUDA driver nor cuFile, as a login node is.
pub fn no_driver() -> Machine {
    machine(&[], &["libcuda.so.1", "libcufile.so.0"])
}

/// Returns a machine with the test doubles of the driver and of cuFile.
pub fn double() -> Machine {
    machine(&["cuda", "cufile"], &[])
}

/// Returns a machine with the driver's double, and the double of an older cuFile.
pub fn double_with_older_cufile() -> Machine {
    machine(&["cuda", "older-cufile"], &[])
}

/// Returns a machine with the driver's double, on which cuFile cannot be loaded.
pub fn double_without_cufile() -> Machine {
    machine(&["cuda"], &["libcufile.so.0"])
}

/// Returns a machine with the installed driver and cuFile. Its tests need a GPU.
pub fn real_driver() -> Machine {
    let mut machine = machine(&[], &[]);
    machine.variables.retain(|(name, _)| name != "FAULTS_ROOT");
    machine
}

/// Returns whether this test's process runs on the real driver.
pub fn is_on_real_driver() -> bool {
    !super::is_loaded("double/cuda/libcuda")
}

fn has_gpu() -> bool {
    bundle().is_some() || Path::new("/dev/nvidiactl").exists()
}

/// Returns a machine with the real driver if there is a GPU, and with the doubles otherwise.
pub fn any_driver() -> Machine {
    // Where GDS works, AUTO would take another route than the one under test.
    if has_gpu() { real_driver().with("KVIKIO_COMPAT_MODE", "ON") } else { double() }
}

impl Machine {
    /// Sets an environment variable for the child process.
    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    /// Returns the full path of a file in the machine's folder.
    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    fn command(&self, program: PathBuf) -> Command {
        // An empty library fails to load, and ends the search for a real one.
        let hidden_folder = self.folder.path().join(".hidden");
        std::fs::create_dir_all(&hidden_folder).unwrap();
        self.hidden.iter().for_each(|name| std::fs::write(hidden_folder.join(name), "").unwrap());
        let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let folders = (self.doubles.iter().chain(&["faults"]).map(|name| doubles().join(name)))
            .chain([hidden_folder])
            .chain(std::env::split_paths(&inherited));

        let mut command = Command::new(program);
        let affects_library = |name: &str| {
            let prefixes =
                ["KVIKIO_", "AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_", "SSL_CERT_", "CURL_CA_"];
            prefixes.iter().any(|prefix| name.starts_with(prefix))
                || name.to_lowercase().ends_with("_proxy")
        };
        for (name, _) in std::env::vars().filter(|(name, _)| affects_library(name)) {
            command.env_remove(name);
        }
        command
            .envs(std::env::var_os("TEST_HDF5_LIBRARY").map(|path| ("KVIKIO_HDF5_LIBRARY", path)));
        command.env("HOME", self.folder.path());
        command.current_dir(&self.folder).stdin(Stdio::null()).envs(self.variables.clone());
        command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
        command.env("LD_PRELOAD", "libfaults.so");
        command
    }

    /// Returns the `kvikio` command with these arguments, set up to run on this machine.
    pub fn kvikio(&self, arguments: &[&str]) -> Command {
        let built = bundle().map_or(env!("CARGO_BIN_EXE_kvikio").into(), |b| b.join("bin/kvikio"));
        let mut command = self.command(built);
        command.args(arguments);
        command
    }

    /// Runs `body` in a child process on this machine, and panics if the child fails.
    pub fn run(self, body: impl FnOnce()) {
        self.run_then(body, |_, _| {});
    }

    /// Runs `body` in a child process that then calls `exit`. If the child succeeds, `check` runs
    /// in this process with the child's standard error. The child starts the same test again and
    /// skips its other runs, so a test's code outside `body` runs in each process.
    pub fn run_then(self, body: impl FnOnce(), check: impl FnOnce(&Self, &str)) {
        thread_local!(static RUNS: Cell<u32> = const { Cell::new(0) });
        let run = RUNS.replace(RUNS.get() + 1).to_string();
        if let Ok(chosen) = std::env::var(CHOSEN_RUN) {
            drop(self);
            if chosen == run {
                unsafe { libc::alarm(super::env_number("TEST_SECONDS", 90) as u32) };
                body();
                println!("{FINISHED}");
                std::process::exit(0);
            }
            return;
        }
        let test = std::thread::current().name().unwrap().to_owned();
        let mut command = self.command(std::env::current_exe().unwrap());
        command.args([&test, "--exact", "--nocapture", "--include-ignored"]).env(CHOSEN_RUN, &run);
        let Output { status, stdout, stderr } = command.output().unwrap();
        let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
        assert!(
            status.success() && stdout.contains(FINISHED),
            "run {run}, {status}\n{stdout}{stderr}"
        );
        check(&self, &stderr);
    }

    /// Makes /proc, /dev and /run look as they do where nvidia-fs works.
    pub fn with_gds(self) -> Self {
        self.with_file("root/proc/driver/nvidia-fs/version", "2.26")
            .with_file("root/dev/nvidia-fs0", "")
            .with_file("root/run/udev/control", "")
    }

    /// Attaches a profiler that prints each NVTX range to standard error.
    pub fn with_profiler(self) -> Self {
        self.with("NVTX_INJECTION64_PATH", doubles().join("nvtx/libprofiler.so").to_str().unwrap())
    }

    /// Creates a file in the machine's folder. Files below `root/` replace the system's own.
    pub fn with_file(self, name: &str, text: &str) -> Self {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }
}

/// The exit status of a forked child that is exiting, and otherwise -1.
static CHILD_STATUS: AtomicI32 = AtomicI32::new(-1);

/// Ends a forked child after this program's exit handlers and destructors, and before the driver's.
/// The driver's destructor can crash or hang on the state of the parent's other threads.
extern "C" fn skip_driver_destructor() {
    if let status @ 0.. = CHILD_STATUS.load(Relaxed) {
        unsafe { libc::_exit(status) };
    }
}

/// The priority makes this the program's last destructor.
#[used]
#[unsafe(link_section = ".fini_array.00101")]
static LAST_DESTRUCTOR: extern "C" fn() = skip_driver_destructor;

/// Runs `body` in a forked child, which then calls `exit`. Waits, and panics if the child fails.
pub fn in_forked_child(body: impl FnOnce()) {
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let status = catch_unwind(AssertUnwindSafe(body)).is_err().into();
            CHILD_STATUS.store(status, Relaxed);
            libc::exit(status);
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0, "the child failed");
    }
}

/// Runs a command, asserts its exit code, and returns its standard output and standard error.
#[track_caller]
pub fn output_of(mut command: Command, code: i32) -> (Vec<u8>, String) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        output.status.code(),
        Some(code),
        "{stderr}{}",
        String::from_utf8_lossy(&output.stdout)
    );
    (output.stdout, stderr)
}

/// Runs a command, and asserts its exit code and that its outputs contain each of `words`.
#[track_caller]
pub fn assert_prints(command: Command, code: i32, words: &[&str]) {
    let (stdout, stderr) = output_of(command, code);
    super::assert_mentions(&(String::from_utf8(stdout).unwrap() + &stderr), words);
}
