//! Compiles CUDA C++ at run time, and caches the code. Nothing here needs a GPU.

mod arguments;
mod directives;
mod disk;
mod headers;
mod key;
mod memory;
mod request;

use std::sync::Arc;

pub use request::CompileRequest;

use self::arguments::Arguments;
use self::disk::DiskCache;
use crate::config::Settings;
use crate::cuda::nvrtc::{CompiledCode, Installation, Program};
use crate::error::{Error, Kind, Result};
use crate::stats::Stats;

/// Returns the request's code, from the cache in memory, the cache on disk, or NVRTC.
pub fn compile(
    request: &CompileRequest,
    settings: &Settings,
    stats: &Stats,
) -> Result<Arc<CompiledCode>> {
    // Fall back to PTX only after a failure: asking NVRTC first would load it even for a cache hit.
    let retry = |error: Error| {
        let may_help = request.allows_ptx_fallback && error.kind == Kind::InvalidArgument;
        let nvrtc = may_help.then(|| Installation::find(settings.nvrtc_library).ok()).flatten();
        let architecture = nvrtc.and_then(|nvrtc| nvrtc.ptx_fallback_for(request.architecture));
        code_for(
            &CompileRequest { architecture: architecture.ok_or(error)?, ..*request },
            settings,
            stats,
        )
    };
    code_for(request, settings, stats).or_else(retry).map_err(|error| {
        let name = request.file_name.to_string_lossy();
        error.during(format!("compile {name} for {}", request.architecture))
    })
}

fn code_for(
    request: &CompileRequest,
    settings: &Settings,
    stats: &Stats,
) -> Result<Arc<CompiledCode>> {
    request.check()?;
    let mut arguments = Arguments::parse(request.arguments)?;
    let nvrtc = Installation::find(settings.nvrtc_library)?;
    arguments.add_folders(&nvrtc.header_folders);
    let program = Program {
        source: request.source,
        file_name: request.file_name,
        headers: request.headers,
        instances: request.instances,
        architecture: request.architecture,
        arguments: arguments.for_nvrtc(),
    };
    let run = || {
        stats.compiles.runs.add(1);
        nvrtc.compile(&program).map(Arc::new)
    };
    let current_key = || {
        key::of(&program, &arguments, &nvrtc)
            .inspect_err(|reason| log::info!("{:?} is not cached: {reason}", request.file_name))
            .ok()
    };
    let Some(key) = request.may_cache.then(current_key).flatten() else { return run() };

    let disk = DiskCache::of(settings);
    let pending = match memory::find(key, disk.map(|disk| disk.folder)) {
        Ok(code) => {
            stats.compiles.memory_hits.add(1);
            return Ok(code);
        }
        Err(pending) => pending,
    };
    if let Some(code) = disk.and_then(|disk| disk.load(key)) {
        stats.compiles.disk_hits.add(1);
        return Ok(pending.fill(Arc::new(code)));
    }
    let code = run()?;
    // A header that has changed meanwhile may have been compiled in either state.
    if current_key() != Some(key) {
        return Ok(code);
    }
    disk.inspect(|disk| disk.store(key, &code));
    Ok(pending.fill(code))
}
