//! Every kind of remote read, from a server that answers correctly.

use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::*;

#[test]
fn any_range_reaches_any_memory_and_stops_at_the_end() {
    any_driver().run(|| {
        let bytes = random_bytes(9 * MIB + 5, 1);
        let file = open(&Server::serving(&bytes).url("/a"), "r");
        let mut random = fastrand::Rng::with_seed(1);
        let actual = (file.size(), file.endpoint(), file.route().0);
        assert_eq!(actual, (bytes.len(), KVIKIO_ENDPOINT_HTTP, KVIKIO_ROUTE_BOUNCE));
        for memory in Memory::ALL {
            let buffer = Buffer::new(memory, 10 * MIB);
            for size in [0, 1, 20 * KIB, 300 * KIB, 3 * MIB + 1, 10 * MIB] {
                let (into, offset) = (buffer.part(0, size), random.usize(..bytes.len() + MIB));
                let wanted =
                    bytes.get(offset..).map_or(&[][..], |rest| &rest[..size.min(rest.len())]);
                into.fill(&vec![7; size]);
                let done = if random.bool() {
                    file.read(into, offset)
                } else {
                    file.pread(into, offset).finish()
                };
                assert_eq!(done, Ok(wanted.len()));
                assert_same(&into.bytes(), &[wanted, &vec![7; size - wanted.len()]].concat());
            }
        }
        assert_eq!(open(&Server::serving(&[]).url("/"), "r").read_and_close(), Ok(vec![]));
    });
}

#[test]
fn a_batch_merges_near_ranges_and_may_mix_in_local_files() {
    any_driver().run(|| {
        let (bytes, local) = (random_bytes(64 * MIB, 2), random_file("local", MIB));
        let server = Server::serving(&bytes);
        let file = open(&server.url("/a"), "r");
        for memory in Memory::HOST_AND_DEVICE {
            let (buffer, before) = (Buffer::new(memory, 201 * 4000), server.requests().len());
            // 20 far groups of 10 near ranges.
            let offset = |index: usize| index / 10 * 3 * MIB + index % 10 * 9000;
            let mut items = vec![(open("local", "r"), buffer.part(200 * 4000, 4000), 5)];
            items.extend(
                (0..200).map(|index| (file, buffer.part(index * 4000, 4000), offset(index))),
            );
            assert_eq!(batch(Read, &items).unwrap().finish(), Ok(buffer.size));
            let wanted =
                (0..200).map(|index| &bytes[offset(index)..][..4000]).chain([&local[5..4005]]);
            assert_same(&buffer.bytes(), &wanted.collect::<Vec<_>>().concat());
            let is_single = |request: &&Request| request.ranges().len() == 1;
            assert!(
                (20..=24).contains(&server.requests()[before..].iter().filter(is_single).count())
            );
        }
    });
}

#[test]
fn strided_and_stream_ordered_reads_work() {
    any_driver().run(|| {
        cuda::use_device(0);
        let bytes = random_bytes(8 * MIB, 3);
        let file = open(&Server::serving(&bytes).url("/a"), "r");
        let stream = cuda::new_stream(false);
        for (memory, options) in [
            (Memory::Pageable, io_options()),
            (Memory::Device, io_options()),
            (Memory::Device, on_stream(stream)),
        ] {
            for pitch in [1100, 40 * KIB] {
                let buffer = Buffer::new(memory, 200 * 1000);
                let future = file.strided(
                    Read,
                    buffer.part(0, 1000),
                    3,
                    &[(200, 1000, pitch as isize)],
                    &options,
                );
                assert_eq!(future.unwrap().finish(), Ok(buffer.size));
                let rows: Vec<_> = (0..200).map(|row| &bytes[3 + row * pitch..][..1000]).collect();
                assert_same(&buffer.bytes(), &rows.concat());
            }
        }
        let (device, copy) = (Buffer::device(bytes.len()), Buffer::device(bytes.len()));
        device.set_on(stream, 1);
        let future = file.pread_with(device, 0, &on_stream(stream)).unwrap();
        copy.copy_on(stream, device);
        cuda::synchronize(stream);
        assert_eq!(future.finish(), Ok(bytes.len()));
        assert_same(&copy.bytes(), &bytes);
    });
}

#[test]
fn a_batch_of_urls_takes_one_request_for_each_and_fails_only_the_missing() {
    no_driver().run(|| {
        let store = FakeStore::new();
        let server = Server::start(|request| store.answer(request));
        (0..50).for_each(|index| store.put(&format!("/{index}"), &[index; 10]));
        let buffer = Buffer::pageable(52 * 20);
        let mut items: Vec<_> = (0..52)
            .map(|at| (server.url(&format!("/{at}?key=SECRET")), buffer.part(at * 20, 20), 2))
            .collect();
        (items[51].0, items[51].2) = (server.url("/0"), 10);
        let future = path_batch("r", &items).unwrap();
        assert!(
            !fails(future.wait(), KVIKIO_ERROR_NOT_FOUND, &["item 50", "/50", "404"])
                .message
                .contains("SECRET")
        );
        assert!(
            (0..50)
                .all(|at| future.item(at) == Ok(8)
                    && buffer.part(at * 20, 8).bytes() == [at as u8; 8])
        );
        // The read past the end also asks for the size.
        assert_eq!((future.item(51), server.requests().len()), (Ok(0), 53));
    });
}

#[test]
fn a_given_size_saves_the_first_request_and_must_be_right() {
    no_driver().run(|| {
        let server = Server::serving(&[1; 100]);
        let with_size = |size| {
            open_remote(&server.url("/a"), "r", &kvikio_remote_options { size, ..sized() }).unwrap()
        };
        let actual = (with_size(100).read_and_close(), server.requests().len());
        assert_eq!(actual, (Ok(vec![1; 100]), 1));
        for size in [99, 101] {
            fails(with_size(size).read_and_close(), INVALID, &["it has 100 bytes"]);
        }
        fails(with_size(500).read(Buffer::pageable(1), 200), KVIKIO_ERROR_IO, &["fewer bytes"]);
    });
}

#[test]
fn a_stalled_server_holds_up_no_local_read() {
    any_driver().with("KVIKIO_PINNED_BUDGET", "8M").with("KVIKIO_NTHREADS", "1").run(|| {
        let (gate, bytes) = (Gate::new(), random_file("local", 32 * MIB));
        let object = bytes.clone();
        let server = Server::start(move |request| {
            // A slow first reply makes the library open the most connections.
            if request.is_probe() {
                pause()
            } else {
                gate.wait()
            }
            Reply::ranged(request, &object)
        });
        let (remote, local) = (open(&server.url("/a"), "r"), open("local", "r"));
        let [far, near] = [(); 2].map(|()| Buffer::device(bytes.len()));
        let (stalled, small) = (remote.pread(far, 0), remote.pread(Buffer::pageable(10), 0));
        eventually(|| server.requests().len() > 30);
        assert_eq!(local.pread(near, 0).wait_passively(), Ok(bytes.len()));
        assert_eq!(
            local
                .pread_with(near, 0, &on_stream(cuda::new_stream(false)))
                .unwrap()
                .wait_passively(),
            Ok(bytes.len())
        );
        assert!(stalled.is_pending() && small.is_pending());
        gate.open();
        assert_eq!(stalled.finish(), Ok(bytes.len()));
        assert_same(&far.bytes(), &bytes);
    });
}

#[test]
fn the_requests_in_flight_reach_their_limit_and_keep_to_it() {
    static NOW: AtomicUsize = AtomicUsize::new(0);
    for limit in [1, 256] {
        no_driver().with("KVIKIO_REMOTE_IO_MAX_CONCURRENT_REQUESTS", &limit.to_string()).run(
            || {
                let (gate, object) = (Gate::new(), vec![0; 60 * MIB]);
                let server = Server::start(move |request| {
                    if !request.is_probe() && request.ranges().len() == 1 {
                        NOW.fetch_add(1, SeqCst);
                        gate.wait();
                    }
                    Reply::ranged(request, &object)
                });
                let file = open(&server.url("/a"), "r");
                let buffer = Buffer::pageable(400 * 16 * KIB);
                let items: Vec<_> = (0..400)
                    .map(|at| (file, buffer.part(at * 16 * KIB, 16 * KIB), at * 150 * KIB))
                    .collect();
                let future = batch(Read, &items).unwrap();
                eventually(|| NOW.load(SeqCst) >= limit);
                pause();
                assert_eq!(NOW.load(SeqCst), limit);
                gate.open();
                assert_eq!(future.finish(), Ok(buffer.size));
            },
        );
    }
}

#[test]
fn a_forked_child_reads_on_its_own_connections() {
    no_driver().run(|| {
        let bytes = random_bytes(5 * MIB, 4);
        let server = Server::serving(&bytes).mock_cloud();
        let open =
            || open_remote("s3://bucket/key", "r", &with_credentials("id", "secret", "")).unwrap();
        let (file, buffer) = (open(), Buffer::pageable(bytes.len()));
        let in_flight = file.pread(buffer, 0);
        in_forked_child(|| {
            [file, open()]
                .into_iter()
                .for_each(|file| assert_same(&file.read_and_close().unwrap(), &bytes))
        });
        assert_eq!(in_flight.finish(), Ok(bytes.len()));
        assert_same(&file.read_and_close().unwrap(), &bytes);
        assert!(
            server
                .requests()
                .iter()
                .all(|request| request.header("authorization").starts_with("AWS4"))
        );
    });
}

#[test]
fn calls_that_need_a_local_file_or_writable_memory_are_refused() {
    no_driver().run(|| {
        let file = open(&Server::serving(&[1; 9000]).url("/a"), "r");
        let result = out_value(0, |out| unsafe { kvikio_file_fd(file.0, out) });
        fails(result, UNAVAILABLE, &["local file"]);
        let result = checked(unsafe { kvikio_file_map(file.0, 0, 0, null(), null_mut()) });
        fails(result, UNAVAILABLE, &["local"]);
        fails(file.write(Buffer::pageable(1), 0), INVALID, &["reading only"]);
        let read_only = unsafe {
            libc::mmap(
                null_mut(),
                9000,
                libc::PROT_READ,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            )
        };
        let result =
            out_count(|done| unsafe { kvikio_file_read(file.0, read_only, 9000, 0, done) });
        fails(result, INVALID, &["Bad address"]);
    });
}

#[test]
fn monitors_and_counters_see_requests_retries_and_connections() {
    no_driver().run(|| {
        let monitor =
            out_value(null_mut(), |out| unsafe { kvikio_monitor_create(null(), out) }).unwrap();
        let server = Server::start(|request| match request.number {
            1 => Reply::new(503, ""),
            _ => Reply::ranged(request, b"abc"),
        });
        open(&server.url("/a").replace("127.0.0.1", "localhost"), "r").read_and_close().unwrap();
        let summary: kvikio_summary =
            out_value(sized(), |out| unsafe { kvikio_monitor_get_summary(monitor, out) }).unwrap();
        let (http, remote) = (&summary.backends[KVIKIO_BACKEND_HTTP as usize], &summary.remote);
        let actual = [http.requests, http.bytes, remote.size_probes, remote.retries, remote.tls_ns];
        assert_eq!(actual, [1, 3, 1, 1, 0]);
        assert!(
            remote.connections > 0
                && remote.dns_ns > 0
                && remote.tcp_ns > 0
                && remote.backoff_ns >= 250_000_000
        );
        assert_eq!(
            ["remote.requests", "remote.retries", "remote.bytes"]
                .map(|name| DEFAULT_CONTEXT.counter(name)),
            [3, 1, 3]
        );
    });
}

#[test]
fn cat_prints_a_remote_file() {
    let bytes = random_bytes(20 * MIB, 5);
    let (machine, url) = (no_driver(), Server::serving(&bytes).url("/a"));
    assert_same(&output_of(machine.kvikio(&["cat", &url, "--offset", "7"]), 0).0, &bytes[7..]);
}

#[test]
fn a_stalled_server_changes_no_local_route_and_holds_up_no_local_array() {
    double().run(|| {
        let (local, buffer, bytes) = crate::shared_buffers::warmed_up();
        let stored = spec(KVIKIO_TYPE_UINT8, &[MIB as u64], &[9999]);
        store_array("local.h5", "a", &stored, &bytes[..MIB]);
        let (gate, image) = (Gate::new(), std::fs::read("local.h5").unwrap());
        let server = Server::start(move |request| {
            if request.range().len() > 100 {
                gate.wait()
            }
            Reply::ranged(request, &image)
        });
        let url = server.url("/a.h5");
        let stalled = open(&url, "r").pread(Buffer::pageable(500), 0);
        let remote_array = std::thread::spawn(move || Array::open(&url, "a", "r")?.contents());
        eventually(|| server.requests().iter().filter(|it| it.range().len() > 100).count() >= 2);

        let before = fault::calls("pread");
        assert_eq!(local.read(buffer.part(0, MIB), 0), Ok(MIB));
        assert!(fault::calls("pread") - before >= 32, "its threads have not shared buffers");
        let array = std::thread::spawn(|| Array::open("local.h5", "a", "r")?.contents());
        eventually_within(10, || array.is_finished(), || "the local array is held up".into());
        assert_same(&array.join().unwrap().unwrap(), &bytes[..MIB]);
        gate.open();
        assert_eq!(stalled.finish(), Ok(500));
        assert_same(&remote_array.join().unwrap().unwrap(), &bytes[..MIB]);
    });
}
