//! Transfers beside an application's kernel that fills the GPU, and runs until they are done.

use std::ptr::null;

use crate::support::full_gpu::GpuFiller;
use crate::support::*;

const SIZE: usize = 4 * MIB;

/// A file and a compressed array with the same bytes, and device memory that must not be freed meanwhile.
struct Work {
    bytes: Vec<u8>,
    file: File,
    array: Array,
    buffer: Buffer,
}

impl Work {
    fn new() -> Self {
        let bytes = Vec::from_iter(random_bytes(SIZE, 1).iter().map(|byte| byte % 4));
        std::fs::write("data", &bytes).unwrap();
        let spec = kvikio_array_spec {
            compression: KVIKIO_COMPRESSION_ZSTD,
            ..spec(KVIKIO_TYPE_UINT8, &[64, 64 * KIB as u64], &[32, 16 * KIB as u64])
        };
        let array = Array::with_bytes("a", "", &spec, &bytes);
        Self { bytes, file: open("data", "r"), array, buffer: Buffer::device(2 * SIZE) }
    }

    /// Does each kind of transfer that can use a kernel, and checks its bytes.
    fn run(&self) {
        let (Self { bytes, file, array, .. }, buffer) = (self, self.buffer.part(0, SIZE));
        let check = |transfer: &dyn Fn()| {
            buffer.fill(&vec![9; SIZE]);
            transfer();
            assert_same(&buffer.bytes(), bytes);
        };
        // The second read finds bounce buffers to share.
        (0..2).for_each(|_| check(&|| assert_eq!(file.read(buffer, 0), Ok(SIZE))));
        for size in [16 * KIB, 64 * KIB] {
            let offsets = (0..SIZE / size).map(|index| index * 37 * size % SIZE);
            let items = Vec::from_iter(offsets.map(|at| (*file, buffer.part(at, size), at)));
            check(&|| assert_eq!(batch(Read, &items).unwrap().finish(), Ok(SIZE)));
            check(&|| {
                let futures =
                    Vec::from_iter(items.iter().map(|&(_, part, at)| file.pread(part, at)));
                futures.into_iter().for_each(|future| assert_eq!(future.finish(), Ok(size)));
            });
        }
        check(&|| array.read(buffer, null()).unwrap());

        let (halves, copy) = ([(64, 64 * KIB as isize, 32 * KIB as isize)], open("copy", "w"));
        copy.strided(Write, buffer.part(0, 32 * KIB), 0, &halves, null())
            .unwrap()
            .finish()
            .unwrap();
        assert_file("copy", &Vec::from_iter(bytes.chunks(32 * KIB).step_by(2).flatten().copied()));
        array.read(self.buffer, &as_type(KVIKIO_TYPE_UINT16, 0)).unwrap();
        assert_same(
            &self.buffer.bytes(),
            &Vec::from_iter(bytes.iter().flat_map(|&byte| [byte, 0])),
        );
    }
}

#[test]
fn the_first_requests_do_not_wait_for_a_running_kernel() {
    any_driver().with("KVIKIO_NTHREADS", "8").run(|| {
        let work = Work::new();
        GpuFiller::new().during(|| work.run());
    });
}

#[test]
fn later_requests_take_their_work_back_and_late_kernels_write_nothing() {
    any_driver().with("KVIKIO_NTHREADS", "8").run(|| {
        let (work, filler) = (Work::new(), GpuFiller::new());
        let blocking = || assert_eq!(work.file.read(work.buffer.part(0, SIZE), 0), Ok(SIZE));
        // The copy kernel is for reads that find bounce buffers to share.
        (0..5).for_each(|_| blocking());
        eventually(|| is_on_real_driver() || fault::calls_during("cuLaunchKernel", blocking) > 0);
        for body in [&blocking as &dyn Fn(), &|| work.run()] {
            filler.during(|| {
                body();
                work.buffer.fill(&vec![7; 2 * SIZE]);
            });
            assert_same(&work.buffer.bytes(), &vec![7; 2 * SIZE]);
        }
    });
}

#[test]
fn streams_and_kernels_are_set_up_once_the_gpu_is_idle() {
    double().run(|| {
        let (work, filler) = (Work::new(), GpuFiller::new());
        let calls = || ["cuStreamCreate", "cuModuleLoadData"].map(fault::calls);
        let items = [0, 2 * KIB].map(|at| (work.file, work.buffer.part(at, KIB), at));
        let read = || batch(Read, &items).unwrap().finish().unwrap();
        let [streams, _] = calls();
        filler.during(|| _ = [read(), read()]);
        assert_eq!(calls(), [streams + 1, 0]);
        eventually(|| fault::calls_during("cuLaunchKernel", || _ = read()) > 0);
        let after_setup = calls();
        filler.during(|| work.run());
        assert_eq!(calls(), after_setup);
    });
}

#[test]
fn a_gpu_that_is_never_idle_gets_the_kernels_during_a_request_that_outlasts_its_work() {
    double().with("KVIKIO_NTHREADS", "1").with("KVIKIO_BOUNCE_BUFFER_SIZE", "16K").run(|| {
        let (work, stream) = (Work::new(), cuda::new_stream(false));
        let earlier = cuda::keep_busy(stream);
        let stall = fault::hold("pread", 100);
        let future = work.file.pread(work.buffer.part(0, SIZE), 0);
        stall.until_stalled(1);
        assert_eq!(fault::calls("cuModuleLoadData"), 0);
        drop((earlier, stall));
        assert_eq!((future.finish(), fault::calls("cuModuleLoadData")), (Ok(SIZE), 1));
    });
}

#[test]
fn large_items_avoid_the_kernel_after_it_was_late_and_short_ones_keep_it() {
    double().run(|| {
        let work = Work::new();
        let launches = |size| {
            let items = [2 * size, 0].map(|at| (work.file, work.buffer.part(at, size), at));
            fault::calls_during("cuLaunchKernel", || {
                _ = batch(Read, &items).unwrap().finish().unwrap()
            })
        };
        // This loads the kernels, and launches none that could be late by chance.
        assert_eq!(work.file.pread(work.buffer.part(0, 1), 0).finish(), Ok(1));
        GpuFiller::new().during(|| assert!(launches(32 * KIB) > 0));
        assert_eq!([launches(32 * KIB), launches(KIB)], [0, 1]);
    });
}

#[test]
fn a_kernel_that_follows_earlier_work_puts_off_the_loading_too() {
    double().with("KVIKIO_NTHREADS", "1").with("KVIKIO_BOUNCE_BUFFER_SIZE", "16K").run(|| {
        let (work, streams) = (Work::new(), [false; 2].map(cuda::new_stream));
        let earlier = cuda::keep_busy(streams[0]);
        let stall = fault::hold("pread", 100);
        let future = work.file.pread(work.buffer.part(0, SIZE), 0);
        stall.until_stalled(1);
        let _until_the_end = cuda::keep_busy(streams[1]);
        drop((earlier, stall));
        assert_eq!((future.finish(), fault::calls("cuModuleLoadData")), (Ok(SIZE), 0));
    });
}

#[test]
fn the_decoders_graphs_do_not_hide_a_kernel_in_another_context() {
    any_driver().with("KVIKIO_GPU_DECODE", "ON").run(|| {
        let work = Work::new();
        (0..3).for_each(|_| work.array.read(work.buffer.part(0, SIZE), null()).unwrap());
        assert!(DEFAULT_CONTEXT.counter("decode.device.chunks") > 0);
        DEFAULT_CONTEXT.set("GPU_DECODE", "AUTO").unwrap();
        cuda::driver_output("cuCtxCreate_v2", &[0, 0]);
        let buffer = Buffer::device(SIZE);
        GpuFiller::new().during(|| assert_eq!(work.file.read(buffer, 0), Ok(SIZE)));
        assert_same(&buffer.bytes(), &work.bytes);
    });
}
