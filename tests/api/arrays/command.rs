//! The `kvikio` command on arrays: `cat` and `info`.

use crate::support::*;

fn make_arrays() {
    for store in STORES {
        let spec = kvikio_array_spec {
            attributes: leak_str(r#"{"units": "K"}"#),
            dimension_names: leak_slice(&[leak_str("y"), leak_str("x")]),
            compression: KVIKIO_COMPRESSION_GZIP,
            ..spec(KVIKIO_TYPE_UINT8, &[3, 4], &[2, 3])
        };
        store_array(store, "run/air", &spec, &Vec::from_iter(0..12));
    }
}

#[test]
fn cat_prints_a_selection_as_python_would_take_it() {
    no_driver().run_then(make_arrays, |machine, _| {
        for store in STORES {
            let cat = |select| {
                machine.kvikio(&["cat", store, "--dataset", "/run/air", "--select", select])
            };
            for (select, wanted) in [
                ("0:2,1:3", &[1, 2, 5, 6][..]),
                ("1", &[4, 5, 6, 7]),
                ("-1, ::-2", &[11, 9]),
                ("[..., 0]", &[0, 4, 8]),
                ("1:99,-99:1,", &[4, 8]),
                ("2:1", &[]),
            ] {
                assert_eq!(output_of(cat(select), 0).0, wanted, "{select}");
            }
            assert_prints(cat("3"), 1, &["dimension 0", "length of 3"]);
            assert_prints(cat("0,0,0"), 1, &["3 dimensions, and the array 2"]);
            assert_prints(cat("::0"), 2, &["start:stop:step"]);
            let command = machine.kvikio(&["cat", store, "--select", "0"]);
            assert_prints(command, 1, &["is a group", "run"]);
        }
        let actual = output_of(machine.kvikio(&["cat", "store.zarr/run/air/"]), 0).0;
        assert_eq!(actual, Vec::from_iter(0..12));
        assert_prints(machine.kvikio(&["cat", STORES[0]]), 1, &["is a group"]);
        assert_file(&machine.path(STORES[1]), &output_of(machine.kvikio(&["cat", STORES[1]]), 0).0);
    });
}

#[test]
fn cat_prints_an_array_of_many_blocks_in_order() {
    let row = || random_bytes(30 * MIB, 1);
    let make = || {
        let array = Array::create("a", "", &spec(KVIKIO_TYPE_UINT8, &[5, 30 << 20], &[1, 8 << 20]))
            .unwrap();
        array
            .write(Buffer::with_bytes(Memory::Pageable, &row()), &block(&[1, 0], &[1, 30 << 20]))
            .unwrap();
    };
    no_driver().run_then(make, |machine, _| {
        let printed = output_of(machine.kvikio(&["cat", "a", "--select", "::-1"]), 0).0;
        assert_same(&printed, &[vec![0; 90 * MIB], row(), vec![0; 30 * MIB]].concat());
    });
}

#[test]
fn info_describes_arrays_and_groups() {
    no_driver().run_then(make_arrays, |machine, _| {
        for (store, format) in STORES.into_iter().zip(["Zarr v3", "HDF5"]) {
            let info = |name| machine.kvikio(&["info", store, "--dataset", name]);
            let command = info("run/air");
            assert_prints(
                command,
                0,
                &[format, "uint8", "(3, 4)", "(y, x)", "(2, 3)", "gzip", "\"units\":\"K\""],
            );
            assert_prints(info("run"), 0, &["group", "air: uint8 (3, 4)"]);
            assert_prints(machine.kvikio(&["info", store]), 0, &["group       run"]);
            assert_prints(info("lost"), 1, &["\"lost\" in", store]);
        }
        assert_prints(machine.kvikio(&["doctor"]), 0, &["libhdf5"]);
    });
}

#[test]
fn cat_gives_the_fill_value_for_a_missing_tile_only_when_asked() {
    let make = || {
        for path in ["0.h5", "1.h5"] {
            store_array(path, "tile", &spec(KVIKIO_TYPE_UINT8, &[2], &[]), &[1, 2]);
        }
        let tiles: &[(&str, &[u64])] = &[("0.h5", &[0]), ("1.h5", &[2])];
        join_tiles("all.h5", "all", &spec(KVIKIO_TYPE_UINT8, &[4], &[]), tiles).unwrap();
        std::fs::remove_file("1.h5").unwrap();
    };
    no_driver().run_then(make, |machine, _| {
        assert_prints(machine.kvikio(&["cat", "all.h5", "--dataset", "all"]), 1, &["1.h5"]);
        let sparse = machine.kvikio(&["cat", "all.h5", "--dataset", "all", "--sparse"]);
        assert_eq!(output_of(sparse, 0).0, [1, 2, 0, 0]);
    });
}
