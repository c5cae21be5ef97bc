//! Choosing which of a request's passes the GPU decodes.

use std::collections::HashMap;
use std::time::Duration;

use crate::array::codec::Recipe;
use crate::array::transfer::plan::Plan;
use crate::config::{self, GpuDecode, Settings};
use crate::cuda::Conversion;
use crate::cuda::decode::{Container, Format};

/// What the chunks of a batch have in common.
pub(crate) struct Kind {
    pub recipe: Recipe,
    pub conversion: Option<Conversion>,
    /// About how long one chunk takes: on a core, and on a GPU that has room for it.
    pub on_core: Duration,
    pub on_device: Duration,
}

/// The GPU's part in a request.
pub(crate) struct DevicePlan {
    pub kinds: Vec<Kind>,
    /// For each pass, the number of its kind, if the GPU decodes it.
    pub kind_of_pass: Vec<Option<usize>>,
    /// If the GPU is not ready by this task, the host is sooner done alone.
    pub last_start: u64,
    /// The host is through with later tasks before the GPU would be with one chunk.
    pub last_task: u64,
    /// From this task on, the request alone does not repay making a workspace.
    pub growth_end: u64,
    pub tasks: u64,
    /// The cores that the host would decode with.
    pub cores: usize,
    /// The size of the decoded chunks.
    pub bytes: usize,
    /// Whether the settings ask for the GPU, whatever it gains.
    pub is_forced: bool,
}

/// The seconds that one chunk takes: on a core, and on a GPU that has room for it.
///
/// The rates are round figures for noisy scientific data, on a server's core and an H200.
fn seconds_for(Recipe { compressor, size, .. }: &Recipe) -> (f64, f64) {
    const LAUNCHES: f64 = 0.3e-3;
    let size = f64::from(*size);
    let stream = match compressor.container {
        Container::Blosc | Container::Bitshuffle => size.min(256e3),
        _ => size,
    };
    match compressor.format {
        Format::Lz4 => (size / 1.5e9, LAUNCHES + stream / 0.8e9),
        Format::Zlib | Format::Gzip => (size / 0.5e9, LAUNCHES + stream / 0.3e9),
        // A frame's blocks are first decoded side by side, each by one thread.
        Format::Zstd => (size / 0.5e9, LAUNCHES + stream.min(131e3) / 0.06e9 + stream / 1.1e9),
    }
}

impl DevicePlan {
    /// Plans a read, or returns None if the host decodes all of it. `delay` gives the time for which
    /// other work has lately held up the kernels.
    pub fn new(plan: &Plan, settings: &Settings, delay: impl Fn() -> Duration) -> Option<Self> {
        /// A copy to the device costs about this many seconds, and threads take turns at it.
        const COPY: f64 = 4e-6;
        /// Loading the kernels and making the workspaces take about so many seconds.
        const SETTING_UP: f64 = 30e-3;
        let is_forced = settings.gpu_decode == GpuDecode::On;
        if !is_forced && (settings.gpu_decode == GpuDecode::Off || !settings.copy_kernel) {
            return None;
        }
        let cores = if settings.is_remote { config::cores() } else { settings.nthreads };
        let cores = cores.min(plan.threads);

        let mut groups = HashMap::<_, Vec<usize>>::new();
        for (number, pass) in plan.passes.iter().enumerate().filter(|(_, pass)| pass.slices() == 1)
        {
            let grid = pass.source.grid();
            if let Some(recipe) = grid.codecs.recipe(grid.chunk_bytes) {
                groups.entry((recipe, pass.route)).or_default().push(number);
            }
        }
        let (mut kinds, mut kind_of_pass) = (Vec::new(), Vec::new());
        let (mut all_on_host, mut longest, mut lag, mut bytes) = (0.0, 0.0_f64, 0.0_f64, 0_usize);
        for ((recipe, route), passes) in groups {
            let chunks: u64 = passes.iter().map(|&number| plan.passes[number].parts()).sum();
            let (on_core, on_device) = seconds_for(&recipe);
            let on_host = chunks as f64 * on_core / cores as f64;
            // The factor leaves a margin for slower GPUs.
            let gains =
                |seconds| is_forced || (on_host >= 2.0 * seconds && on_core >= COPY * cores as f64);
            // Asking for the delay takes locks, which a small read has no need of.
            let delayed = gains(on_device).then(|| on_device + delay().as_secs_f64());
            let Some(delayed) = delayed.filter(|&delayed| gains(delayed)) else { continue };
            (all_on_host, longest, lag) =
                (all_on_host + on_host, longest.max(delayed), lag.max(delayed - on_core));
            kind_of_pass.resize(plan.passes.len(), None);
            passes.iter().for_each(|&number| kind_of_pass[number] = Some(kinds.len()));
            bytes = bytes.saturating_add((chunks as usize).saturating_mul(recipe.size as usize));
            let [on_core, on_device] = [on_core, on_device].map(Duration::from_secs_f64);
            kinds.push(Kind {
                recipe,
                conversion: plan.routes[route].conversion,
                on_core,
                on_device,
            });
        }
        let tasks = plan.tasks;
        let task_with_left = |seconds: f64| {
            if is_forced { tasks } else { (tasks as f64 * (1.0 - seconds / all_on_host)) as u64 }
        };
        let (last_start, growth_end) = (task_with_left(2.0 * longest), task_with_left(SETTING_UP));
        let last_task = task_with_left(lag);
        let plan = Self {
            kinds,
            kind_of_pass,
            last_start,
            growth_end,
            tasks,
            last_task,
            cores,
            bytes,
            is_forced,
        };
        (!plan.kinds.is_empty()).then_some(plan)
    }

    /// Returns how long a batch may take before the host takes it back.
    pub fn deadline(&self, kind: &Kind) -> Duration {
        if self.is_forced {
            Duration::from_secs(10)
        } else {
            Duration::from_millis(25) + 10 * kind.on_device
        }
    }
}
