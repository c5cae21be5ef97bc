//! Transfers that are captured in CUDA graphs and replayed.

use std::ptr::null;

use crate::support::cuda::{capture, driver, replay, synchronize};
use crate::support::*;

#[test]
fn each_replay_reads_and_writes_the_files_again() {
    any_driver().run(|| {
        const SIZE: usize = 3 * MIB;
        cuda::use_device(0);
        let (stream, default_open) = (cuda::new_stream(false), null());
        let [loaded, copied] = [(); 2].map(|()| Buffer::device(SIZE));
        let (source, target) = (open("data", "w+"), open("copy", "w"));
        let (graph, futures) = capture(stream, || {
            let options = on_stream(stream);
            let read = source.start(Read, loaded, 0, &options).unwrap();
            copied.copy_on(stream, loaded);
            let halves =
                [(target, copied.part(0, MIB), 0), (target, copied.part(MIB, 2 * MIB), MIB)];
            let written = batch_with(Write, &halves, &options).unwrap();
            let reversed =
                source.strided(Read, loaded.part(0, 1), 99, &[(100, 1, -1)], &options).unwrap();
            [
                read,
                written,
                reversed,
                path_batch_with(
                    "w",
                    &[("reversed", loaded.part(0, 100), 0)],
                    default_open,
                    &options,
                )
                .unwrap(),
            ]
        });
        fails(futures[0].wait(), INVALID, &["no replay"]);
        assert_eq!(fault::calls("pread"), 0);
        for seed in 1..4 {
            let bytes = random_bytes(SIZE, seed);
            std::fs::write("data", &bytes).unwrap();
            replay(graph, stream, seed as usize);
            assert_eq!(futures.map(|future| future.wait_for(0).unwrap()), [SIZE, SIZE, 100, 100]);
            assert_eq!(futures[1].item(1), Ok(2 * MIB));
            assert_file("copy", &bytes);
            assert_file("reversed", &Vec::from_iter(bytes[..100].iter().rev().copied()));
        }
    });
}

#[test]
fn a_failed_replay_is_reported_even_after_a_good_one() {
    any_driver().run(|| {
        let (stream, bytes) = (prepared_stream(), random_file("data", 1000));
        let (file, buffer) = (open("data", "r"), Buffer::device(1000));
        let (graph, future) =
            capture(stream, || batch_with(Read, &[(file, buffer, 0)], &on_stream(stream)).unwrap());
        fault::once("pread", 1, libc::EIO);
        replay(graph, stream, 4);
        let stall = fault::hold("pread", 0);
        driver("cuGraphLaunch", &[graph, stream]);
        stall.until_stalled(1);
        assert!(future.is_pending());
        drop(stall);
        fails(future.wait(), KVIKIO_ERROR_IO, &["data"]);
        fails(future.item(0), KVIKIO_ERROR_IO, &["data"]);
        assert_eq!((future.wait(), future.item(0)), (Ok(1000), Ok(1000)));

        file.close().unwrap();
        assert_eq!(descriptors_of("data"), 0);
        replay(graph, stream, 1);
        fails(future.item(0), INVALID, &["closed"]);
        fails(future.finish(), INVALID, &["replay", "closed"]);
        assert_same(&buffer.bytes(), &bytes);
    });
}

#[test]
fn a_graph_keeps_its_freed_context_alive_until_it_is_destroyed() {
    any_driver().run(|| {
        let (stream, bytes, context) =
            (prepared_stream(), random_file("data", MIB), Context::create().unwrap());
        let (buffer, open_options) = (Buffer::device(MIB), context.file_options());
        let (graph, future) = capture(stream, || {
            path_batch_with("r", &[("data", buffer, 0)], &open_options, &on_stream(stream))
        });
        future.unwrap().free();
        context.trim();
        context.free();
        replay(graph, stream, 2);
        assert_same(&buffer.bytes(), &bytes);
        driver("cuGraphExecDestroy", &[graph]);
        eventually(|| {
            // The real driver frees a graph's objects only when it is next called.
            synchronize(stream);
            worker_threads().len() <= PERMANENT_THREADS
        });
    });
}

#[test]
fn a_refusal_leaves_the_capture_valid() {
    any_driver().run(|| {
        let (stream, file, buffer) = (prepared_stream(), open("data", "w+"), Buffer::device(100));
        let (graph, ()) = capture(stream, || {
            let unknown = Buffer { address: 4096, ..buffer };
            let result = file.start(Read, unknown, 0, &on_stream(stream));
            fails(result, INVALID, &["outside the capture"]);
            let draft = File::open_with("draft", "w", &atomic_options()).unwrap();
            fails(draft.start(Write, buffer, 0, &on_stream(stream)), INVALID, &["atomic"]);
            buffer.set_on(stream, 3);
        });
        replay(graph, stream, 1);
        assert_same(&buffer.bytes(), &[3; 100]);
    });
}

#[test]
fn a_capture_that_fails_halfway_starts_no_request() {
    double().run(|| {
        let (stream, file, buffer) = (prepared_stream(), open("data", "w"), Buffer::device(100));
        fault::once("cuLaunchKernel", 0, fault::OUT_OF_MEMORY);
        let (graph, started) = capture(stream, || file.start(Write, buffer, 0, &on_stream(stream)));
        fails(started, KVIKIO_ERROR_OUT_OF_MEMORY, &["cuLaunchKernel"]);
        replay(graph, stream, 1);
        assert_eq!((DEFAULT_CONTEXT.counter("queue.peak"), file.close()), (0, Ok(())));
    });
}

#[test]
fn closing_a_file_during_a_replay_waits_for_the_replay_or_fails_it() {
    any_driver().run(|| {
        const ITEMS: usize = 50_000;
        let (stream, buffer) = (prepared_stream(), Buffer::pageable(1));
        for delay in [0, 100, 200, 400, 800] {
            let file = open("data", "w");
            let items = Vec::from_iter((0..ITEMS).map(|offset| (file, buffer, offset)));
            let (graph, future) =
                capture(stream, || batch_with(Write, &items, &on_stream(stream)).unwrap());
            driver("cuGraphLaunch", &[graph, stream]);
            std::thread::sleep(std::time::Duration::from_micros(delay));
            file.close().unwrap();
            let size = std::fs::read("data").unwrap().len();
            synchronize(stream);
            assert_eq!(future.finish().unwrap_or(0), size);
        }
    });
}

#[test]
fn closing_an_array_during_a_replay_waits_for_the_replay_or_fails_it() {
    any_driver().run(|| {
        let (stream, buffer) = (prepared_stream(), Buffer::with_bytes(Memory::Pageable, &[1; 40]));
        for round in 0..300 {
            let name = round.to_string();
            let array =
                Array::create("a.zarr", &name, &spec(KVIKIO_TYPE_UINT8, &[40], &[])).unwrap();
            let (graph, future) =
                capture(stream, || array.start(Write, buffer, null(), &on_stream(stream)).unwrap());
            driver("cuGraphLaunch", &[graph, stream]);
            let start = std::time::Instant::now();
            while start.elapsed().as_micros() < round {}
            array.close().unwrap();
            let size = std::fs::read(format!("a.zarr/{name}/c/0")).map_or(0, |chunk| chunk.len());
            synchronize(stream);
            assert_eq!(future.finish().unwrap_or(0), size);
        }
    });
}
