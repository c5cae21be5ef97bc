//! How transfers that have no stream are ordered with the application's own work on the GPU.

use crate::support::cuda::{DEFAULT_STREAM, driver, keep_busy, new_stream};
use crate::support::*;

/// Returns a file, a buffer and the file's bytes, after one fill and one read. The real driver may
/// stall on a first use while a stream is blocked.
fn warmed_up(memory: Memory, size: usize) -> (File, Buffer, Vec<u8>) {
    let bytes = random_file("data", size);
    let (file, buffer) = (open("data", "r+"), Buffer::new(memory, size));
    buffer.set_on(DEFAULT_STREAM, 0);
    file.read(buffer, 0).unwrap();
    (file, buffer, bytes)
}

#[test]
fn a_future_waits_for_earlier_work_without_blocking_its_caller() {
    any_driver().run(|| {
        cuda::use_device(0);
        for (stream, memory, size) in [
            (DEFAULT_STREAM, Memory::Device, 3 * MIB),
            (DEFAULT_STREAM, Memory::Device, 100),
            (DEFAULT_STREAM, Memory::Pinned, MIB),
            (DEFAULT_STREAM, Memory::Managed, MIB),
            (DEFAULT_STREAM, Memory::Pool, MIB),
            (cuda::PER_THREAD_STREAM, Memory::Device, MIB),
            (new_stream(true), Memory::Device, MIB),
        ] {
            let (file, buffer, bytes) = warmed_up(memory, size);
            let kernel = keep_busy(stream);
            buffer.set_on(stream, 1);
            let read = file.pread(buffer, 0);
            pause();
            assert!(read.is_pending(), "{memory:?}");
            drop(kernel);
            assert_eq!(read.finish(), Ok(size));
            assert_same(&buffer.bytes(), &bytes);
        }
    });
}

#[test]
fn a_blocking_call_comes_after_earlier_work() {
    any_driver().run(|| {
        cuda::use_device(0);
        let streams = [DEFAULT_STREAM, new_stream(true)];
        for (stream, size) in streams.into_iter().flat_map(|stream| [(stream, 100), (stream, MIB)])
        {
            let (file, buffer, _) = warmed_up(Memory::Device, size);
            let set_slowly = |value| {
                let kernel = keep_busy(stream);
                buffer.set_on(stream, value);
                std::thread::spawn(move || {
                    pause();
                    drop(kernel);
                });
            };
            set_slowly(9);
            file.write(buffer, 0).unwrap();
            assert_file("data", &vec![9; size]);
            set_slowly(1);
            file.read(buffer, 0).unwrap();
            assert_same(&buffer.bytes(), &vec![9; size]);
        }
    });
}

#[test]
fn a_waiting_request_holds_up_no_other_and_can_be_cancelled() {
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let (file, buffer, bytes) = warmed_up(Memory::Device, MIB);
        let (other, host) = (Buffer::with_bytes(Memory::Device, &[0; MIB]), Buffer::pageable(MIB));
        let kernel = keep_busy(DEFAULT_STREAM);
        let waiting = file.pread(buffer.part(0, MIB - 1), 1);
        if !compute::reaches_pageable_memory() {
            assert_eq!(file.pread(host, 0).wait_passively(), Ok(MIB));
        }
        let unordered = kvikio_io_options { flags: KVIKIO_IO_UNORDERED, ..io_options() };
        assert_eq!(file.pread_with(other, 0, &unordered).unwrap().wait_passively(), Ok(MIB));
        waiting.cancel();
        assert_eq!(fails(waiting.finish(), KVIKIO_ERROR_CANCELLED, &[]).done, 0);
        file.close().unwrap();
        drop(kernel);
        assert_same(&other.bytes(), &bytes);
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
fn a_non_blocking_stream_is_not_waited_for() {
    any_driver().with("KVIKIO_NTHREADS", "1").run(|| {
        let (file, buffer, _) = warmed_up(Memory::Device, MIB);
        let _kernel = keep_busy(new_stream(false));
        assert_eq!(file.read(buffer, 0), Ok(MIB));
    });
}

#[test]
fn a_fault_in_earlier_gpu_work_fails_the_write_and_leaves_the_file_unchanged() {
    double().run(|| {
        let (file, buffer, bytes) = warmed_up(Memory::Pinned, MIB);
        let kernel = keep_busy(DEFAULT_STREAM);
        buffer.set_on(DEFAULT_STREAM, 1);
        fault::always("earlier work", fault::ILLEGAL_ADDRESS);
        let write = file.pwrite(buffer, 0);
        drop(kernel);
        fails(write.finish(), KVIKIO_ERROR_CUDA, &["earlier work", "ILLEGAL_ADDRESS"]);
        assert_file("data", &bytes);
    });
}

#[test]
fn a_graph_capture_survives_transfers() {
    const GLOBAL_MODE: usize = 0;
    any_driver().run(|| {
        let bytes = random_file("data", 4 * MIB);
        let (file, buffer) = (open("data", "r"), Buffer::device(4 * MIB));
        for blocking in [false, true] {
            let stream = new_stream(blocking);
            driver("cuStreamBeginCapture_v2", &[stream, GLOBAL_MODE]);
            if blocking {
                let result = file.read(buffer, 0);
                fails(result, KVIKIO_ERROR_CUDA, &["captured", "KVIKIO_IO_UNORDERED"]);
                let unordered = kvikio_io_options { flags: KVIKIO_IO_UNORDERED, ..io_options() };
                assert_eq!(file.pread_with(buffer, 0, &unordered).unwrap().finish(), Ok(4 * MIB));
            } else {
                assert_eq!(file.read(buffer, 0), Ok(4 * MIB));
            }
            let mut graph = 0_usize;
            driver("cuStreamEndCapture", &[stream, &raw mut graph as usize]);
            assert_same(&buffer.bytes(), &bytes);
        }
    });
}
