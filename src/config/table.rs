//! Every setting by name. The environment, the C API and `kvikio doctor` all go through here.

use std::ffi::CStr;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{CompatMode, GpuDecode, Settings, parse, paths};
use crate::error::{Error, Result};
use crate::logging;

const PREFIX: &str = "KVIKIO_";
const MAX_THREADS: usize = 4096;
const CURL_BACKENDS: Names = &["EASY_THREADPOOL", "MULTI_POLL"];
const DISPATCH_POLICIES: Names = &["PER_CHUNK", "PER_PREAD"];

/// One setting: its names, and how it is parsed and stored.
pub struct Setting {
    /// The environment variable.
    pub variable: &'static CStr,
    pub alias: Option<&'static str>,
    field: Field,
}

type Accessor<T> = fn(&mut Settings) -> &mut T;
type Names = &'static [&'static str];

/// A setting's type, with its place in [`Settings`] where several settings have that type.
enum Field {
    Size { place: Accessor<usize>, min: usize },
    Switch(Accessor<bool>),
    Path(Accessor<&'static str>),
    Name(Accessor<&'static str>),
    Count { place: Accessor<u32>, min: u32 },
    Choice { place: Accessor<u8>, names: Names },
    Timeout,
    Statuses,
    Threads,
    CompatMode,
    GpuDecode,
    LogLevel,
    LogFile,
}

const fn setting(variable: &'static CStr, field: Field) -> Setting {
    Setting { variable, alias: None, field }
}

const fn size(variable: &'static CStr, min: usize, place: Accessor<usize>) -> Setting {
    setting(variable, Field::Size { place, min })
}

const fn switch(variable: &'static CStr, place: Accessor<bool>) -> Setting {
    setting(variable, Field::Switch(place))
}

const fn count(variable: &'static CStr, min: u32, place: Accessor<u32>) -> Setting {
    setting(variable, Field::Count { place, min })
}

const fn choice(variable: &'static CStr, names: Names, place: Accessor<u8>) -> Setting {
    setting(variable, Field::Choice { place, names })
}

/// Every setting. A new one needs a row here, a field in [`Settings`], and a line in the manual.
pub static SETTINGS: [Setting; 39] = [
    setting(c"KVIKIO_COMPAT_MODE", Field::CompatMode),
    Setting { alias: Some("KVIKIO_NUM_THREADS"), ..setting(c"KVIKIO_NTHREADS", Field::Threads) },
    size(c"KVIKIO_TASK_SIZE", 1, |s| &mut s.task_size),
    size(c"KVIKIO_BOUNCE_BUFFER_SIZE", 1, |s| &mut s.bounce_buffer_size),
    size(c"KVIKIO_PINNED_BUDGET", 64 << 10, |s| &mut s.pinned_budget),
    size(c"KVIKIO_SNAPSHOT_BUDGET", 0, |s| &mut s.snapshot_budget),
    size(c"KVIKIO_SNAPSHOT_DEVICE_BUDGET", 0, |s| &mut s.snapshot_device_budget),
    size(c"KVIKIO_CHUNK_BUDGET", 1, |s| &mut s.chunk_budget),
    size(c"KVIKIO_CHUNK_CACHE", 0, |s| &mut s.chunk_cache),
    setting(c"KVIKIO_GPU_DECODE", Field::GpuDecode),
    size(c"KVIKIO_GPU_DECODE_BUDGET", 0, |s| &mut s.gpu_decode_budget),
    size(c"KVIKIO_GDS_THRESHOLD", 0, |s| &mut s.gds_threshold),
    switch(c"KVIKIO_AUTO_DIRECT_IO_READ", |s| &mut s.direct_read),
    switch(c"KVIKIO_AUTO_DIRECT_IO_READ_OVERREAD", |s| &mut s.direct_read_overread),
    switch(c"KVIKIO_AUTO_DIRECT_IO_WRITE", |s| &mut s.direct_write),
    switch(c"KVIKIO_THREAD_POOL_PER_BLOCK_DEVICE", |s| &mut s.pool_per_block_device),
    switch(c"KVIKIO_COPY_KERNEL", |s| &mut s.copy_kernel),
    switch(c"KVIKIO_MMAP_REGISTER", |s| &mut s.mmap_register),
    switch(c"KVIKIO_GRAPH_LAUNCH", |s| &mut s.graph_launch),
    switch(c"KVIKIO_CUDA_DEBUG", |s| &mut s.cuda_debug),
    setting(c"KVIKIO_NVRTC_LIBRARY", Field::Path(|s| &mut s.nvrtc_library)),
    setting(c"KVIKIO_HDF5_LIBRARY", Field::Path(|s| &mut s.hdf5_library)),
    setting(c"KVIKIO_HDF5_PLUGIN_DIR", Field::Path(|s| &mut s.hdf5_plugin_dir)),
    setting(c"KVIKIO_KERNEL_CACHE_DIR", Field::Path(|s| &mut s.kernel_cache_dir)),
    size(c"KVIKIO_KERNEL_CACHE_SIZE", 0, |s| &mut s.kernel_cache_size),
    count(c"KVIKIO_HTTP_MAX_ATTEMPTS", 1, |s| &mut s.remote.max_attempts),
    setting(c"KVIKIO_HTTP_TIMEOUT", Field::Timeout),
    setting(c"KVIKIO_HTTP_STATUS_CODES", Field::Statuses),
    count(c"KVIKIO_REMOTE_IO_MAX_CONCURRENT_REQUESTS", 0, |s| &mut s.remote.max_requests),
    switch(c"KVIKIO_REMOTE_VERBOSE", |s| &mut s.remote.is_verbose),
    switch(c"KVIKIO_INSTANCE_METADATA", |s| &mut s.remote.uses_instance_metadata),
    switch(c"KVIKIO_S3_DENIED_AS_ABSENT", |s| &mut s.remote.takes_denied_as_absent),
    size(c"KVIKIO_UPLOAD_PART_SIZE", 0, |s| &mut s.remote.part_size),
    setting(c"KVIKIO_WEBHDFS_USERNAME", Field::Name(|s| &mut s.remote.webhdfs_user)),
    choice(c"KVIKIO_REMOTE_IO_BACKEND", CURL_BACKENDS, |s| &mut s.remote.backend),
    count(c"KVIKIO_REMOTE_IO_NUM_REACTORS", 1, |s| &mut s.remote.reactors),
    choice(c"KVIKIO_REMOTE_IO_REACTOR_DISPATCH", DISPATCH_POLICIES, |s| &mut s.remote.dispatch),
    setting(c"KVIKIO_LOG_LEVEL", Field::LogLevel),
    setting(c"KVIKIO_LOG_FILE", Field::LogFile),
];

/// A setting's current value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Size(usize),
    Count(usize),
    Switch(bool),
    CompatMode(CompatMode),
    Path(&'static str),
    Text(String),
}

impl Value {
    /// Returns the value as the C API's integer, or None for a path or other text.
    pub fn as_number(&self) -> Option<u64> {
        match *self {
            Self::Size(number) | Self::Count(number) => Some(number as u64),
            Self::Switch(on) => Some(on.into()),
            Self::CompatMode(mode) => Some(mode as u64),
            Self::Path(_) | Self::Text(_) => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Size(number) | Self::Count(number) => number.fmt(out),
            Self::Switch(on) => out.pad(if *on { "ON" } else { "OFF" }),
            Self::CompatMode(mode) => out.pad(mode.name()),
            Self::Path(text) => out.pad(text),
            Self::Text(text) => out.pad(text),
        }
    }
}

impl Setting {
    /// Finds a setting by its variable, in any case, with or without the prefix.
    pub fn find(name: &str) -> Result<&'static Self> {
        let given = name.trim().as_bytes();
        let is_given = |variable: &[u8]| {
            given.eq_ignore_ascii_case(&variable[PREFIX.len()..])
                || given.eq_ignore_ascii_case(variable)
        };
        let matches = |setting: &&Self| {
            is_given(setting.variable.to_bytes())
                || setting.alias.is_some_and(|alias| is_given(alias.as_bytes()))
        };
        SETTINGS.iter().find(matches).ok_or_else(|| {
            Error::invalid(format!("there is no setting {name:?}"))
                .with_remedy("`kvikio doctor` lists them")
        })
    }

    /// Returns the environment variable's name.
    pub fn name(&self) -> &'static str {
        self.variable.to_str().expect("variable names are ASCII")
    }

    /// Returns the environment variable's name, and then any alias.
    pub fn variables(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name()).chain(self.alias)
    }

    /// Returns this setting's value in `settings`. The log's settings come from the process.
    pub fn get(&self, mut settings: Settings) -> Value {
        match self.field {
            Field::Size { place, .. } => Value::Size(*place(&mut settings)),
            Field::Switch(place) => Value::Switch(*place(&mut settings)),
            Field::Path(place) => Value::Path(place(&mut settings)),
            Field::Name(place) => Value::Text((*place(&mut settings)).into()),
            Field::Count { place, .. } => Value::Count(*place(&mut settings) as usize),
            Field::Choice { place, names } => {
                Value::Text(names[usize::from(*place(&mut settings))].into())
            }
            Field::Timeout => Value::Count(settings.remote.timeout_seconds as usize),
            Field::Statuses => Value::Text(settings.remote.retried_statuses.into()),
            Field::Threads => Value::Count(settings.nthreads),
            Field::CompatMode => Value::CompatMode(settings.compat_mode),
            Field::GpuDecode => Value::Text(format!("{:?}", settings.gpu_decode).to_uppercase()),
            Field::LogLevel => Value::Text(logging::LEVELS[logging::level()].into()),
            Field::LogFile => Value::Text(logging::file()),
        }
    }

    /// Parses `text` and stores the value. Empty text restores the default.
    pub fn set_text(&self, settings: &mut Settings, text: &str) -> Result<()> {
        self.assign(settings, self.name(), text)
    }

    /// Stores a value that is given as [`Value::as_number`] would return it.
    pub fn set_number(&self, settings: &mut Settings, number: u64) -> Result<()> {
        let text = match self.field {
            _ if self.get(*settings).as_number().is_none() => return Err(self.not_a_number()),
            Field::CompatMode => CompatMode::from_number(number.into())?.name().to_owned(),
            _ => number.to_string(),
        };
        self.set_text(settings, &text)
    }

    /// Returns the error for using a text setting as a number.
    pub fn not_a_number(&self) -> Error {
        Error::invalid(format!("{} is text, not a number", self.name()))
    }

    /// Returns this setting's variables that are set, with their values. Empty counts as unset.
    pub fn in_environment(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.variables().filter_map(|variable| {
            let text = std::env::var_os(variable)?.to_string_lossy().into_owned();
            (!text.trim().is_empty()).then_some((variable, text))
        })
    }

    /// Applies this setting's variables. Fails if a value is invalid, or an alias disagrees.
    pub fn load_from_environment(&self, settings: &mut Settings) -> Result<()> {
        // The log is shared by all contexts, and a new one must not undo the program's choice.
        if self.chosen_flag().is_some_and(|chosen| chosen.load(Relaxed)) {
            return Ok(());
        }
        let mut first: Option<(&str, Value)> = None;
        for (variable, text) in self.in_environment() {
            match self.assign(settings, variable, &text) {
                Err(error) if matches!(self.field, Field::LogFile) => {
                    log::warn!("{error}; logging to standard error");
                }
                outcome => outcome?,
            }
            let value = self.get(*settings);
            if let Some((other, earlier)) = first.as_ref().filter(|first| first.1 != value) {
                let conflict = format!("{other} is {earlier} but its alias {variable} is {value}");
                return Err(Error::invalid(conflict).with_remedy("unset one of them"));
            }
            first = Some((variable, value));
        }
        Ok(())
    }

    /// Returns, for a setting of the process-wide log, the flag that says it has been set.
    fn chosen_flag(&self) -> Option<&'static AtomicBool> {
        static LEVEL_CHOSEN: AtomicBool = AtomicBool::new(false);
        static FILE_CHOSEN: AtomicBool = AtomicBool::new(false);
        match self.field {
            Field::LogLevel => Some(&LEVEL_CHOSEN),
            Field::LogFile => Some(&FILE_CHOSEN),
            _ => None,
        }
    }

    fn assign(&self, settings: &mut Settings, variable: &str, text: &str) -> Result<()> {
        let refuse = |expected: &str| {
            Error::invalid(format!("{variable}={text:?} is not valid: expected {expected}"))
        };
        let default;
        let text = match (text.trim(), &self.field) {
            ("", Field::LogLevel) => logging::LEVELS[0],
            ("", Field::LogFile) => "",
            ("", _) => {
                default = self.get(Settings::default()).to_string();
                &default
            }
            (text, _) => text,
        };
        match self.field {
            Field::Size { place, min } => {
                let bytes = parse::size(text).filter(|&bytes| bytes >= min as u64);
                let expected = || format!("a size such as 65536, 64K or 4MiB, at least {min}");
                *place(settings) = bytes.ok_or_else(|| refuse(&expected()))? as usize;
            }
            Field::Switch(place) => {
                *place(settings) = parse::switch(text).ok_or_else(|| refuse("ON or OFF"))?;
            }
            Field::Path(place) => {
                *place(settings) = paths::resolve(text).ok_or_else(|| refuse("a path in UTF-8"))?;
            }
            Field::Name(place) => *place(settings) = paths::intern(text),
            Field::Count { place, min } => {
                let count = text.parse().ok().filter(|&count| count >= min);
                let expected = || format!("a whole number from {min} to {}", u32::MAX);
                *place(settings) = count.ok_or_else(|| refuse(&expected()))?;
            }
            Field::Choice { place, names } => {
                let chosen = names.iter().position(|name| name.eq_ignore_ascii_case(text));
                *place(settings) = chosen.ok_or_else(|| refuse(&names.join(" or ")))? as u8;
            }
            Field::Timeout => {
                settings.remote.timeout_seconds = parse::seconds(text)
                    .ok_or_else(|| refuse("a time such as 90, 90s or 2min, above 0"))?;
            }
            Field::Statuses => {
                let codes = parse::http_statuses(text)
                    .ok_or_else(|| refuse("codes such as 429,503, or NONE"))?;
                settings.remote.retried_statuses = paths::intern(&codes);
            }
            Field::Threads => {
                let count = text.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
                let expected = || format!("a whole number from 1 to {MAX_THREADS}");
                settings.nthreads = count.ok_or_else(|| refuse(&expected()))?;
            }
            Field::CompatMode => {
                let mode = parse::compat_mode(text);
                settings.compat_mode = mode.ok_or_else(|| refuse("ON, OFF or AUTO"))?;
            }
            Field::GpuDecode => {
                settings.gpu_decode = match parse::compat_mode(text) {
                    Some(CompatMode::On) => GpuDecode::On,
                    Some(CompatMode::Off) => GpuDecode::Off,
                    Some(CompatMode::Auto) => GpuDecode::Auto,
                    None => return Err(refuse("ON, OFF or AUTO")),
                };
            }
            Field::LogLevel => {
                let name = text.to_ascii_uppercase().replace("WARNING", "WARN");
                let level = logging::LEVELS.iter().position(|&known| known == name);
                let expected = || format!("one of {}", logging::LEVELS.join(", "));
                logging::set_level(level.ok_or_else(|| refuse(&expected()))?);
            }
            Field::LogFile => logging::set_file(&paths::local_path(text.as_ref()))
                .map_err(|error| Error::from(error).during(format!("open {variable}={text:?}")))?,
        }
        if let Some(chosen) = self.chosen_flag() {
            chosen.store(true, Relaxed);
        }
        Ok(())
    }
}
