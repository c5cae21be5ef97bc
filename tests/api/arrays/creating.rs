//! Creating, replacing and describing arrays and groups.

use std::ptr::null;

use crate::support::*;

fn create_group(path: &str, name: &str, attributes: &str) -> Result<()> {
    checked(unsafe {
        kvikio_group_create(leak_str(path), leak_str(name), 0, leak_str(attributes), null())
    })
}

#[test]
fn an_array_reports_the_spec_that_it_was_created_with() {
    no_driver().run(|| {
        let attributes = r#"{"a":[[1,-2],[3,4]],"b":"é \"q\"","c":0.1,"d":["x","y"],"e":true,"f":"NaN","g":18446744073709551615}"#;
        let dimension_names = leak_slice(&[leak_str("time"), null(), leak_str("λ")]);
        let spec = kvikio_array_spec { attributes: leak_str(attributes), dimension_names, fill_value: leak_slice(&[1.5_f32, -2.0]).cast(), ..spec(KVIKIO_TYPE_COMPLEX64, &[9, 8, 7], &[4, 3, 2]) };
        for (store, format) in STORES.into_iter().zip([KVIKIO_FORMAT_ZARR, KVIKIO_FORMAT_HDF5]) {
            create_group(store, "", r#"{"title": "runs"}"#).unwrap();
            Array::create(store, "/run//one/air", &spec).unwrap().close().unwrap();
            create_group(store, "run/empty", "").unwrap();
            Array::create(store, "run/a b%", &spec).unwrap().close().unwrap();
            assert_eq!(list_group(store, "").unwrap(), (r#"{"title":"runs"}"#.into(), vec!["run/".into()]));
            assert_eq!(list_group(store, "run").unwrap().1, ["a b%", "empty/", "one/"]);

            let array = Array::open(store, "run/one/air", "r").unwrap();
            let info = array.info();
            assert_eq!((info.format, info.element_type, info.element_size, info.rank), (format, KVIKIO_TYPE_COMPLEX64, 8, 3));
            assert_eq!([&info.shape[..4], &info.chunk_shape[..4], &info.shard_shape[..4]], [[9, 8, 7, 0], [4, 3, 2, 0], [4, 3, 2, 0]]);
            assert_eq!(info.fill_value[..8], [1.5_f32, -2.0].map(f32::to_ne_bytes).concat());
            assert!(array.attributes().ends_with(&attributes[1..]), "{}", array.attributes());
            let name = |at| out_value(null(), |out| unsafe { kvikio_array_dimension_name(array.0, at, out) }).map(from_c_str);
            assert_eq!([0, 1, 2].map(|at| name(at).unwrap()), ["time", "", "λ"]);
            fails(name(3), INVALID, &["no dimension 3"]);
            fails(Array::open(store, "run", "r"), INVALID, &["is a group", "a b%, empty, one"]);
            fails(list_group(store, "run/one/air"), INVALID, &["is an array"]);
            fails(Array::open(store, "run/two", "r"), KVIKIO_ERROR_NOT_FOUND, &["\"run/two\" in", store]);
            fails(Array::open(store, "../x", "r"), INVALID, &[".."]);
            fails(Array::open(store, "run/one/air", "w"), INVALID, &["neither r nor r+"]);
        }
    });
}

#[test]
fn scalars_and_empty_arrays_work() {
    any_driver().run(|| {
        for store in STORES {
            let scalar = Array::create(
                store,
                "scalar",
                &kvikio_array_spec {
                    compression: KVIKIO_COMPRESSION_GZIP,
                    ..spec(KVIKIO_TYPE_INT16, &[], &[])
                },
            )
            .unwrap();
            scalar.write(Buffer::with_bytes(Memory::Device, &[7, 1]), null()).unwrap();
            assert_eq!(scalar.contents().unwrap(), [7, 1]);
            let empty =
                Array::create(store, "empty", &spec(KVIKIO_TYPE_INT16, &[3, 0], &[2, 2])).unwrap();
            let nowhere = Buffer { address: 0, size: 0, memory: Memory::Pageable };
            for direction in [Write, Read] {
                assert_eq!(
                    empty
                        .start(direction, nowhere, null(), &on_stream(prepared_stream()))
                        .unwrap()
                        .finish(),
                    Ok(0)
                );
            }
            assert_eq!(
                out_value(9, |out| unsafe { kvikio_array_block_count(empty.0, null(), out) }),
                Ok(0)
            );
        }
    });
}

#[test]
fn creating_overwrites_nothing_but_an_array_with_the_replace_flag() {
    no_driver().run(|| {
        let plain = spec(KVIKIO_TYPE_UINT8, &[4], &[2]);
        let replacing = || kvikio_array_spec {
            flags: KVIKIO_CREATE_REPLACE,
            ..spec(KVIKIO_TYPE_UINT8, &[3], &[])
        };
        for store in STORES {
            store_array(store, "g/a", &plain, &[1, 2, 3, 4]);
            fails(Array::create(store, "g/a", &plain), KVIKIO_ERROR_EXISTS, &["already"]);
            fails(create_group(store, "g/a", ""), KVIKIO_ERROR_EXISTS, &["already"]);
            fails(Array::create(store, "g", &replacing()), KVIKIO_ERROR_EXISTS, &["only an array"]);
            assert!(Array::create(store, "g/a/below", &plain).is_err());
            let result = Array::create(
                store,
                "g/a",
                &kvikio_array_spec { attributes: leak_str("[1]"), ..replacing() },
            );
            fails(result, INVALID, &["JSON object"]);
            let old = Array::open(store, "g/a", "r+").unwrap();
            assert_eq!(old.contents().unwrap(), [1, 2, 3, 4]);
            let actual = Array::create(store, "g/a", &replacing()).unwrap().contents().unwrap();
            assert_eq!(actual, [0; 3]);
            assert_eq!(list_group(store, "g").unwrap().1, ["a"]);
        }
        assert_eq!(std::fs::read_dir("store.zarr/g").unwrap().count(), 2);
        let nested = kvikio_array_spec { attributes: leak_str(r#"{"a": {}}"#), ..replacing() };
        for store in ["new.h5", STORES[1]] {
            fails(Array::create(store, "g/a", &nested), INVALID, &["\"a\"", "no form"]);
        }
        assert!(
            !std::fs::exists("new.h5").unwrap() && list_group(STORES[1], "g").unwrap().1 == ["a"]
        );

        std::fs::create_dir("notes").unwrap();
        let notes = random_file("notes/text", 100);
        fails(Array::create("notes", "", &replacing()), KVIKIO_ERROR_EXISTS, &["not empty"]);
        fails(Array::create("notes/text", "a", &replacing()), UNAVAILABLE, &["format is unknown"]);
        assert_file("notes/text", &notes);
    });
}

#[test]
fn an_invalid_spec_is_refused_and_creates_no_file() {
    no_driver().run(|| {
        let plain = || spec(KVIKIO_TYPE_FLOAT32, &[10, 10], &[4, 4]);
        let [zarr, hdf5] = STORES;
        for (store, spec, words) in [
            (zarr, spec(0, &[1], &[]), "no KVIKIO_TYPE_"),
            (zarr, spec(KVIKIO_TYPE_INT8, &[1; 33], &[]), "limit of 32"),
            (hdf5, spec(KVIKIO_TYPE_INT16, &[1 << 31, 0, 1 << 31], &[]), "2^63"),
            (zarr, spec(KVIKIO_TYPE_INT8, &[4], &[0]), "has a 0"),
            (zarr, spec(KVIKIO_TYPE_INT8, &[1 << 40], &[1 << 32]), "limit of 2 GiB"),
            (hdf5, spec(KVIKIO_TYPE_INT8, &[1 << 40], &[1 << 32]), "limit of 2 GiB"),
            (
                zarr,
                kvikio_array_spec { shard_shape: leak_slice(&[8, 6]), ..plain() },
                "whole number",
            ),
            (hdf5, kvikio_array_spec { shard_shape: leak_slice(&[8, 8]), ..plain() }, "no shards"),
            (
                hdf5,
                kvikio_array_spec { compression: KVIKIO_COMPRESSION_ZSTD, ..plain() },
                "only with gzip",
            ),
            (
                zarr,
                kvikio_array_spec { compression: KVIKIO_COMPRESSION_GZIP, level: 10, ..plain() },
                "from 1 to 9",
            ),
            (zarr, kvikio_array_spec { flags: KVIKIO_CREATE_SHUFFLE, ..plain() }, "only blosc"),
            (zarr, kvikio_array_spec { shape: null(), ..plain() }, "`shape` is NULL"),
        ] {
            fails(Array::create(store, "a", &spec), INVALID, &[words]);
            assert!(!std::fs::exists(store).unwrap());
        }
        fails(Array::create(hdf5, "", &plain()), INVALID, &["needs a name"]);
    });
}

#[test]
fn a_missing_libhdf5_is_explained_and_zarr_needs_none() {
    no_driver().with("KVIKIO_HDF5_LIBRARY", "/nowhere/libhdf5.so").run(|| {
        let spec = spec(KVIKIO_TYPE_INT8, &[1], &[]);
        let result = Array::create(STORES[1], "a", &spec);
        fails(result, UNAVAILABLE, &["/nowhere/libhdf5.so", "KVIKIO_HDF5_LIBRARY"]);
        Array::create(STORES[0], "a", &spec).unwrap();
        assert!(!is_loaded("libhdf5"));
    });
}
