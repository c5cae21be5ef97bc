//! Arrays on web servers and in object stores.

use std::ptr::null;

use crate::support::*;

/// Serves the current folder.
fn web_server() -> Server {
    Server::start(|request| match std::fs::read(request.path[1..].replace("%20", " ")) {
        _ if request.parameter("token") != Some("secret") => Reply::new(403, ""),
        Ok(file) => Reply::ranged(request, &file),
        Err(_) => Reply::new(404, ""),
    })
}

#[test]
fn both_formats_are_read_from_a_web_server_in_few_requests() {
    any_driver().run(|| {
        let (server, mut random, shape) = (web_server(), fastrand::Rng::with_seed(10), [200, 300]);
        let layouts = [
            (0, 0, &[][..], 17),
            (0, 2, &[], 17),
            (0, 0, &[100, 300], 8),
            (0, 2, &[100, 300], 8),
            (1, 0, &[], 8),
            (1, 1, &[], 8),
        ];
        for (number, (store, compression, shards, most_requests)) in layouts.into_iter().enumerate()
        {
            let (name, mut model) = (format!("a {number}"), random_bytes(60_000, 1));
            let spec = kvikio_array_spec {
                compression,
                shard_shape: leak_slice(shards),
                ..spec(KVIKIO_TYPE_UINT8, &shape, &[50, 75])
            };
            let local = Array::create(STORES[store], &name, &spec).unwrap();
            local
                .write(Buffer::with_bytes(Memory::Pageable, &model), &block(&[0, 0], &[150, 300]))
                .and(local.close())
                .unwrap();
            model[45_000..].fill(0);

            let array =
                Array::open(&server.url(&format!("/{}?token=secret", STORES[store])), &name, "r")
                    .unwrap();
            let before = server.requests().len();
            assert_same(&array.contents().unwrap(), &model);
            assert!(
                server.requests().len() - before <= most_requests,
                "{name}: {}",
                server.requests().len() - before
            );
            let chosen = RandomSelection::random(&mut random, &shape, 1);
            let mut expected = vec![1; chosen.buffer_length];
            let buffer = Buffer::with_bytes(Memory::Device, &expected);
            array.read(chosen.at_origin(buffer, 1), &chosen.selection).unwrap();
            chosen.apply(Read, &mut model, &mut expected, 1);
            assert_same(&buffer.bytes(), &expected);
        }
        let url = |path: &str| server.url(&format!("/{path}?token=secret"));
        std::fs::rename(STORES[1], "plain").unwrap();
        assert_eq!(list_group(&url("plain"), "").unwrap().1, ["a 4", "a 5"]);
        fails(list_group(&url(STORES[0]), ""), UNAVAILABLE, &["not consolidated"]);
        assert!(
            !fails(Array::open(&url("absent"), "", "r"), KVIKIO_ERROR_NOT_FOUND, &["zarr.json"])
                .message
                .contains("secret")
        );
    });
}

#[test]
fn a_remote_virtual_dataset_finds_its_tiles_beside_it_and_nowhere_else() {
    no_driver().run(|| {
        std::fs::create_dir("run").unwrap();
        for path in ["run/near.h5", "far.h5"] {
            store_array(path, "tile", &spec(KVIKIO_TYPE_UINT8, &[2], &[]), &[1, 2]);
        }
        join_tiles(
            "run/all.h5",
            "all",
            &spec(KVIKIO_TYPE_UINT8, &[4], &[]),
            &[("run/near.h5", &[0]), ("far.h5", &[2])],
        )
        .unwrap();
        let server = web_server();
        let array = Array::open(&server.url("/run/all.h5?token=secret"), "all", "r").unwrap();
        let near = Buffer::pageable(2);
        array.read(near, &block(&[0], &[2])).unwrap();
        assert_eq!(near.bytes(), [1, 2]);
        fails(array.contents(), KVIKIO_ERROR_NOT_FOUND, &["far.h5"]);
        assert!(server.requests().iter().all(|request| !request.path.contains("far")));
    });
}

#[test]
fn a_refused_chunk_is_never_taken_for_a_missing_one() {
    no_driver().with("KVIKIO_HTTP_MAX_ATTEMPTS", "1").run(|| {
        Array::with_bytes("a", "", &spec(KVIKIO_TYPE_UINT8, &[4], &[2]), &[1; 4]);
        for (status, body, wanted) in [
            (403, "", KVIKIO_ERROR_PERMISSION),
            (500, "", KVIKIO_ERROR_IO),
            (404, "<Code>NoSuchBucket</Code>", KVIKIO_ERROR_NOT_FOUND),
        ] {
            let server = Server::start(move |request| match &request.path[1..] {
                "a/c/1" => Reply::new(status, body),
                path => Reply::ranged(request, &std::fs::read(path).unwrap()),
            });
            let result = Array::open(&server.url("/a/"), "", "r").unwrap().contents();
            fails(result, wanted, &["chunk c/1", &status.to_string()]);
        }
    });
}

#[test]
fn zarr_is_written_to_an_object_store() {
    any_driver().run(|| {
        let store = FakeStore::new();
        let _server = Server::start(|request| store.answer(request)).mock_cloud();
        let bytes = random_bytes(1000, 5);
        for (name, shards) in [("plain", &[][..]), ("sharded", &[600])] {
            let spec = kvikio_array_spec {
                shard_shape: leak_slice(shards),
                compression: KVIKIO_COMPRESSION_ZSTD,
                ..spec(KVIKIO_TYPE_UINT8, &[1000], &[200])
            };
            let array = Array::create("s3://bucket/run", name, &spec).unwrap();
            let buffer = Buffer::with_bytes(Memory::Device, &bytes);
            let part = |start: usize| {
                array
                    .start(Write, buffer.part(start, 125), &block(&[start as u64], &[125]), null())
                    .unwrap()
            };
            Vec::from_iter((0..1000).step_by(125).map(part))
                .into_iter()
                .for_each(|future| assert_eq!(future.finish(), Ok(125)));
            assert_same(
                &Array::open("s3://bucket/run", name, "r").unwrap().contents().unwrap(),
                &bytes,
            );
            assert!(
                store
                    .get("/bucket/run/zarr.json")
                    .and(store.get(&format!("/bucket/run/{name}/c/1")))
                    .is_some()
            );
            let result = Array::create(
                "s3://bucket/run",
                name,
                &kvikio_array_spec { flags: KVIKIO_CREATE_REPLACE, ..spec },
            );
            fails(result, UNAVAILABLE, &["cannot be replaced"]);
        }
        let result = Array::create("s3://bucket/a.h5", "a", &spec(KVIKIO_TYPE_UINT8, &[1], &[]));
        fails(result, UNAVAILABLE, &["only be read"]);
    });
}

#[test]
fn zarr_v2_is_found_in_a_bucket_that_refuses_missing_keys() {
    no_driver().run(|| {
        const ARRAY: &[u8] =
            br#"{"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "|u1", "order": "C",
            "compressor": null, "filters": null, "fill_value": 0}"#;
        let server = Server::start(|request| match &request.path[1..] {
            "a/.zarray" => Reply::ranged(request, ARRAY),
            "a/.zattrs" => Reply::ranged(request, b"{}"),
            "a/0" => Reply::ranged(request, &[4, 5]),
            _ => Reply::new(403, ""),
        });
        assert_eq!(Array::open(&server.url("/a"), "", "r").unwrap().contents().unwrap(), [4, 5]);
        fails(Array::open(&server.url("/b"), "", "r"), KVIKIO_ERROR_PERMISSION, &["zarr.json"]);
    });
}
