//! Arrays that grow and shrink, and attributes that change.

use std::ptr::null;

use crate::support::cuda::{keep_busy, synchronize};
use crate::support::*;

const RESIZABLE: [&str; 3] = ["store.zarr", "store.h5", "store.nc"];
const FILL: u8 = 9;

fn growing(shape: &[u64], chunks: &[u64]) -> kvikio_array_spec {
    kvikio_array_spec {
        unlimited_dimensions: (1 << shape.len()) - 1,
        fill_value: leak_slice(&[FILL]).cast(),
        ..spec(KVIKIO_TYPE_UINT8, shape, chunks)
    }
}

/// Opens an array for a reader. In HDF5, mode r would keep writers out.
fn follower(store: &str, name: &str) -> Array {
    Array::open(store, name, if store.ends_with("zarr") { "r" } else { "r+" }).unwrap()
}

/// The rows of a matrix.
struct Model(Vec<Vec<u8>>, usize);

impl Model {
    fn resize(&mut self, rows: usize, columns: usize) {
        self.0.resize(rows, Vec::new());
        self.0.iter_mut().for_each(|row| row.resize(columns, FILL));
        self.1 = columns;
    }

    fn append(&mut self, dimension: usize, count: usize, bytes: &[u8]) {
        let (rows, columns) = (self.0.len(), self.1);
        let (top, left) = if dimension == 0 { (rows, 0) } else { (0, columns) };
        self.resize(rows + count * (1 - dimension), columns + count * dimension);
        for (at, &byte) in bytes.iter().enumerate() {
            self.0[top + at / (self.1 - left)][left + at % (self.1 - left)] = byte;
        }
    }
}

#[test]
fn random_changes_of_shape_match_a_model() {
    let layouts = [
        (0, 0, &[][..]),
        (0, KVIKIO_COMPRESSION_ZSTD, &[6, 8]),
        (0, 0, &[9, 4]),
        (1, 0, &[]),
        (1, KVIKIO_COMPRESSION_GZIP, &[]),
        (2, KVIKIO_COMPRESSION_GZIP, &[]),
    ];
    for (seed, (store, compression, shards)) in layouts.into_iter().enumerate() {
        any_driver().run(|| {
            let (stream, mut random) = (prepared_stream(), fastrand::Rng::with_seed(seed as u64));
            let spec = kvikio_array_spec {
                compression,
                shard_shape: leak_slice(shards),
                ..growing(&[0, 5], &[3, 4])
            };
            let (array, mut model) =
                (Array::create(RESIZABLE[store], "a", &spec).unwrap(), Model(Vec::new(), 5));
            let reader = follower(RESIZABLE[store], "a");
            for round in 0..80 {
                let (dimension, count) = (random.usize(..2), random.usize(..8));
                let bytes = random_bytes(count * [model.1, model.0.len()][dimension], round);
                let from =
                    Buffer::new(random.choice(Memory::HOST_AND_DEVICE).unwrap(), bytes.len() + 1)
                        .part(0, bytes.len());
                from.fill(&bytes);
                let action = random.u8(..4);
                match action {
                    0 => {
                        model.resize(random.usize(..20), random.usize(..20));
                        array.resize(&[model.0.len() as u64, model.1 as u64]).unwrap();
                    }
                    1 => array.append(dimension, count as u64, from).unwrap(),
                    _ => array
                        .pappend(dimension, count as u64, from, (action == 2).then_some(stream))
                        .unwrap()
                        .detach(),
                }
                if action > 0 {
                    model.append(dimension, count, &bytes);
                }
                synchronize(stream);
                from.fill(&vec![0; bytes.len()]);
                assert_eq!(array.shape(), [model.0.len() as u64, model.1 as u64]);
                if random.bool() && model.0.len() * model.1 > 0 {
                    assert_same(&array.contents().unwrap(), &model.0.concat());
                    reader.refresh().unwrap();
                    assert_same(&reader.contents().unwrap(), &model.0.concat());
                }
            }
            assert_eq!(array.close(), Ok(()));
        });
    }
}

#[test]
fn a_reader_keeps_its_shape_until_it_refreshes_and_sees_only_whole_appends() {
    any_driver().run(|| {
        let stream = prepared_stream();
        for store in RESIZABLE {
            let writer = Array::with_bytes(store, "a", &growing(&[3], &[4]), &[1, 2, 3]);
            let (reader, from) =
                (follower(store, "a"), Buffer::with_bytes(Memory::Device, &[4; 6]));
            let busy = keep_busy(stream);
            let append = writer.pappend(0, 6, from, Some(stream)).unwrap();
            assert_eq!(
                (reader.refresh(), reader.shape(), writer.shape()),
                (Ok(()), vec![3], vec![9])
            );
            drop(busy);
            assert_eq!((append.finish(), reader.contents().unwrap()), (Ok(6), vec![1, 2, 3]));
            reader.refresh().unwrap();
            assert_eq!(reader.contents().unwrap(), [1, 2, 3, 4, 4, 4, 4, 4, 4]);
        }
    });
}

#[test]
fn the_elements_of_a_failed_append_never_show() {
    no_driver().run(|| {
        for store in RESIZABLE {
            let mut failures = 0;
            for calls in 0.. {
                let (name, model) = (format!("a{calls}"), [1, 2, 3]);
                let array = Array::with_bytes(store, &name, &growing(&[3], &[4]), &model);
                fault::once("pwrite", calls, libc::ENOSPC);
                let appended = array.append(0, 10, Buffer::on_host(&[7; 10]));
                fault::clear("pwrite");
                array.refresh().unwrap();
                if appended.is_ok() || array.shape() == [13] {
                    assert_eq!(array.contents().unwrap(), [&model[..], &[7; 10]].concat());
                    break;
                }
                failures += 1;
                fails(appended, KVIKIO_ERROR_NO_SPACE, &["append to", store]);
                array.resize(&[13]).unwrap();
                assert_eq!(array.contents().unwrap(), [&model[..], &[FILL; 10]].concat());
            }
            assert!(failures >= 3, "{store}");
        }
    });
}

#[test]
fn no_append_follows_one_that_has_failed_in_the_background() {
    no_driver().run(|| {
        for store in RESIZABLE {
            let array = Array::with_bytes(store, "a", &growing(&[4], &[4]), &[1; 4]);
            let disk = fault::hold("pwrite", 0);
            fault::once("pwrite", 0, libc::ENOSPC);
            let [first, second] =
                [2, 3].map(|it| array.pappend(0, 4, Buffer::on_host(&[it; 4]), None).unwrap());
            drop(disk);
            fails(first.finish(), KVIKIO_ERROR_NO_SPACE, &[]);
            second.finish().unwrap_err();
            array.refresh().and_then(|()| array.append(0, 1, Buffer::on_host(&[4]))).unwrap();
            assert_eq!(array.contents().unwrap(), [1, 1, 1, 1, 4]);
        }
    });
}

#[test]
fn a_handle_with_an_old_shape_cannot_undo_anothers_append() {
    no_driver().run(|| {
        for store in RESIZABLE {
            let first = Array::with_bytes(store, "a", &growing(&[2], &[4]), &[1, 1]);
            let second = Array::open(store, "a", "r+").unwrap();
            first.append(0, 1, Buffer::on_host(&[2])).unwrap();
            second.append(0, 1, Buffer::on_host(&[3])).unwrap_err();
            second.resize(&[7]).unwrap_err();
            // The whole of the old shape is no longer the whole chunk.
            let _ = second.write(Buffer::on_host(&[1, 1]), null());
            second.refresh().and_then(|()| second.append(0, 1, Buffer::on_host(&[3]))).unwrap();
            assert_eq!(second.contents().unwrap(), [1, 1, 2, 3]);
        }
    });
}

#[test]
fn a_shape_that_cannot_be_is_refused_with_its_cause() {
    no_driver().run(|| {
        let fixed = |store, chunks| {
            Array::with_bytes(store, "a", &spec(KVIKIO_TYPE_UINT8, &[2, 2], chunks), &[1; 4])
        };
        fails(fixed("a.h5", &[1, 1]).resize(&[3, 2]), INVALID, &["limits", "unlimited"]);
        fails(fixed("b.h5", &[]).resize(&[1, 2]), INVALID, &["without chunks"]);
        fails(fixed("a.nc", &[1, 1]).resize(&[1, 2]), INVALID, &["unlimited"]);
        let flat = Array::create("a.npy", "", &spec(KVIKIO_TYPE_UINT8, &[2], &[])).unwrap();
        fails(flat.resize(&[3]), UNAVAILABLE, &["keeps its shape"]);
        let array = fixed("a.zarr", &[1, 1]);
        fails(array.resize(&[3]), INVALID, &["rank"]);
        fails(array.resize(&[u64::MAX, 2]), INVALID, &[]);
        fails(array.append(2, 1, Buffer::on_host(&[1; 2])), INVALID, &["no dimension 2"]);
        fails(
            array.append(0, 1, Buffer::on_host(&[1; 4])),
            INVALID,
            &["2 bytes, and the buffer 4"],
        );
        fails(array.append(0, 2, Buffer::on_host(&[1; 3])), INVALID, &[]);
        fails(Array::open("a.zarr", "a", "r").unwrap().resize(&[1, 1]), INVALID, &["reading only"]);
        assert_eq!((array.shape(), array.contents().unwrap()), (vec![2, 2], vec![1; 4]));
    });
}

#[test]
fn a_long_sparse_array_is_resized_without_a_visit_to_each_chunk() {
    no_driver().run(|| {
        let array = Array::with_bytes("a.zarr", "", &growing(&[6], &[4]), &[1; 6]);
        array.resize(&[1 << 40]).unwrap();
        array.write(Buffer::on_host(&[2]), &block(&[1 << 30], &[1])).unwrap();
        array.resize(&[5]).and_then(|()| array.resize(&[1 << 40])).unwrap();
        let found = Buffer::pageable(2);
        let selection =
            kvikio_selection { step: leak_slice(&[(1 << 30) - 5]), ..block(&[5], &[2]) };
        assert_eq!((array.read(found, &selection), found.bytes()), (Ok(()), vec![FILL; 2]));
    });
}

#[test]
fn attributes_are_set_kept_and_removed() {
    no_driver().run(|| {
        for store in RESIZABLE {
            let spec = kvikio_array_spec {
                attributes: leak_str(r#"{"a":1,"b":"old","c":2.5}"#),
                ..growing(&[2], &[2])
            };
            let array = Array::with_bytes(store, "run/a", &spec, &[1, 2]);
            array.update_attributes(r#"{"a":null,"b":[1,2],"d":"é","none":null}"#).unwrap();
            for found in [array.attributes(), follower(store, "run/a").attributes()] {
                assert_mentions(&found, &[r#""b":[1,2]"#, r#""c":2.5"#, r#""d":"é""#]);
                assert!(!found.contains(r#""a""#) && !found.contains("none"), "{found}");
            }
            fails(array.update_attributes("[1]"), INVALID, &["object"]);
            let changes = leak_str(r#"{"title":"x"}"#);
            checked(unsafe {
                kvikio_group_update_attributes(leak_str(store), leak_str("run"), changes, null())
            })
            .unwrap();
            assert_eq!(list_group(store, "run").unwrap().0, r#"{"title":"x"}"#);
            assert_eq!(array.contents().unwrap(), [1, 2]);
        }
    });
}

#[test]
fn no_append_follows_one_that_another_handle_has_forestalled() {
    no_driver().run(|| {
        for store in RESIZABLE {
            let first = Array::create(store, "a", &growing(&[0], &[1])).unwrap();
            let second = Array::open(store, "a", "r+").unwrap();
            first.append(0, 1, Buffer::on_host(&[1])).unwrap();
            for value in [2, 3] {
                second
                    .pappend(0, 1, Buffer::on_host(&[value]), None)
                    .and_then(Future::finish)
                    .unwrap_err();
            }
            second.refresh().and_then(|()| second.append(0, 1, Buffer::on_host(&[4]))).unwrap();
            assert_eq!(second.contents().unwrap(), [1, 4]);
        }
    });
}
