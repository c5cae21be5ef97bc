//! A single, cached read of a few MiB to the device, whose threads share bounce buffers.

use crate::support::*;

const SIZE: usize = 12 * MIB;

/// Returns a file, a device buffer and the file's bytes, after a read that leaves the pool with
/// enough idle bounce buffers for the threads to share.
pub fn warmed_up() -> (File, Buffer, Vec<u8>) {
    DEFAULT_CONTEXT.set("NTHREADS", "8").unwrap();
    let bytes = random_file("data", SIZE);
    let (file, buffer) = (open("data", "r"), Buffer::device(SIZE + MIB));
    let stall = fault::hold("pread", 0);
    let future = file.pread(buffer, 0);
    stall.until_stalled(8);
    drop(stall);
    future.finish().unwrap();
    // Let the workers become idle. One that is not idle yet joins a read only at its next task,
    // which a stall prevents.
    pause();
    (file, buffer, bytes)
}

#[test]
fn any_alignment_gives_exactly_the_right_bytes() {
    any_driver().run(|| {
        let (file, buffer, bytes) = warmed_up();
        let (mut random, mut model) = (fastrand::Rng::with_seed(1), buffer.bytes());
        for step in 0..80 {
            let size = random.usize(256 * KIB..[MIB, SIZE - MIB][step % 2]);
            let (offset, start) = (random.usize(..SIZE - size), random.usize(..MIB));
            // Every third read has its memory and its file aligned with each other.
            let start = if step % 3 == 0 { offset % 4096 } else { start };
            let part = buffer.part(start, size);
            let pieces = fault::calls_during("pread", || {
                let done = if step % 4 == 3 {
                    file.pread(part, offset).finish()
                } else {
                    file.read(part, offset)
                };
                assert_eq!(done, Ok(size));
            });
            assert!(pieces >= size / (64 * KIB), "step {step} took another path");
            model[start..start + size].copy_from_slice(&bytes[offset..offset + size]);
            assert_eq!(first_difference(&buffer.bytes(), &model), None, "step {step}");
        }
    });
}

#[test]
fn a_read_that_stops_early_leaves_every_counted_byte_on_the_device() {
    any_driver().run(|| {
        let (file, buffer, bytes) = warmed_up();
        let buffer = buffer.part(3, SIZE);
        let check = |done: usize| {
            assert!(done > 0 && done < SIZE);
            assert_same(&buffer.part(0, done).bytes(), &bytes[..done]);
            buffer.fill(&vec![0; SIZE]);
        };
        buffer.fill(&vec![0; SIZE]);
        fault::once("pread", 21, libc::EIO);
        check(fails(file.read(buffer, 0), KVIKIO_ERROR_IO, &["data"]).done);

        let stall = fault::hold("pread", 21);
        let future = file.pread(buffer, 0);
        stall.until_stalled(8);
        future.cancel();
        drop(stall);
        check(fails(future.finish(), KVIKIO_ERROR_CANCELLED, &[]).done);

        let stall = fault::hold("pread", 0);
        let future = file.pread(buffer, 0);
        open("data", "r+").truncate(5_000_001).unwrap();
        drop(stall);
        assert_eq!(future.finish(), Ok(5_000_001));
        check(5_000_001);
    });
}

#[test]
fn the_copy_kernel_is_only_for_blocking_reads_and_can_be_turned_off() {
    double().run(|| {
        let (file, buffer, _) = warmed_up();
        let buffer = buffer.part(0, MIB);
        let launches = |work: &dyn Fn() -> Result<usize>| {
            fault::calls_during("cuLaunchKernel", || assert_eq!(work(), Ok(MIB)))
        };
        assert_eq!(launches(&|| file.pread(buffer, 0).finish()), 0);
        assert_eq!(launches(&|| file.read(Buffer::new(Memory::Managed, MIB), 0)), 0);
        DEFAULT_CONTEXT.set("COPY_KERNEL", "off").unwrap();
        assert_eq!(launches(&|| file.read(buffer, 0)), 0);
        let (small, wide) = (random_bytes(MIB / 2, 1), as_type(KVIKIO_TYPE_UINT16, 0));
        let stored = spec(KVIKIO_TYPE_UINT8, &[512, 1024], &[100, 300]);
        let array = Array::with_bytes("a.zarr", "", &stored, &small);
        assert_eq!(launches(&|| array.read(buffer, &wide).map(|()| MIB)), 0);
        assert_same(&buffer.bytes(), &Vec::from_iter(small.iter().flat_map(|&byte| [byte, 0])));
        DEFAULT_CONTEXT.set("COPY_KERNEL", "on").unwrap();
        assert!(launches(&|| file.read(buffer, 0)) > 0);
    });
}

#[test]
fn copy_kernels_take_too_little_of_the_gpu_to_pass_for_other_work() {
    double().run(|| {
        let (file, buffer, _) = warmed_up();
        let read = || assert_eq!(file.read(buffer.part(0, SIZE), 0), Ok(SIZE));
        assert_eq!(fault::calls_during("cuLaunchKernel", read), SIZE / MIB);
        assert_eq!(fault::calls("large copy kernel"), 0);
    });
}

#[test]
fn a_busy_gpu_or_a_kernel_that_does_not_load_leaves_the_copies_to_the_copy_engine() {
    let faults: [fn(); 3] = [
        || fault::hold("running kernel", 0).release_soon(),
        || fault::always("cuModuleLoadData", 209),
        || fault::always("cuMemHostRegister_v2", fault::OUT_OF_MEMORY),
    ];
    for inject_fault in faults {
        double().run(|| {
            let (file, buffer, bytes) = warmed_up();
            // The fault strikes when the bounce buffers are attached to the new context.
            cuda::driver("cuDevicePrimaryCtxReset_v2", &[0]);
            cuda::use_device(0);
            let buffer = Buffer::new(buffer.memory, MIB);
            inject_fault();
            file.read(buffer, 0).unwrap();
            assert_eq!(
                fault::calls_during("cuLaunchKernel", || assert_eq!(file.read(buffer, 1), Ok(MIB))),
                0
            );
            assert_same(&buffer.bytes(), &bytes[1..=MIB]);
        });
    }
}

#[test]
fn a_failed_launch_or_wait_is_reported() {
    for call in ["cuLaunchKernel", "cuStreamSynchronize"] {
        double().run(|| {
            let (file, buffer, _) = warmed_up();
            fault::always(call, fault::ILLEGAL_ADDRESS);
            let actual = fails(file.read(buffer.part(0, SIZE), 0), KVIKIO_ERROR_CUDA, &[call]).done;
            assert_eq!(actual, 0);
        });
    }
}

#[test]
fn shrinking_the_pinned_budget_during_a_read_blocks_no_request() {
    double().run(|| {
        let (file, buffer, _) = warmed_up();
        let stall = fault::hold("pread", 0);
        let future = file.pread(buffer.part(0, SIZE), 0);
        stall.until_stalled(8);
        DEFAULT_CONTEXT.set("PINNED_BUDGET", "64K").unwrap();
        assert_eq!(open("other", "w").write(buffer.part(SIZE, MIB), 0), Ok(MIB));
        drop(stall);
        assert_eq!(future.finish(), Ok(SIZE));
        assert!(DEFAULT_CONTEXT.counter("pinned.bytes") <= 64 * KIB);
    });
}

#[test]
fn resetting_the_context_that_pinned_the_bounce_buffers_does_not_harm_another() {
    any_driver().run(|| {
        let (file, _, bytes) = warmed_up();
        cuda::driver_output("cuCtxCreate_v2", &[0, 0]);
        let buffer = Buffer::device(SIZE);
        file.read(buffer, 1).unwrap();
        file.read(buffer.part(0, SIZE - 2), 2).unwrap();
        cuda::driver("cuDevicePrimaryCtxReset_v2", &[0]);
        assert_eq!(file.read(buffer, 0), Ok(SIZE));
        assert_same(&buffer.bytes(), &bytes);
    });
}
