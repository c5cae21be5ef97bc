//! Graphs that the library captures.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::modules::PTX;
use crate::support::compute::*;
use crate::support::kernel::*;
use crate::support::*;

#[test]
fn a_graph_repeats_transfers_copies_fills_and_callbacks() {
    any_driver().run(|| unsafe {
        let (stream, calls) = (Stream::non_blocking(), Arc::new(AtomicUsize::new(0)));
        let [loaded, result] = [DEVICE, PINNED].map(|kind| alloc(kind, MIB, &blocking()).unwrap());
        let (file, counted) = (open("data", "w+"), calls.clone());
        checked(kvikio_stream_begin_capture(stream.raw())).unwrap();
        file.start(Read, loaded, 0, &on_stream(stream.0)).unwrap().detach();
        let scratch = alloc(DEVICE, MIB, &stream.memory_options()).unwrap();
        copy(scratch, loaded, &stream.memory_options()).unwrap();
        fill(scratch.part(0, 80), b"eight by", &stream.memory_options()).unwrap();
        copy(result, scratch, &stream.memory_options()).unwrap();
        free(scratch, &stream.memory_options()).unwrap();
        stream.notify(move || _ = counted.fetch_add(1, SeqCst));
        let graph = on_another_thread(|| stream.end_capture().unwrap());

        let executable =
            out_value(null_mut(), |out| kvikio_graph_instantiate(graph.0 as _, out)).unwrap();
        assert_ne!(
            Ok(executable),
            out_value(null_mut(), |out| kvikio_graph_handle(graph.0 as _, out))
        );
        for (replays, on) in (1..).zip([stream, Stream::DEFAULT, stream]) {
            let mut bytes = random_bytes(MIB, replays as u64);
            std::fs::write("data", &bytes).unwrap();
            graph.run(on);
            bytes[..80].copy_from_slice(&b"eight by".repeat(10));
            assert_same(std::slice::from_raw_parts(result.address as _, MIB), &bytes);
            let actual = [calls.load(SeqCst), DEFAULT_CONTEXT.counter("launch.graphs")];
            assert_eq!(actual, [replays; 2]);
        }
        graph.launch(stream).unwrap();
        graph.free();
        stream.synchronize().unwrap();
        assert_eq!(calls.load(SeqCst), 4);
    });
}

#[test]
fn a_call_that_cannot_be_captured_is_refused_and_the_capture_goes_on() {
    any_driver().run(|| unsafe {
        let stream = Stream::non_blocking();
        let outcome = checked(kvikio_stream_begin_capture(null_mut()));
        fails(outcome, INVALID, &["legacy default stream"]);
        fails(stream.end_capture(), INVALID, &["not being captured"]);
        let [device, host] = [DEVICE, PAGEABLE].map(|kind| alloc(kind, 8, &blocking()).unwrap());
        let (pinned_pool, earlier) = (Pool::new(PINNED, CURRENT).unwrap(), stream.capture(|| ()));
        let function = Module::load(PTX).unwrap().function("nothing").unwrap();
        let graph = stream.capture(|| {
            let refused = |result: Result<()>| drop(fails(result, INVALID, &["being captured"]));
            refused(checked(kvikio_stream_begin_capture(stream.raw())));
            refused(stream.synchronize());
            refused(checked(stream.query()));
            refused(earlier.launch(stream));
            refused(fill(host, &[1], &stream.memory_options()));
            refused(free(device, &stream.memory_options()));
            refused(alloc(PINNED, 1, &pinned_pool.with(stream.memory_options())).map(drop));
            fails(function.launch(geometry(1, 2000), &[], stream), INVALID, &["block[0]"]);
            // Calls without a stream are not captured, and run at once.
            free(alloc(DEVICE, 1, &blocking()).unwrap(), &blocking()).unwrap();
            fill(device, &[2], &blocking()).unwrap();
            fill(device.part(0, 4), &[3], &stream.memory_options()).unwrap();
            copy(host, device, &stream.memory_options()).unwrap();
        });
        graph.run(stream);
        assert_eq!(host.bytes(), [3, 3, 3, 3, 2, 2, 2, 2]);
    });
}

#[test]
fn an_invalidated_capture_ends_with_the_likely_cause() {
    any_driver().run(|| {
        let stream = Stream::non_blocking();
        checked(unsafe { kvikio_stream_begin_capture(stream.raw()) }).unwrap();
        assert!(checked(kvikio_device_synchronize(CURRENT)).is_err());
        fails(stream.end_capture(), KVIKIO_ERROR_CUDA, &["waited for the device"]);
        stream.capture(|| ()).run(stream);
    });
}

#[test]
fn a_graph_outlives_the_module_of_its_kernel() {
    any_driver().with("KVIKIO_CUDA_DEBUG", "1").run(|| {
        let (stream, module) = (Stream::non_blocking(), Module::load(PTX).unwrap());
        let function = module.function("nothing").unwrap();
        let graph = stream.capture(|| function.launch(geometry(1, 1), &[], stream).unwrap());
        function.free();
        module.free();
        graph.run(stream);
        assert_eq!(fault::calls("cuModuleUnload"), 0);
    });
}
