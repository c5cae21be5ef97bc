//! Many threads mix every kind of work with changes of settings, and check each byte against a model.

mod arrays;
mod files;

use fastrand::Rng;

use crate::support::*;

const THREADS: usize = 6;

fn seeded(thread: usize) -> Rng {
    Rng::with_seed(env_number("SOAK_SEED", 1) * 100 + thread as u64)
}

/// Returns how many operations one thread makes, if each costs as much as so many on a file.
fn operations(cost: u64) -> u64 {
    env_number("SOAK_OPERATIONS", 6000).div_ceil(cost * THREADS as u64)
}

fn shuffle_settings(context: Context, random: &mut Rng) {
    context.shuffle_settings(random);
    for (name, values) in [
        ("SNAPSHOT_BUDGET", ["0", "100K", "64M"]),
        ("SNAPSHOT_DEVICE_BUDGET", ["0", "100K", "4M"]),
        ("CHUNK_CACHE", ["0", "4K", "64M"]),
        ("GPU_DECODE", ["ON", "OFF", "AUTO"]),
    ] {
        context.set(name, random.choice(values).unwrap()).unwrap();
    }
}
