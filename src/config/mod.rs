//! Settings: their defaults, their names, and how they are read from text.

mod cores;
mod memory;
pub(crate) mod parse;
mod paths;
pub(crate) mod ranks;
mod table;

#[cfg(feature = "remote")]
pub(crate) use paths::intern;
pub use paths::local_path;
pub(crate) use paths::path_in_file_url;
pub(crate) use table::Setting;
pub use table::{SETTINGS, Value};

use crate::error::{Error, Result};

/// Whether device memory goes through bounce buffers (on) or through cuFile (off).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompatMode {
    Off = 1,
    On = 2,
    Auto = 3,
}

impl CompatMode {
    /// Returns the mode for a `KVIKIO_COMPAT_` constant.
    pub fn from_number(number: i128) -> Result<Self> {
        let found = [Self::Off, Self::On, Self::Auto].into_iter().find(|&m| m as i128 == number);
        found.ok_or_else(|| Error::invalid(format!("{number} is no KVIKIO_COMPAT_ constant")))
    }

    /// Returns the mode as `KVIKIO_COMPAT_MODE` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "OFF",
            Self::On => "ON",
            Self::Auto => "AUTO",
        }
    }
}

/// Whether compressed chunks that go to device memory are decoded there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuDecode {
    Off,
    On,
    Auto,
}

/// Returns the number of cores that this process should keep busy.
pub(crate) fn cores() -> usize {
    static CORES: once_cell::race::OnceBox<usize> = once_cell::race::OnceBox::new();
    *CORES.get_or_init(|| cores::default_threads().into())
}

/// One context's settings. docs/settings.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub compat_mode: CompatMode,
    pub nthreads: usize,
    pub task_size: usize,
    pub bounce_buffer_size: usize,
    pub pinned_budget: usize,
    pub snapshot_budget: usize,
    pub snapshot_device_budget: usize,
    pub chunk_budget: usize,
    pub chunk_cache: usize,
    pub gpu_decode: GpuDecode,
    pub gpu_decode_budget: usize,
    pub gds_threshold: usize,
    pub direct_read: bool,
    pub direct_read_overread: bool,
    pub direct_write: bool,
    pub pool_per_block_device: bool,
    pub copy_kernel: bool,
    pub mmap_register: bool,
    pub graph_launch: bool,
    pub cuda_debug: bool,
    /// The path of NVRTC, or empty to search for it.
    pub nvrtc_library: &'static str,
    /// The path of libhdf5, or empty to search for it.
    pub hdf5_library: &'static str,
    /// One more folder of HDF5 filter plugins, or empty.
    pub hdf5_plugin_dir: &'static str,
    /// Empty if kernels are not cached on disk.
    pub kernel_cache_dir: &'static str,
    pub kernel_cache_size: usize,
    pub remote: RemoteSettings,
    /// Whether these settings come from [`Self::for_remote_files`].
    pub is_remote: bool,
}

/// The settings for remote files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteSettings {
    pub max_attempts: u32,
    pub timeout_seconds: u32,
    /// HTTP status codes, separated by commas.
    pub retried_statuses: &'static str,
    /// The limit on HTTP requests in flight, or 0 for no limit.
    pub max_requests: u32,
    pub is_verbose: bool,
    /// Whether credentials may come from the machine's metadata service.
    pub uses_instance_metadata: bool,
    pub webhdfs_user: &'static str,
    /// Whether S3's `AccessDenied` for a read means that the key is absent.
    pub takes_denied_as_absent: bool,
    /// The size of every part of an upload, or 0 to let the library choose.
    pub part_size: usize,
    /// The last three fields tune KvikIO's libcurl. They are accepted, and have no effect.
    pub reactors: u32,
    pub backend: u8,
    pub dispatch: u8,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            compat_mode: CompatMode::Auto,
            nthreads: cores::default_threads(),
            task_size: 4 << 20,
            bounce_buffer_size: 16 << 20,
            pinned_budget: 128 << 20,
            snapshot_budget: memory::default_snapshot_budget(),
            snapshot_device_budget: 0,
            chunk_budget: 512 << 20,
            chunk_cache: 64 << 20,
            gpu_decode: GpuDecode::Auto,
            gpu_decode_budget: 512 << 20,
            gds_threshold: 16 << 10,
            direct_read: false,
            direct_read_overread: false,
            direct_write: true,
            pool_per_block_device: false,
            copy_kernel: true,
            mmap_register: false,
            graph_launch: true,
            cuda_debug: false,
            nvrtc_library: "",
            hdf5_library: "",
            hdf5_plugin_dir: "",
            kernel_cache_dir: paths::default_kernel_cache(),
            kernel_cache_size: 256 << 20,
            remote: RemoteSettings {
                max_attempts: 3,
                timeout_seconds: 60,
                retried_statuses: "429,500,502,503,504",
                max_requests: 256,
                is_verbose: false,
                uses_instance_metadata: false,
                webhdfs_user: "",
                takes_denied_as_absent: false,
                part_size: 0,
                reactors: 1,
                backend: 0,
                dispatch: 0,
            },
            is_remote: false,
        }
    }
}

impl Settings {
    /// Returns the defaults, changed by the `KVIKIO_` variables that are set.
    pub fn from_environment() -> Result<Self> {
        let mut settings = Self::default();
        for setting in &SETTINGS {
            setting.load_from_environment(&mut settings)?;
        }
        Ok(settings)
    }

    /// Adapts the settings to remote files, whose threads only wait, and so can far outnumber cores.
    pub fn for_remote_files(self) -> Self {
        Self {
            compat_mode: CompatMode::On,
            nthreads: self.remote_requests_up_to(64),
            gds_threshold: 0,
            direct_read: false,
            direct_write: false,
            pool_per_block_device: false,
            is_remote: true,
            ..self
        }
    }

    /// Returns the size of a worker pool. Each small remote read in flight occupies one worker.
    pub fn workers(&self) -> usize {
        if self.is_remote { self.remote_requests_up_to(256) } else { self.nthreads }
    }

    fn remote_requests_up_to(&self, cap: usize) -> usize {
        if self.remote.max_requests == 0 { cap } else { cap.min(self.remote.max_requests as usize) }
    }

    /// Returns how many bounce buffers to aim for. A second one for each thread lets a copy overlap
    /// the next read, which gains nothing beside a server's latency.
    pub fn buffers_wanted(&self) -> usize {
        self.nthreads * if self.is_remote { 1 } else { 2 }
    }

    /// Returns the threads for a request that goes on a stream in steps. A step waits for its slowest thread, so
    /// the caller and the watcher get cores of their own if the link can spare them.
    pub fn threads_for_steps(&self) -> usize {
        if self.can_saturate_link() { self.nthreads - 2 } else { self.nthreads }
    }

    /// Returns whether there are enough threads for a cached read to saturate the PCIe link.
    pub fn can_saturate_link(&self) -> bool {
        self.nthreads > 12
    }
}
