//! `kvikio doctor`: what the library finds on this machine, and which routes it will use.

use std::fmt::Display;
use std::path::Path;

use indicatif::BinaryBytes;
use kvikio::internal::{
    Architecture, CompatMode, CompileRequest, Device, Error, File, FileOptions, GpuDecode,
    Installation, Node, Result, SETTINGS, Settings, Stats, Value, as_url, check_decoding, compile,
    cufile_version, device_count, display_path, driver_version, gds_confirmed, gds_mechanism,
    open_cufile,
};

use crate::target::Target;

fn line(label: &str, text: impl Display) {
    say!("  {label:<40} {text}");
}

/// Prints a value, or an error of the form "cause; remedy" with each remedy on its own line.
fn show_result(label: &str, outcome: &Result<String>) {
    match outcome {
        Ok(text) => line(label, text),
        Err(error) => {
            for (index, part) in error.to_string().split("; ").enumerate() {
                if index == 0 { line(label, part) } else { line("", format!("remedy: {part}")) }
            }
        }
    }
}

fn dotted(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

/// Prints the report. Fails if a program would fail with these settings or on this file. A lack of
/// GPUs is no failure.
pub fn run(path: Option<&Path>) -> Result<()> {
    say!("kvikio {}\n\nMachine", kvikio::VERSION);
    show_machine();
    say!("\nSettings");
    let (settings, mut healthy) = show_settings();

    say!("\nDevice memory");
    let route = default_route(&settings);
    show_result("Route", &route);
    healthy &= route.is_ok();
    say!("\nCompiling kernels");
    healthy &= show_compiler(&settings);
    say!("\nArrays");
    let hdf5 = kvikio::internal::hdf5_library(&settings);
    show_result("HDF5", &hdf5);
    healthy &= hdf5.is_ok() || settings.hdf5_library.is_empty();
    line("Compressed chunks", decoding(&settings));
    if let Some(path) = path {
        say!("\n{}", display_path(path));
        let shown = if as_url(path).is_some() { show_remote(path) } else { show_file(path) };
        healthy &= shown.is_ok();
        shown.unwrap_or_else(|error| show_result("Open", &Err(error)));
    }
    healthy.then_some(()).ok_or_else(|| Error::invalid("programs would fail here, as shown above"))
}

fn show_machine() {
    let driver = driver_version();
    show_result("Driver", &driver.clone().map(|version| format!("for CUDA {}", dotted(version))));
    match device_count() {
        Ok(count) => (0..count).for_each(|ordinal| {
            show_result(&format!("Device {ordinal}"), &describe_device(ordinal));
        }),
        Err(_) if driver.is_err() => line("Devices", "none"),
        Err(error) => show_result("Devices", &Err(error)),
    }
    show_result("cuFile", &cufile_version().map(dotted));
    show_result("GDS", &gds_mechanism().map(|mechanism| format!("through {mechanism}")));
}

fn describe_device(ordinal: i32) -> Result<String> {
    let gpu = Device::at(ordinal)?;
    let memory = BinaryBytes(gpu.total_memory()? as u64);
    Ok(format!("{}, {memory}, sm_{}", gpu.name()?, gpu.capability()?))
}

/// Prints the settings, and returns them with whether all are valid.
fn show_settings() -> (Settings, bool) {
    let (mut settings, mut valid) = (Settings::default(), true);
    for setting in &SETTINGS {
        let shown = setting.load_from_environment(&mut settings).map(|()| {
            let source = setting.in_environment().next();
            let source =
                source.map_or("default".into(), |(variable, _)| format!("from {variable}"));
            match setting.get(settings) {
                Value::Size(bytes @ 1..4096) => format!("{bytes} B ({source}): is a unit missing?"),
                Value::Size(bytes) => format!("{} ({source})", BinaryBytes(bytes as u64)),
                Value::Text(text) if text.is_empty() && setting.name() != "KVIKIO_LOG_FILE" => {
                    format!("none ({source})")
                }
                Value::Text(text) if text.is_empty() => match setting.in_environment().next() {
                    Some((_, path)) => format!("standard error, since {path} cannot be opened"),
                    None => format!("standard error ({source})"),
                },
                Value::Path("") => format!("none ({source})"),
                value => format!("{value} ({source})"),
            }
        });
        show_result(setting.name(), &shown);
        valid &= shown.is_ok();
    }
    for (variable, _) in std::env::vars_os() {
        let variable = variable.to_string_lossy();
        let is_known = SETTINGS.iter().flat_map(|s| s.variables()).any(|known| known == variable);
        if variable.to_ascii_uppercase().starts_with("KVIKIO_") && !is_known {
            line(&variable, "ignored: there is no such setting");
        }
    }
    (settings, valid)
}

fn default_route(settings: &Settings) -> Result<String> {
    match settings.compat_mode {
        CompatMode::On | CompatMode::Auto if device_count().is_err() => {
            Ok("none, because there is no GPU; host memory works".into())
        }
        CompatMode::On => Ok("bounce buffers, because compat mode is ON".into()),
        CompatMode::Off => open_cufile()
            .map(|()| "cuFile, because compat mode is OFF".into())
            .map_err(kvikio::internal::require_cufile),
        CompatMode::Auto => Ok(match gds_confirmed() {
            Ok(_) => "cuFile for each file that GDS can reach, else bounce buffers".into(),
            Err(_) if gds_mechanism().is_err() => "bounce buffers, because there is no GDS".into(),
            Err(error) => format!("bounce buffers, because {error}"),
        }),
    }
}

/// Says where chunks on their way to device memory are decoded.
fn decoding(settings: &Settings) -> String {
    let check = || check_decoding(Device::at(0)?, settings.gpu_decode_budget / 4);
    let reason = match settings.gpu_decode {
        _ if device_count().is_err() => "there is no GPU".into(),
        GpuDecode::Off => "KVIKIO_GPU_DECODE is OFF".into(),
        GpuDecode::Auto if !settings.copy_kernel => "KVIKIO_COPY_KERNEL is OFF".into(),
        _ if settings.gpu_decode_budget == 0 => "KVIKIO_GPU_DECODE_BUDGET is 0".into(),
        mode => match check() {
            Ok(()) => {
                let which = if mode == GpuDecode::On { "all" } else { "large" };
                return format!(
                    "LZ4, deflate and zstd are decoded on the GPU in {which} reads, and the rest on the host"
                );
            }
            Err(error) => format!("device 0 cannot: {error}"),
        },
    };
    format!("decoded on the host, because {reason}")
}

/// Prints NVRTC's state. Most programs compile nothing, so this returns false only if NVRTC_LIBRARY
/// is set and wrong.
fn show_compiler(settings: &Settings) -> bool {
    let found = Installation::find(settings.nvrtc_library);
    let described = found.clone().and_then(|nvrtc| {
        let trial = CompileRequest {
            source: c"",
            file_name: c"an empty source",
            architecture: Architecture::parse("sm_80")?,
            allows_ptx_fallback: false,
            arguments: &[],
            headers: &[],
            instances: &[],
            may_cache: false,
        };
        compile(&trial, settings, &Stats::default())?;
        Ok(format!("{}, from {}", dotted(nvrtc.version()?), nvrtc.library.display()))
    });
    show_result("NVRTC", &described);
    match found.as_ref().map(|nvrtc| nvrtc.header_folders.as_slice()) {
        Ok([]) => line("CUDA headers", "none beside it; pass -I for cuda_fp16.h and the like"),
        Ok(folders) => folders.iter().for_each(|folder| line("CUDA headers", folder.display())),
        Err(_) => {}
    }
    show_result("Cache on disk", &cache_on_disk(settings));
    described.is_ok() || settings.nvrtc_library.is_empty()
}

fn cache_on_disk(settings: &Settings) -> Result<String> {
    if settings.kernel_cache_size == 0 {
        return Ok("none, because its size is 0".into());
    }
    let folder = Path::new(settings.kernel_cache_dir);
    let trial = match folder.ancestors().find(|nearest| nearest.exists()) {
        Some(nearest) => tempfile::tempfile_in(nearest).map_err(|error| {
            Error::from(error).during(format!("{} cannot be written", nearest.display()))
        }),
        None => Err(Error::unavailable("none, because HOME is not set")),
    };
    trial
        .map(|_| "writable".into())
        .map_err(|error| error.with_remedy("set KVIKIO_KERNEL_CACHE_DIR"))
}

/// Opens a URL as a file, or else as a Zarr store, whose folder is no object.
fn show_remote(url: &Path) -> Result<()> {
    let options = FileOptions::default();
    match File::open(url, "r", &options) {
        Ok(file) => line("Size", BinaryBytes(file.size()?)),
        Err(error) => match Node::open(url, "", "r", &options).map_err(|_| error)? {
            Node::Array(_) => line("Open", "an array"),
            Node::Group(_) => line("Open", "a group of arrays"),
        },
    }
    Ok(())
}

fn show_file(path: &Path) -> Result<()> {
    let Target { file, is_scratch, .. } = Target::open(path)?;
    if !is_scratch {
        line("Size", BinaryBytes(file.size()?));
    }
    show_result("Direct I/O", &file.descriptor(true).map(|_| "available".into()));
    match device_count() {
        Ok(_) => file.route(|route| line("Route", route)),
        Err(_) => Ok(()),
    }
}
