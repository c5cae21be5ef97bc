//! What happens around the decoding kernels: a GPU that is full, failures, and cancellation.
//! tests/python and tests/kernels check what the kernels decode.

use std::ptr::null;

use crate::support::*;

const SHAPE: [u64; 2] = [96, 2048];
const SIZE: usize = 96 * 2048;

/// Returns a gzip array in twelve chunks of short rows, and its bytes.
fn small_array() -> (Array, Vec<u8>) {
    let bytes = Vec::from_iter(random_bytes(SIZE, 1).iter().map(|byte| byte % 4));
    let spec = kvikio_array_spec {
        compression: KVIKIO_COMPRESSION_GZIP,
        ..spec(KVIKIO_TYPE_UINT8, &SHAPE, &[32, 512])
    };
    (Array::with_bytes("a", "", &spec, &bytes), bytes)
}

fn chunks(place: &str) -> usize {
    DEFAULT_CONTEXT.counter(&format!("decode.{place}.chunks"))
}

/// A workspace can be freed only once its kernels have run.
fn wait_for_cancelled_kernels() {
    eventually(|| {
        DEFAULT_CONTEXT.trim();
        DEFAULT_CONTEXT.counter("decode.memory.bytes") == 0
    });
}

#[test]
fn the_host_takes_over_when_the_gpu_starts_no_kernel_and_the_late_ones_write_nothing() {
    double().run(|| {
        let shape = [32, MIB as u64];
        let bytes = Vec::from_iter((0..32).flat_map(|row| vec![row; MIB]));
        let spec = kvikio_array_spec {
            compression: KVIKIO_COMPRESSION_ZSTD,
            ..spec(KVIKIO_TYPE_UINT8, &shape, &[2, MIB as u64 / 8])
        };
        let (array, buffer) = (Array::with_bytes("b", "", &spec, &bytes), Buffer::device(32 * MIB));
        // This loads the kernels.
        DEFAULT_CONTEXT.set("GPU_DECODE", "ON").unwrap();
        small_array().0.read(buffer.part(0, SIZE), null()).unwrap();
        DEFAULT_CONTEXT.set("GPU_DECODE", "AUTO").unwrap();
        let full = fault::hold("running kernel", 0);
        // The first reads may be over before the GPU has a workspace.
        eventually(|| array.read(buffer, null()).map(|()| chunks("late") > 0).unwrap());
        assert_same(&buffer.bytes(), &bytes);
        assert_eq!(chunks("device"), 12);

        buffer.fill(&vec![99; 32 * MIB]);
        drop(full);
        wait_for_cancelled_kernels();
        assert_same(&buffer.bytes(), &vec![99; 32 * MIB]);
    });
}

#[test]
fn the_copy_engine_takes_over_from_a_placing_kernel_that_does_not_start() {
    double().with("KVIKIO_GPU_DECODE", "OFF").run(|| {
        let ((array, bytes), buffer) = (small_array(), Buffer::device(4 * SIZE));
        let full = fault::hold("running kernel", 0);
        array.read(buffer.part(0, SIZE), null()).unwrap();
        assert_same(&buffer.bytes()[..SIZE], &bytes);
        let other = Vec::from_iter(bytes.iter().map(|byte| byte + 1));
        buffer.part(0, SIZE).fill(&other);
        array.write(buffer.part(0, SIZE), null()).unwrap();
        array.read(buffer, &as_type(KVIKIO_TYPE_INT32, 0)).unwrap();
        let wide = bytes_of(&Vec::from_iter(other.iter().map(|&byte| i32::from(byte))));
        assert_same(&buffer.bytes(), &wide);
        full.until_stalled(1);

        drop(full);
        let launches = fault::calls("cuLaunchKernel");
        eventually(|| {
            array.read(buffer.part(0, SIZE), null()).is_ok()
                && fault::calls("cuLaunchKernel") > launches
        });
        assert_same(&buffer.bytes(), &[&other, &wide[SIZE..]].concat());
    });
}

#[test]
fn the_host_decodes_if_the_gpu_lacks_memory_or_kernels() {
    for (call, code) in [
        ("cuMemAllocFromPoolAsync", fault::OUT_OF_MEMORY),
        ("cuMemPoolCreate", fault::NOT_SUPPORTED),
        ("cuModuleLoadData", fault::OUT_OF_MEMORY),
    ] {
        double().with("KVIKIO_GPU_DECODE", "ON").run(|| {
            let ((array, bytes), buffer) = (small_array(), Buffer::device(SIZE));
            fault::always(call, code);
            array.read(buffer, null()).unwrap();
            assert_same(&buffer.bytes(), &bytes);
            assert_eq!([chunks("device"), chunks("host")], [0, 12]);
            fault::clear(call);
            eventually(|| array.read(buffer, null()).map(|()| chunks("device") == 12).unwrap());
        });
    }
}

#[test]
fn after_any_failed_driver_call_a_read_is_right_or_says_that_it_failed() {
    double().with("KVIKIO_GPU_DECODE", "ON").with("KVIKIO_GPU_DECODE_BUDGET", "1MiB").run(|| {
        let ((array, bytes), buffer) = (small_array(), Buffer::device(SIZE));
        let mut outcomes = std::collections::BTreeSet::new();
        for call in [
            "cuGraphAddKernelNode_v2",
            "cuGraphLaunch",
            "cuMemcpyHtoDAsync_v2",
            "cuStreamQuery",
            "pread",
        ] {
            for after_calls in 0..7 {
                buffer.fill(&vec![9; SIZE]);
                fault::once(
                    call,
                    after_calls,
                    if call == "pread" { libc::EIO } else { fault::ILLEGAL_ADDRESS },
                );
                let is_ok = array.read(buffer, null()).is_ok();
                fault::clear(call);
                assert!(!is_ok || buffer.bytes() == bytes, "{call} after {after_calls}");
                outcomes.insert(is_ok);
            }
        }
        assert_eq!(outcomes.len(), 2);
        assert!(chunks("device") > 0 && chunks("host") > 0);
    });
}

#[test]
fn a_cancelled_read_leaves_its_buffer_alone_although_kernels_are_queued() {
    let machine = double().with("KVIKIO_GPU_DECODE", "ON").with("KVIKIO_NTHREADS", "1");
    machine.with("KVIKIO_GPU_DECODE_BUDGET", "64KiB").run(|| {
        let bytes = vec![1; 4 * MIB];
        let spec = kvikio_array_spec {
            compression: KVIKIO_COMPRESSION_GZIP,
            ..spec(KVIKIO_TYPE_UINT8, &[4 * MIB as u64], &[4096])
        };
        let (array, buffer) = (Array::with_bytes("a", "", &spec, &bytes), Buffer::device(4 * MIB));
        buffer.fill(&vec![9; 4 * MIB]);
        let full = fault::hold("decoding kernel", 0);
        let future = array.start(Read, buffer, null(), &io_options()).unwrap();
        full.until_stalled(2);
        future.cancel();
        fails(future.wait(), KVIKIO_ERROR_CANCELLED, &["cancelled"]);
        drop(full);
        wait_for_cancelled_kernels();
        assert_same(&buffer.bytes(), &vec![9; 4 * MIB]);
    });
}

#[test]
fn requests_that_share_a_small_budget_are_all_right() {
    any_driver().with("KVIKIO_GPU_DECODE", "ON").with("KVIKIO_GPU_DECODE_BUDGET", "400KiB").run(
        || {
            let (array, bytes) = small_array();
            let buffers = [(); 6].map(|()| Buffer::device(SIZE));
            let futures =
                buffers.map(|buffer| array.start(Read, buffer, null(), &io_options()).unwrap());
            assert_eq!(futures.map(|future| future.wait().unwrap()), [SIZE; 6]);
            buffers.iter().for_each(|buffer| assert_same(&buffer.bytes(), &bytes));
            assert!(chunks("device") > 0 && chunks("device") + chunks("host") == 72);
            assert!(DEFAULT_CONTEXT.counter("decode.memory.peak") <= 400 << 10);
        },
    );
}

#[test]
fn the_doctor_says_where_chunks_are_decoded() {
    for (machine, words) in [
        (double(), "decoded on the GPU in large reads"),
        (double().with("KVIKIO_GPU_DECODE", "no"), "on the host, because KVIKIO_GPU_DECODE is OFF"),
        (double().with("KVIKIO_GPU_DECODE_BUDGET", "64GiB"), "over a quarter of the free memory"),
        (no_driver(), "on the host, because there is no GPU"),
    ] {
        assert_prints(machine.kvikio(&["doctor"]), 0, &[words]);
    }
}
