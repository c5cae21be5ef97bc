//! Virtual HDF5 datasets, which join tiles from several files into one array.

use std::ptr::null;

use crate::support::*;

#[test]
fn any_tiles_join_with_their_gaps_and_overlaps() {
    any_driver().run(|| {
        let mut random = fastrand::Rng::with_seed(9);
        for round in 0..12 {
            let (shape, mut model, mut tiles) = ([40, 50], vec![9; 2000], Vec::new());
            std::fs::create_dir_all("run/tiles").unwrap();
            for number in 0..if round == 0 { 80 } else { random.usize(..9) } {
                let start = shape.map(|length| random.u64(..length));
                let counts = [0, 1].map(|at| random.u64(1..=shape[at] - start[at]));
                let path = format!("run/tiles/{number}%d.h5");
                let bytes = random_bytes((counts[0] * counts[1]) as usize, random.u64(..));
                let spec = kvikio_array_spec {
                    compression: random.i32(0..2),
                    ..spec(KVIKIO_TYPE_UINT8, &counts, if random.bool() { &[7, 7] } else { &[] })
                };
                store_array(&path, "tile", &spec, &bytes);
                for (row, bytes) in bytes.chunks(counts[1] as usize).enumerate() {
                    model[(start[0] as usize + row) * 50 + start[1] as usize..][..bytes.len()]
                        .copy_from_slice(bytes);
                }
                tiles.push((path, start));
            }
            let spec = kvikio_array_spec {
                fill_value: leak_slice(&[9_u8]).cast(),
                ..spec(KVIKIO_TYPE_UINT8, &shape, &[])
            };
            join_tiles(
                "run/all.h5",
                "all",
                &spec,
                &Vec::from_iter(tiles.iter().map(|(path, start)| (&**path, &start[..]))),
            )
            .unwrap();
            std::fs::rename("run", "moved").unwrap();

            let array = Array::open("moved/all.h5", "all", "r").unwrap();
            assert_same(&array.contents().unwrap(), &model);
            assert!(std::fs::read_dir("/proc/self/fd").unwrap().count() < 200);
            for memory in [Memory::HOST_AND_DEVICE; 3].concat() {
                let chosen = RandomSelection::random(&mut random, &shape, 1);
                let mut expected = vec![1; chosen.buffer_length];
                let buffer = Buffer::with_bytes(memory, &expected);
                array.read(chosen.at_origin(buffer, 1), &chosen.selection).unwrap();
                chosen.apply(Read, &mut model, &mut expected, 1);
                assert_same(&buffer.bytes(), &expected);
            }
            array.close().unwrap();
            std::fs::remove_dir_all("moved").unwrap();
        }
    });
}

#[test]
fn a_tile_must_fit_and_a_lost_one_is_not_taken_for_zeros() {
    let machine = no_driver().with("KVIKIO_LOG_LEVEL", "WARN");
    let body = || {
        let whole = spec(KVIKIO_TYPE_UINT8, &[4], &[]);
        for path in ["one.h5", "two.h5"] {
            store_array(path, "tile", &spec(KVIKIO_TYPE_UINT8, &[2], &[]), &[1, 2]);
        }
        let result = join_tiles("all.h5", "all", &whole, &[("one.h5", &[3])]);
        fails(result, INVALID, &["one.h5", "(2) at (3)"]);
        let result = join_tiles("all.h5", "all", &whole, &[("none.h5", &[0])]);
        fails(result, KVIKIO_ERROR_NOT_FOUND, &["none.h5"]);
        let result =
            join_tiles("all.h5", "all", &spec(KVIKIO_TYPE_INT8, &[4], &[]), &[("one.h5", &[0])]);
        fails(result, INVALID, &["uint8, and not int8"]);
        let result = join_tiles(
            "all.zarr",
            "all",
            &kvikio_array_spec { format: KVIKIO_FORMAT_ZARR, ..whole },
            &[],
        );
        fails(result, INVALID, &["only HDF5"]);
        assert!(!std::fs::exists("all.h5").unwrap());

        join_tiles("one.h5", "all", &whole, &[("one.h5", &[0]), ("two.h5", &[2])]).unwrap();
        let array = Array::open("one.h5", "all", "r+").unwrap();
        fails(array.write(Buffer::pageable(4), null()), INVALID, &["write its tiles"]);
        assert_eq!(array.contents().unwrap(), [1, 2, 1, 2]);
        array.close().unwrap();
        std::fs::write("two.h5", "text").unwrap();
        let result = Array::open("one.h5", "all", "r").unwrap().contents();
        fails(result, UNAVAILABLE, &["its tile", "two.h5", "format is unknown"]);
        std::fs::remove_file("two.h5").unwrap();
        let result = Array::open("one.h5", "all", "r").unwrap().contents();
        fails(result, KVIKIO_ERROR_NOT_FOUND, &["two.h5"]);
    };
    machine.run(body);
}
