//! Many streams at once on a real GPU, with everything else that an application does meanwhile.

use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::cuda::{XorKernel, driver, driver_output, new_stream, synchronize};
use crate::support::*;

const THREADS: u64 = 8;
const STREAMS_PER_THREAD: usize = 8;
const SIZE: usize = 2 * MIB;
const ROUNDS: usize = 12;

/// A stream on which one kernel makes data, which is written and read back for another kernel.
struct Pipeline {
    stream: usize,
    file: File,
    original: Vec<u8>,
    buffers: [Buffer; 4],
}

impl Pipeline {
    fn new(seed: u64) -> Self {
        let original = random_bytes(SIZE, seed);
        let buffers = [(); 4].map(|()| Buffer::with_bytes(Memory::Device, &original));
        let stream = new_stream(seed.is_multiple_of(8));
        Self { stream, file: open(&format!("{seed}"), "w+"), original, buffers }
    }

    /// Starts a transfer as one range, a batch or a strided selection, as `form` chooses.
    fn start(&self, direction: Direction, buffer: Buffer, form: u8) -> Future {
        let (options, row) = (on_stream(self.stream), buffer.size / 64);
        let rows = Vec::from_iter(
            (0..64).map(|at| (self.file, buffer.part(at * row, row), (63 - at) * row)),
        );
        let reversed = [(64, row as isize, -(row as isize))];
        match form {
            0 => self.file.start(direction, buffer, 0, &options),
            1 => batch_with(direction, &rows, &options),
            _ => self.file.strided(direction, buffer.part(0, row), 63 * row, &reversed, &options),
        }
        .unwrap()
    }

    fn queue(&self, kernel: XorKernel, random: &mut fastrand::Rng) -> (usize, u8, [Future; 2]) {
        let bits = random.u32(1..=15);
        let (size, key, form) = (64 * random.usize(1..=1 << bits), random.u8(..), random.u8(..3));
        let [original, made, loaded, result] = self.buffers.map(|buffer| buffer.part(0, size));
        kernel.launch(self.stream, made, original, key);
        let write = self.start(Write, made, form);
        kernel.launch(self.stream, made, original, !key);
        kernel.launch(self.stream, loaded, original, !key);
        let read = self.start(Read, loaded, form);
        kernel.launch(self.stream, result, loaded, 0x5A);
        if random.u8(..16) == 0 {
            read.cancel();
        }
        (size, key ^ 0x5A, [write, read])
    }

    /// Returns whether both transfers succeeded, and checks the bytes if they did.
    fn check(&self, (size, key, futures): (usize, u8, [Future; 2])) -> bool {
        synchronize(self.stream);
        let outcomes = futures.map(|future| future.wait_for(0));
        futures.into_iter().for_each(Future::free);
        for failure in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
            assert!(
                [KVIKIO_ERROR_IO, KVIKIO_ERROR_CANCELLED].contains(&failure.status),
                "{failure:?}"
            );
        }
        let is_whole = outcomes.iter().all(Result::is_ok);
        if is_whole {
            let expected = Vec::from_iter(self.original[..size].iter().map(|byte| byte ^ key));
            assert_same(&self.buffers[3].part(0, size).bytes(), &expected);
        }
        is_whole
    }
}

fn run_pipelines(kernel: XorKernel, thread: u64) -> Vec<bool> {
    cuda::use_device(0);
    let pipelines = Vec::from_iter(
        (0..STREAMS_PER_THREAD as u64).map(|pipeline| Pipeline::new(thread * 100 + pipeline)),
    );
    let mut random = fastrand::Rng::with_seed(thread);
    let round = |_| {
        let queued =
            Vec::from_iter(pipelines.iter().map(|pipeline| pipeline.queue(kernel, &mut random)));
        Vec::from_iter(
            pipelines.iter().zip(queued).map(|(pipeline, queued)| pipeline.check(queued)),
        )
    };
    (0..ROUNDS).flat_map(round).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn sixty_four_streams_beside_frees_and_faults_neither_hang_nor_give_a_wrong_byte() {
    for (budget, queues) in [("128M", "8"), ("256K", "1"), ("4M", "32")] {
        let machine = any_driver()
            .with("KVIKIO_PINNED_BUDGET", budget)
            .with("CUDA_DEVICE_MAX_CONNECTIONS", queues);
        machine.with("KVIKIO_AUTO_DIRECT_IO_WRITE", "off").run(|| {
            cuda::use_device(0);
            let (kernel, is_over) = (XorKernel::load(), AtomicBool::new(false));
            random_file("data", SIZE);
            fault::every("pread", 97, libc::EIO);
            fault::every("pwrite", 101, libc::EIO);
            let (file, spare) = (open("data", "r"), Buffer::device(SIZE));
            let disturbances: [&(dyn Fn() + Sync); 3] = [
                &|| driver("cuMemFree_v2", &[driver_output("cuMemAlloc_v2", &[4 * MIB])]),
                &|| driver("cuMemFreeHost", &[driver_output("cuMemAllocHost_v2", &[4 * MIB])]),
                &|| {
                    let _ = file.pread_with(spare, 0, null()).unwrap().finish();
                    DEFAULT_CONTEXT.trim();
                },
            ];
            let results = std::thread::scope(|scope| {
                for disturb in disturbances {
                    let is_over = &is_over;
                    scope.spawn(move || {
                        cuda::use_device(0);
                        while !is_over.load(Relaxed) {
                            disturb();
                            std::thread::sleep(std::time::Duration::from_millis(2));
                        }
                    });
                }
                let threads = Vec::from_iter(
                    (0..THREADS).map(|thread| scope.spawn(move || run_pipelines(kernel, thread))),
                );
                let results = Vec::from_iter(threads.into_iter().map(|thread| thread.join()));
                is_over.store(true, Relaxed);
                Vec::from_iter(results.into_iter().flat_map(std::thread::Result::unwrap))
            });
            let whole = results.iter().filter(|&&is_whole| is_whole).count();
            assert!(
                (results.len() / 3..results.len()).contains(&whole),
                "{whole} of {}",
                results.len()
            );
        });
    }
}
