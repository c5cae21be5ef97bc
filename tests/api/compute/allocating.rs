//! Allocating and freeing each kind of memory.

use crate::support::compute::*;
use crate::support::cuda::{current_context, driver, keep_busy};
use crate::support::*;

const KINDS: [i32; 4] = [PAGEABLE, PINNED, DEVICE, MANAGED];

#[test]
fn each_kind_of_memory_holds_a_files_bytes_with_a_stream_and_without() {
    any_driver().run(|| {
        let (bytes, stream) = (random_file("data", MIB), Stream::new(CURRENT, 0));
        for (kind, options) in
            KINDS.into_iter().flat_map(|k| [(k, blocking()), (k, stream.memory_options())])
        {
            let buffer = alloc(kind, MIB, &options).unwrap();
            assert_eq!((kind_of(buffer), buffer.address % 256), (kind, 0));
            assert_eq!(DEFAULT_CONTEXT.counter("memory.bytes"), MIB);
            assert_eq!(open("data", "r").read(buffer, 0), Ok(MIB));
            let back = Buffer::pageable(MIB);
            copy(back, buffer, &options).unwrap();
            assert_same(&back.bytes(), &bytes);
            free(buffer, &options).unwrap();
            free(alloc(kind, 0, &options).unwrap(), &blocking()).unwrap();
        }
        let counters = ["memory.allocations", "memory.bytes", "memory.peak"];
        assert_eq!(counters.map(|name| DEFAULT_CONTEXT.counter(name)), [16, 0, MIB]);
        assert_eq!(current_context(), 0);
    });
}

#[test]
fn pageable_memory_needs_no_driver() {
    no_driver().run(|| {
        let buffer = alloc_on(PAGEABLE, 7, MIB, &Stream::DEFAULT.memory_options()).unwrap();
        assert_eq!(buffer.address % 4096, 0);
        fill(buffer, &[7], &blocking()).unwrap();
        assert_same(&buffer.bytes(), &vec![7; MIB]);
        free(buffer, &Stream::DEFAULT.memory_options()).unwrap();
    });
}

#[test]
fn only_a_live_allocation_of_the_library_can_be_freed() {
    any_driver().run(|| {
        for kind in KINDS {
            let buffer = alloc(kind, 1000, &blocking()).unwrap();
            fails(free(buffer.part(8, 8), &blocking()), INVALID, &["not from kvikio_memory_alloc"]);
            free(buffer, &blocking()).unwrap();
            fails(free(buffer, &blocking()), INVALID, &["has been freed"]);
        }
        let foreign = Buffer::with_bytes(Memory::Device, b"theirs");
        fails(free(foreign, &blocking()), INVALID, &["not from"]);
        assert_eq!(foreign.bytes(), b"theirs");
        free(Buffer { address: 0, ..foreign }, &blocking()).unwrap();
    });
}

#[test]
fn an_impossible_allocation_is_refused_with_the_reason() {
    any_driver().run(|| {
        for (kind, size) in
            [(DEVICE, 1 << 50), (PAGEABLE, 1 << 50), (PINNED, usize::MAX), (MANAGED, usize::MAX)]
        {
            fails(alloc(kind, size, &blocking()), KVIKIO_ERROR_OUT_OF_MEMORY, &[&size.to_string()]);
        }
        fails(alloc(0, 1, &blocking()), INVALID, &["no kind of memory"]);
        let unflagged =
            kvikio_memory_options { flags: 0, ..Stream::non_blocking().memory_options() };
        fails(alloc(DEVICE, 1, &unflagged), INVALID, &["KVIKIO_MEMORY_ON_STREAM"]);
        assert_eq!(DEFAULT_CONTEXT.counter("memory.allocations"), 0);
    });
    double().run(|| {
        let result = alloc_on(DEVICE, 0, 1, &Stream::new(1, 0).memory_options());
        fails(result, INVALID, &["of device 1, not of device 0"]);
    });
}

#[test]
fn stream_ordered_memory_is_allocated_and_freed_without_a_wait() {
    any_driver().run(|| {
        select(0);
        let (stream, result) = (Stream::non_blocking(), Buffer::new(Memory::Pinned, MIB));
        // The first fill and copy may load code, which waits.
        let work = || {
            let buffer = alloc(DEVICE, MIB, &stream.memory_options()).unwrap();
            fill(buffer, &[9], &stream.memory_options()).unwrap();
            copy(result, buffer, &stream.memory_options()).unwrap();
            free(buffer, &stream.memory_options()).unwrap();
        };
        work();
        stream.synchronize().unwrap();
        result.fill(&vec![0; MIB]);
        let busy = keep_busy(stream.0);
        work();
        assert_eq!(stream.query(), KVIKIO_NOT_READY);
        drop(busy);
        stream.synchronize().unwrap();
        assert_same(&result.bytes(), &vec![9; MIB]);
    });
}

#[test]
fn memory_stays_valid_for_the_work_that_was_queued_before_its_free() {
    any_driver().run(|| {
        select(0);
        let (bytes, stream) = (random_file("data", MIB), Stream::non_blocking());
        let pool = Pool::new(DEVICE, CURRENT).unwrap();
        let cases = KINDS.map(|kind| (kind, blocking(), stream, stream.memory_options()));
        for (kind, made, on, freed) in
            cases.into_iter().chain([(DEVICE, pool.with(blocking()), Stream::DEFAULT, blocking())])
        {
            let buffer = alloc(kind, MIB, &made).unwrap();
            buffer.fill(&bytes);
            on.delay();
            let written = open("copy", "w").start(Write, buffer, 0, &on_stream(on.0)).unwrap();
            free(buffer, &freed).unwrap();
            assert!(!written.is_pending());
            assert_file("copy", &bytes);
        }
    });
}

#[test]
fn a_failed_free_can_be_tried_again_and_a_device_without_pools_still_allocates() {
    double().run(|| {
        fault::always("cuMemAllocAsync", fault::NOT_SUPPORTED);
        let buffer = alloc(DEVICE, 10, &Stream::non_blocking().memory_options()).unwrap();
        fault::once("cuMemFree_v2", 0, 999);
        fails(free(buffer, &blocking()), KVIKIO_ERROR_CUDA, &["free 10 bytes of device memory"]);
        free(buffer, &blocking()).unwrap();
        assert_eq!(kind_of(buffer), PAGEABLE);
    });
}

#[test]
fn everything_can_be_freed_after_a_device_reset_or_a_fork() {
    any_driver().run(|| {
        let buffers = [DEVICE, PINNED].map(|kind| alloc(kind, MIB, &blocking()).unwrap());
        let (stream, pool) = (Stream::non_blocking(), Pool::new(DEVICE, 0).unwrap());
        let graph = stream.capture(|| fill(buffers[0], &[1], &stream.memory_options()).unwrap());
        let module = kernel::Module::load(super::modules::PTX).unwrap();
        let free_handles = || {
            graph.free();
            module.free();
            unsafe { kvikio_pool_free(pool.0) };
        };
        in_forked_child(|| {
            fails(alloc(DEVICE, 1, &blocking()), UNAVAILABLE, &["forked"]);
            free_handles();
        });
        driver("cuDevicePrimaryCtxReset_v2", &[0]);
        let fresh = Stream::non_blocking();
        assert!(graph.launch(fresh).is_err());
        buffers.into_iter().for_each(|buffer| free(buffer, &blocking()).unwrap());
        free_handles();
        if fresh != stream {
            stream.free().unwrap();
        }
        fresh.synchronize().unwrap();
        assert_eq!(DEFAULT_CONTEXT.counter("memory.bytes"), 0);
    });
}
