//! Damaged chunks, shards and metadata give an error that names the damage.

use std::ptr::null;

use crate::support::*;

fn compressible(size: usize) -> Vec<u8> {
    random_bytes(size, 1).iter().map(|byte| byte % 4).collect()
}

#[track_caller]
fn assert_unreadable(array: Array, size: usize, words: &[&str]) {
    for memory in Memory::HOST_AND_DEVICE {
        let failure = fails(
            array.start(Read, Buffer::new(memory, size), null(), null()).unwrap().finish(),
            DAMAGED,
            words,
        );
        assert_eq!(failure.done, 0);
    }
}

#[test]
fn a_damaged_zarr_chunk_is_named_and_the_others_stay_readable() {
    any_driver().run(|| {
        let bytes = compressible(8000);
        for (compression, flags) in [
            (0, 0),
            (1, 0),
            (2, 0),
            (3, 0),
            (0, KVIKIO_CREATE_CHECKSUM),
            (2, KVIKIO_CREATE_CHECKSUM),
        ] {
            let made = |name, chunks: &[u64]| {
                let spec = kvikio_array_spec {
                    compression,
                    flags: flags | KVIKIO_CREATE_REPLACE,
                    ..spec(KVIKIO_TYPE_UINT8, &[4, 2000], chunks)
                };
                Array::with_bytes(name, "", &spec, &bytes)
            };
            let (array, _, _) =
                (made("a", &[2, 1000]), made("wide", &[4, 2000]), made("narrow", &[1, 1000]));
            edit_file("a/c/1/0", |chunk| chunk.truncate(chunk.len() - 5));
            assert_unreadable(
                array,
                8000,
                &["chunk c/1/0", if flags == 0 { "truncated" } else { "checksum" }],
            );
            std::fs::copy("wide/c/0/0", "a/c/1/0").unwrap();
            assert_unreadable(array, 8000, &["chunk c/1/0", "declared"]);
            std::fs::copy("narrow/c/0/0", "a/c/1/0").unwrap();
            assert_unreadable(array, 8000, &["chunk c/1/0", "1000 bytes of 2000"]);
            std::fs::write("a/c/1/0", "").unwrap();
            assert_unreadable(array, 8000, &["chunk c/1/0"]);

            let buffer = Buffer::pageable(4000);
            array.read(buffer, &block(&[0, 0], &[2, 2000])).unwrap();
            assert_same(&buffer.bytes(), &bytes[..4000]);
            fails(array.write(buffer, &block(&[2, 0], &[1, 1])), DAMAGED, &["chunk c/1/0"]);
            array.write(buffer, &block(&[2, 0], &[2, 1000])).unwrap();
            array.contents().unwrap();
        }
    });
}

#[test]
fn damage_to_a_shard_gives_an_error_or_the_right_bytes() {
    any_driver().run(|| {
        let (bytes, mut random) = (compressible(6000), fastrand::Rng::with_seed(6));
        let spec = kvikio_array_spec {
            shard_shape: leak_slice(&[3000]),
            compression: KVIKIO_COMPRESSION_ZSTD,
            flags: KVIKIO_CREATE_CHECKSUM,
            ..spec(KVIKIO_TYPE_UINT8, &[6000], &[500])
        };
        let array = Array::with_bytes("a", "", &spec, &bytes);
        let whole = std::fs::read("a/c/1").unwrap();
        let damaged = |edit: &mut dyn FnMut(&mut Vec<u8>)| {
            std::fs::write("a/c/1", &whole).unwrap();
            edit_file("a/c/1", edit);
        };
        damaged(&mut |shard| shard[3] ^= 1);
        assert_unreadable(array, 6000, &["chunk (6) in shard c/1", "checksum"]);
        damaged(&mut |shard| shard.truncate(10));
        assert_unreadable(array, 6000, &["shard c/1", "index", "truncated"]);
        damaged(&mut |shard| drop(shard.drain(..50)));
        assert_unreadable(array, 6000, &["shard c/1"]);
        for _ in 0..200 {
            damaged(&mut |shard| shard[random.usize(..whole.len())] ^= random.u8(1..));
            fails(array.contents(), DAMAGED, &["shard c/1"]);
        }
    });
}

#[test]
fn wrong_zarr_metadata_is_refused_at_the_open() {
    no_driver().run(|| {
        for (old, new, status, words) in [
            ("{", "{,", DAMAGED, "not a JSON object"),
            ("\"zarr_format\":3", "\"zarr_format\":4", UNAVAILABLE, "newer than this library"),
            ("\"zarr_format\":3", "\"zarr_format\":2", DAMAGED, "zarr_format is 2"),
            ("[10,20]", "[10,-20]", DAMAGED, "its shape"),
            ("[10,20]", "[4294967296,4294967296]", INVALID, "2^63"),
            ("[5,4]", "[5,0]", DAMAGED, "chunk shape"),
            ("[5,4]", "[5]", DAMAGED, "chunk shape"),
            ("[5,4]", "[100000,100000]", INVALID, "limit of 2 GiB"),
            ("int16", "string", UNAVAILABLE, "data type \"string\""),
            ("\"zstd\"", "\"zfpy\"", UNAVAILABLE, "codec \"zfpy\""),
            ("\"regular\"", "\"rectilinear\"", UNAVAILABLE, "chunk grid \"rectilinear\""),
            ("\"default\"", "\"hashed\"", UNAVAILABLE, "key encoding \"hashed\""),
            ("\"bytes\"", "\"gzip\"", DAMAGED, "out of its place"),
            ("\"little\"", "\"middle\"", DAMAGED, "endian"),
            ("\"fill_value\":0", "\"fill_value\":70000", DAMAGED, "70000 is no int16"),
            (
                "\"codecs\":[",
                "\"codecs\":[{\"name\":\"transpose\",\"configuration\":{\"order\":[1,1]}},",
                DAMAGED,
                "permutation",
            ),
            ("{", "{\"future\":{},", UNAVAILABLE, "field \"future\""),
            (
                "{",
                "{\"storage_transformers\":[{\"name\":\"x\"}],",
                UNAVAILABLE,
                "storage transformer",
            ),
        ] {
            let spec = kvikio_array_spec {
                compression: KVIKIO_COMPRESSION_ZSTD,
                ..spec(KVIKIO_TYPE_INT16, &[10, 20], &[5, 4])
            };
            Array::create("a", "", &spec).unwrap();
            edit_metadata("a", old, new);
            fails(Array::open("a", "", "r"), status, &["\"a\"", words]);
            std::fs::remove_dir_all("a").unwrap();
        }
        let array = Array::create("a", "", &spec(KVIKIO_TYPE_INT8, &[1], &[])).unwrap();
        std::fs::File::create("a/zarr.json").unwrap().set_len(1 << 40).unwrap();
        fails(Array::open("a", "", "r"), INVALID, &["limit of 64 MiB"]);
        std::fs::remove_dir_all("a").unwrap();
        fails(array.contents(), KVIKIO_ERROR_NOT_FOUND, &["the array is gone"]);
    });
}

#[test]
fn any_change_to_zarr_metadata_gives_an_array_or_a_plain_error() {
    no_driver().run(|| {
        let spec = kvikio_array_spec {
            shard_shape: leak_slice(&[4, 6]),
            compression: KVIKIO_COMPRESSION_BLOSC,
            ..spec(KVIKIO_TYPE_INT16, &[7, 9], &[2, 3])
        };
        Array::with_bytes("a", "", &spec, &compressible(126));
        let whole = std::fs::read_to_string("a/zarr.json").unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let numbers: Vec<_> = whole.match_indices(char::is_numeric).map(|(at, _)| at).collect();
        let (buffer, mut read) = (Buffer::pageable(4096), 0);
        for _ in 0..1500 {
            let (mut changed, at) = (whole.clone(), numbers[random.usize(..numbers.len())]);
            let values = [
                "0",
                "1",
                "2",
                "12",
                "-1",
                "1.5",
                "null",
                "[]",
                "1,1",
                "4611686018427387904",
                "18446744073709551615",
            ];
            changed.replace_range(at..=at, values[random.usize(..values.len())]);
            std::fs::write("a/zarr.json", &changed).unwrap();
            match Array::open("a", "", "r")
                .and_then(|array| array.read(buffer, null()).and(array.close()))
            {
                Ok(()) => read += 1,
                Err(failure) => assert!(
                    [DAMAGED, INVALID, UNAVAILABLE].contains(&failure.status),
                    "{failure:?} {changed}"
                ),
            }
        }
        assert!((100..1400).contains(&read), "{read}");
    });
}

#[test]
fn a_damaged_hdf5_chunk_or_file_is_named() {
    any_driver().run(|| {
        let bytes = random_bytes(40_000, 2);
        for (compression, flags, words) in [
            (KVIKIO_COMPRESSION_GZIP, 0, "the chunk at (30000)"),
            (0, KVIKIO_CREATE_CHECKSUM, "the chunk at (30000)"),
        ] {
            let spec = kvikio_array_spec {
                compression,
                flags,
                ..spec(KVIKIO_TYPE_UINT8, &[40_000], &[10_000])
            };
            store_array("a.h5", "a", &spec, &bytes);
            edit_file("a.h5", |file| {
                let at =
                    file.windows(16).position(|found| found == &bytes[35_000..35_016]).unwrap();
                file[at] ^= 1;
            });
            let array = Array::open("a.h5", "a", "r").unwrap();
            assert_unreadable(array, 40_000, &[words]);
            array.close().unwrap();
            edit_file("a.h5", |file| file.truncate(20_000));
            fails(Array::open("a.h5", "a", "r"), DAMAGED, &["truncated"]);
            std::fs::remove_file("a.h5").unwrap();
        }
        store_array("a.h5", "a", &spec(KVIKIO_TYPE_UINT8, &[40_000], &[]), &bytes);
        let array = Array::open("a.h5", "a", "r").unwrap();
        edit_file("a.h5", |file| file.truncate(20_000));
        assert_unreadable(array, 40_000, &["truncated"]);
        std::fs::write("old.nc", "CDF\x01 and so on").unwrap();
        fails(Array::open("old.nc", "a", "r"), DAMAGED, &["NetCDF classic", "past the end"]);
    });
}
