//! Recognising the kind of a buffer, and finding its CUDA context.

use crate::support::cuda::{current_context, driver, driver_output, use_device};
use crate::support::*;

#[test]
fn each_kind_is_recognised_from_any_pointer_into_it() {
    any_driver().run(|| {
        let kinds = [
            KVIKIO_MEMORY_PAGEABLE,
            KVIKIO_MEMORY_PINNED,
            KVIKIO_MEMORY_DEVICE,
            KVIKIO_MEMORY_MANAGED,
            KVIKIO_MEMORY_DEVICE,
        ];
        for (memory, kind) in Memory::ALL.into_iter().zip(kinds) {
            assert_eq!(compute::kind_of(Buffer::new(memory, MIB).part(999, 1)), kind);
        }
    });
}

#[test]
fn a_thread_with_no_context_can_move_any_memory_and_still_has_none() {
    any_driver().run(|| {
        let bytes = random_file("data", MIB);
        use_device(0);
        for memory in Memory::ALL {
            let buffer = Buffer::new(memory, MIB);
            let read = move || (open("data", "r").read(buffer, 0), current_context());
            assert_eq!(std::thread::spawn(read).join().unwrap(), (Ok(MIB), 0));
            assert_same(&buffer.bytes(), &bytes);
        }
    });
}

#[test]
fn memory_of_every_device_and_context_works_while_another_is_current() {
    any_driver().run(|| {
        let (bytes, primary) = (random_file("data", 3 * MIB), use_device(0));
        let mut contexts: Vec<_> =
            (0..driver_output("cuDeviceGetCount", &[])).map(use_device).collect();
        contexts.push(driver_output("cuCtxCreate_v2", &[0, 0]));
        for (context, memory) in
            contexts.into_iter().flat_map(|c| [(c, Memory::Device), (c, Memory::Pool)])
        {
            driver("cuCtxPushCurrent_v2", &[context]);
            let buffer = Buffer::new(memory, 3 * MIB);
            driver("cuStreamSynchronize", &[cuda::DEFAULT_STREAM]);
            driver("cuCtxPushCurrent_v2", &[primary]);
            assert_eq!(open("data", "r").read(buffer, 0), Ok(3 * MIB));
            assert_eq!(open("copy", "w").pwrite(buffer, 0).finish(), Ok(3 * MIB));
            assert_eq!(driver_output("cuCtxPopCurrent_v2", &[]), primary);
            assert_eq!(driver_output("cuCtxPopCurrent_v2", &[]), context);
            assert_file("copy", &bytes);
        }
    });
}

#[test]
fn transfers_work_and_are_pinned_again_after_a_device_reset() {
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let bytes = random_file("data", 8 * MIB);
        for _ in 0..3 {
            use_device(0);
            let buffer = Buffer::device(8 * MIB);
            assert_eq!(open("data", "r").read(buffer, 0), Ok(8 * MIB));
            assert_same(&buffer.bytes(), &bytes);
            assert!(DEFAULT_CONTEXT.counter("pinned.bytes") > 0);
            driver("cuDevicePrimaryCtxReset_v2", &[0]);
        }
        DEFAULT_CONTEXT.trim();
        assert_eq!(
            DEFAULT_CONTEXT.counter("pinned.bytes") + DEFAULT_CONTEXT.counter("pinned.failures"),
            0
        );
    });
}

/// PyTorch's expandable segments are like this: one address range, and several allocations.
#[test]
#[ignore = "needs a GPU"]
fn a_transfer_may_span_mapped_allocations() {
    use cudarc::driver::sys::{CUmemAccessDesc, CUmemAllocationProp};
    real_driver().run(|| {
        const CHUNK: usize = 2 * MIB;
        use_device(0);
        // Pinned memory on device 0, and read-write access from it.
        let mut properties = [0_u32; size_of::<CUmemAllocationProp>() / 4];
        (properties[0], properties[2]) = (1, 1);
        let access: [u32; size_of::<CUmemAccessDesc>() / 4] = [1, 0, 3];
        let address = driver_output("cuMemAddressReserve", &[4 * CHUNK, 0, 0, 0]);
        for at in [0, CHUNK, 2 * CHUNK] {
            let handle = driver_output("cuMemCreate", &[CHUNK, properties.as_ptr() as usize, 0]);
            driver("cuMemMap", &[address + at, CHUNK, 0, handle, 0]);
            driver("cuMemSetAccess", &[address + at, CHUNK, access.as_ptr() as usize, 1]);
        }
        let bytes = random_file("data", 5 * MIB);
        let buffer = Buffer { address: address + 77, size: 5 * MIB, memory: Memory::Device };
        assert_eq!(open("data", "r").read(buffer, 0), Ok(5 * MIB));
        assert_same(&buffer.bytes(), &bytes);
        // The last quarter of the reservation is not mapped.
        let (file, beyond) = (open("data", "r+"), Buffer { address: address + MIB + 1, ..buffer });
        for options in [io_options(), on_stream(cuda::new_stream(false))] {
            for direction in [Read, Write] {
                let result = file.start(direction, beyond, 0, &options);
                fails(result, INVALID, &["ends 5242879 bytes after"]);
            }
        }
        let result = batch(Read, &[(file, buffer.part(0, 9), 0), (file, beyond, 0)]);
        fails(result, INVALID, &["item 1"]);
    });
}
