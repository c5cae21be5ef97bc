//! Uploads: an object appears whole when its file is closed, or not at all.

use crate::support::*;

const URL: &str = "s3://b/k";

/// Starts a store that has an old object at `URL`. A reply from `intercept` replaces the store's
/// own.
fn store(
    intercept: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> (&'static FakeStore, Server) {
    let store = FakeStore::new();
    store.put("/b/k", b"old");
    (
        store,
        Server::start(move |request| intercept(request).unwrap_or_else(|| store.answer(request)))
            .mock_cloud(),
    )
}

#[track_caller]
fn assert_old((store, server): &(&FakeStore, Server), was_aborted: bool) {
    assert_eq!(store.get("/b/k").unwrap(), b"old");
    assert_eq!(server.requests().iter().any(|request| request.method == "DELETE"), was_aborted);
}

#[test]
fn writes_of_every_kind_make_one_object_in_each_store() {
    any_driver().run(|| {
        cuda::use_device(0);
        let ((store, _), bytes, stream) =
            (store(|_| None), random_bytes(30 * MIB, 1), cuda::new_stream(false));
        for (url, memory) in
            [(URL, Memory::Device), ("gs://b/k", Memory::Pageable), ("az://b/k", Memory::Device)]
        {
            store.put("/b/k", b"old");
            let (file, all) = (open(url, "w"), Buffer::with_bytes(memory, &bytes));
            (0..100).for_each(|at| {
                file.pwrite(all.part(at * 100 * KIB, 100 * KIB), at * 100 * KIB).detach()
            });
            file.write(all.part(10_000 * KIB, 5 * MIB), 10_000 * KIB).unwrap();
            let at = 10_000 * KIB + 5 * MIB;
            let rows = [(1024, 2048, 1024)];
            file.strided(Write, all.part(0, 1024), at, &rows, &io_options())
                .unwrap()
                .finish()
                .unwrap();
            let items =
                [(file, all.part(0, 9 * MIB), at + 2 * MIB), (file, all.part(0, MIB), at + MIB)];
            batch(Write, &items).unwrap().finish().unwrap();
            file.start(Write, all.part(0, 3 * MIB), at + 11 * MIB, &on_stream(stream))
                .unwrap()
                .detach();
            file.sync().unwrap();
            assert_eq!((file.size(), store.get("/b/k").unwrap()), (at + 14 * MIB, b"old".to_vec()));
            file.close().unwrap();

            let rows: Vec<_> =
                bytes.chunks(2048).take(1024).flat_map(|row| &row[..1024]).copied().collect();
            let wanted =
                [&bytes[..at], &rows, &bytes[..MIB], &bytes[..9 * MIB], &bytes[..3 * MIB]].concat();
            assert_same(&store.get("/b/k").unwrap(), &wanted);
        }
    });
}

#[test]
fn a_part_is_tried_again_and_a_lost_one_aborts_the_upload() {
    no_driver().run(|| {
        let bytes = random_bytes(20 * MIB, 2);
        let (flaky, _) = store(|request| (request.number % 3 == 0).then(|| Reply::new(503, "")));
        DEFAULT_CONTEXT.set("HTTP_MAX_ATTEMPTS", "6").unwrap();
        open(URL, "w").write_and_close(&bytes).unwrap();
        assert_same(&flaky.get("/b/k").unwrap(), &bytes);

        let broken = store(|request| {
            (request.parameter("partNumber") == Some("2"))
                .then(|| Reply::new(400, "<Code>Bad</Code>"))
        });
        fails(open(URL, "w").write_and_close(&bytes), KVIKIO_ERROR_IO, &["part 2", "400", "(Bad)"]);
        assert_old(&broken, true);

        DEFAULT_CONTEXT.set("HTTP_MAX_ATTEMPTS", "2").unwrap();
        // S3 may report a failure only in the body of a 200 reply.
        let is_last =
            |request: &Request| request.method == "POST" && request.parameter("uploadId").is_some();
        let late = store(move |request| {
            is_last(request).then(|| Reply::new(200, "<Error><Code>InternalError</Code></Error>"))
        });
        fails(open(URL, "w").write_and_close(&bytes), KVIKIO_ERROR_IO, &["complete the upload"]);
        assert_old(&late, true);
        assert_eq!(late.1.requests().iter().filter(|request| is_last(request)).count(), 2);

        let result =
            "<CompleteMultipartUploadResult><Key>SlowDown</Key></CompleteMultipartUploadResult>";
        store(move |request| is_last(request).then(|| Reply::new(200, result)));
        open("s3://b/SlowDown", "w").write_and_close(&bytes).unwrap();
    });
}

#[test]
fn a_write_that_is_out_of_order_refused_or_cancelled_leaves_the_old_object() {
    no_driver().run(|| {
        let (gate, buffer) = (Gate::new(), Buffer::pageable(200 * MIB));
        let stalled = store(move |request| {
            request.parameter("partNumber").and_then(|_| (gate.wait(), None).1)
        });
        let file = open(URL, "w");
        file.write(buffer.part(0, 5), 0).unwrap();
        fails(file.write(buffer.part(0, 5), 6), INVALID, &["the next offset is 5, not 6"]);
        fails(file.close(), INVALID, &["the old file stays"]);
        let file = open(URL, "w");
        fails(file.write(buffer, usize::MAX), INVALID, &[]);
        fails(file.close(), INVALID, &["the old file stays"]);
        assert_old(&stalled, false);

        let file = open(URL, "w");
        let future = file.pwrite(buffer, 0);
        eventually(|| stalled.1.requests().len() == 1 + 16);
        pause();
        assert_eq!(
            (file.size(), future.is_pending()),
            (136 * MIB, true),
            "it holds 16 parts, and fills one more"
        );
        future.cancel();
        fails(file.close(), KVIKIO_ERROR_CANCELLED, &["the old file stays"]);
        assert_old(&stalled, true);
    });
}

#[test]
fn an_atomic_upload_needs_publishing_and_a_forked_child_cannot_change_it() {
    no_driver().run(|| {
        let both @ (store, _) = &store(|_| None);
        let new = Buffer::with_bytes(Memory::Pageable, b"new");
        let result = File::open_with(URL, "w", &atomic_options()).unwrap().write_and_close(b"new");
        fails(result, KVIKIO_ERROR_CANCELLED, &["not published"]);
        let file = File::open_with(URL, "w", &atomic_options()).unwrap();
        file.write(new, 0).unwrap();
        in_forked_child(|| {
            fails(file.write(new, 3), UNAVAILABLE, &["forked"]);
            file.close().unwrap();
        });
        assert_old(both, false);
        file.publish().and(file.close()).unwrap();
        assert_eq!(store.get("/b/k").unwrap(), b"new");
    });
}

#[test]
fn a_batch_of_urls_uploads_each_object_that_is_whole() {
    any_driver().run(|| {
        let (store, bytes) = (store(|_| None).0, random_bytes(10 * MIB, 3));
        let all = Buffer::with_bytes(Memory::Device, &bytes);
        let mut items =
            vec![(URL.to_owned(), all.part(0, 5), 0), (URL.to_owned(), all.part(0, 5), 6)];
        items.extend([
            ("s3://b/large".into(), all.part(MIB, 9 * MIB), MIB),
            ("s3://b/large".into(), all.part(0, MIB), 0),
        ]);
        items.extend((0..40).map(|at| (format!("s3://b/{at}"), all.part(at, at), 0)));
        let future = path_batch("w", &items).unwrap();
        fails(future.wait(), INVALID, &["item 0", "in order"]);
        assert_eq!(store.get("/b/k").unwrap(), b"old");
        assert_same(&store.get("/b/large").unwrap(), &bytes);
        assert!((0..40).all(|at| store.get(&format!("/b/{at}")).unwrap() == bytes[at..][..at]));
    });
}
