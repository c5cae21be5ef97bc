//! Selections of arrays, compared with a model, and wrong selections.

use std::ptr::null;

use crate::support::*;

fn random_spec(random: &mut fastrand::Rng, store: &str, shape: &[u64]) -> kvikio_array_spec {
    let (element, is_zarr) = (random.i32(2..=15), store.ends_with("zarr"));
    let chunks: Vec<_> =
        shape.iter().map(|&length| random.u64(length.div_ceil(4)..=length + 1)).collect();
    let mut spec = spec(element, shape, if random.u8(..4) == 0 { &[] } else { &chunks });
    spec.compression = if random.bool() { 0 } else { random.i32(1..=if is_zarr { 3 } else { 1 }) };
    spec.level = spec.compression.min(1);
    if random.u8(..5) == 0 {
        spec.flags |= KVIKIO_CREATE_CHECKSUM;
    }
    if random.bool()
        && spec.compression
            == if is_zarr { KVIKIO_COMPRESSION_BLOSC } else { KVIKIO_COMPRESSION_GZIP }
    {
        spec.flags |= KVIKIO_CREATE_SHUFFLE;
    }
    if is_zarr && !spec.chunk_shape.is_null() && random.bool() {
        spec.shard_shape =
            leak_slice(&Vec::from_iter(chunks.iter().map(|size| size * random.u64(1..4))));
    }
    // No type takes these bytes for NaN, whose other bits Zarr would not keep.
    spec.fill_value = leak_slice(&[random.u8(..60); 16]).cast();
    spec
}

fn check_random_arrays(seed: u64, arrays: usize, longest: &[u64]) {
    let (mut random, stream) = (fastrand::Rng::with_seed(seed), prepared_stream());
    for (number, store) in (0..arrays).zip(STORES.into_iter().cycle()) {
        let rank = random.usize(..longest.len());
        let shape: Vec<_> =
            (0..rank).map(|_| random.u64(longest[rank] / 8 + 1..=longest[rank])).collect();
        let spec = random_spec(&mut random, store, &shape);
        let array = Array::create(store, &number.to_string(), &spec).unwrap();
        let size = size_of_type(spec.element_type);
        let mut model =
            vec![unsafe { *spec.fill_value.cast() }; shape.iter().product::<u64>() as usize * size];
        DEFAULT_CONTEXT.shuffle_settings(&mut random);
        for direction in [Write, Read, Write, Read] {
            let chosen = RandomSelection::random(&mut random, &shape, size);
            let mut expected = random_bytes(chosen.buffer_length * size, random.u64(..));
            let buffer = Buffer::with_bytes(Memory::ALL[random.usize(..5)], &expected);
            let options = if random.u8(..3) == 0 { on_stream(stream) } else { io_options() };
            let done = array
                .start(direction, chosen.at_origin(buffer, size), &chosen.selection, &options)
                .unwrap()
                .finish();
            assert_eq!(done, Ok(chosen.pairs.len() * size), "array {number}");
            chosen.apply(direction, &mut model, &mut expected, size);
            assert_eq!(
                first_difference(&buffer.bytes(), &expected),
                None,
                "array {number}, {direction:?}"
            );
        }
        array.close().unwrap();
        let again = Array::open(store, &number.to_string(), "r").unwrap();
        assert_eq!(first_difference(&again.contents().unwrap(), &model), None, "array {number}");
        again.close().unwrap();
    }
}

#[test]
fn any_selection_of_a_small_array_can_be_written_and_read() {
    any_driver().run(|| check_random_arrays(1, 240, &[1, 90, 24, 9, 5]));
}

#[test]
fn any_selection_of_a_large_array_can_be_written_and_read() {
    any_driver().run(|| check_random_arrays(2, 24, &[1, 400_000, 700, 80]));
}

#[test]
fn a_selection_without_a_start_or_count_extends_to_the_arrays_edges() {
    no_driver().run(|| {
        for store in STORES {
            let array = Array::with_bytes(
                store,
                "a",
                &spec(KVIKIO_TYPE_UINT8, &[2, 5], &[2, 2]),
                &Vec::from_iter(0..10),
            );
            let read = |start: &[u64], step: &[i64], size| {
                let buffer = Buffer::pageable(size);
                let selection =
                    kvikio_selection { rank: 2, step: leak_slice(step), ..block(start, &[]) };
                array.read(buffer, &selection).map(|()| buffer.bytes()).unwrap()
            };
            assert_eq!(read(&[1, 2], &[], 3), [7, 8, 9]);
            assert_eq!(read(&[], &[-1, -3], 4), [9, 6, 4, 1]);
            assert_eq!(read(&[2, 0], &[], 1), [0]);
            assert_eq!(read(&[0, 4], &[i64::MAX, i64::MIN], 1), [4]);
            let broadcast =
                kvikio_selection { rank: 2, memory_stride: leak_slice(&[1, 0]), ..sized() };
            array.write(Buffer::with_bytes(Memory::Pageable, &[3, 4]), &broadcast).unwrap();
            assert_eq!(array.contents().unwrap(), [3, 3, 3, 3, 3, 4, 4, 4, 4, 4]);
        }
    });
}

#[test]
fn a_wrong_selection_is_refused_with_its_reason() {
    any_driver().run(|| {
        let array = Array::create(STORES[0], "a", &spec(KVIKIO_TYPE_INT32, &[4, 6], &[])).unwrap();
        let (buffer, device) = (Buffer::pageable(96), Buffer::device(2 * MIB));
        let strided = |strides: [i64; 2]| kvikio_selection {
            rank: 2,
            memory_stride: leak_slice(&strides),
            ..sized()
        };
        for (buffer, selection, words) in [
            (buffer, block(&[0, 3], &[4, 4]), "dimension 1: 4 elements from 3"),
            (buffer, block(&[5, 0], &[0, 0]), "dimension 0: the start 5 is past"),
            (buffer, block(&[0], &[1]), "rank 1, and the array 2"),
            (
                buffer,
                kvikio_selection { step: leak_slice(&[1, 0]), ..block(&[0, 0], &[]) },
                "the step is 0",
            ),
            (buffer.part(0, 95), sized(), "span 96 bytes, and the buffer has 95"),
            (buffer.part(2, 8), block(&[0, 0], &[1, 1]), "multiples of 4"),
            (buffer, strided([6, 1]), "strides count bytes"),
            (buffer, strided([i64::MIN, 4]), "leaves the address space"),
            (Buffer { address: 0, ..buffer }, sized(), "NULL"),
            (Buffer { address: 4096, ..buffer }, sized(), "check the buffer's address"),
            (device, strided([-24, 4]), "the device allocation starts"),
            (
                Buffer { size: 1 << 40, ..device },
                strided([1 << 30, 4]),
                "the device allocation ends",
            ),
            (buffer, as_type(KVIKIO_TYPE_COMPLEX64, 0), "int32 cannot be converted to complex64"),
            (buffer, as_type(0, KVIKIO_SELECT_UNPACK), "floating-point buffer"),
            (buffer, as_type(99, 0), "no KVIKIO_TYPE_"),
            (buffer, as_type(0, KVIKIO_IO_ON_STREAM), "no KVIKIO_SELECT_ flag"),
        ] {
            fails(array.read(buffer, &selection), INVALID, &[words]);
        }
        fails(array.write(buffer, &as_type(KVIKIO_TYPE_FLOAT32, 0)), INVALID, &["takes int32"]);
        let doubles = Buffer::with_bytes(Memory::Pageable, &[1; 192]);
        fails(array.write(doubles, null()), INVALID, &["has 96 bytes, and the buffer 192"]);
        assert_eq!(array.contents().unwrap(), [0; 96]);
        array.write(doubles, &as_type(KVIKIO_TYPE_INT32, 0)).unwrap();
        let result = Array::open(STORES[0], "a", "r").unwrap().write(buffer, null());
        fails(result, INVALID, &["mode r+"]);
    });
}

#[test]
fn blocks_cover_the_array_with_clipped_edges() {
    no_driver().run(|| {
        let sharded = kvikio_array_spec {
            shard_shape: leak_slice(&[4, 6]),
            ..spec(KVIKIO_TYPE_INT8, &[5, 7], &[2, 3])
        };
        let array = Array::create(STORES[0], "", &sharded).unwrap();
        let blocks = |shape: &[u64]| unsafe {
            let one = |index| {
                let (mut start, mut count) = ([9; 2], [9; 2]);
                checked(kvikio_array_block(
                    array.0,
                    leak_slice(shape),
                    index,
                    start.as_mut_ptr(),
                    count.as_mut_ptr(),
                ))
                .map(|()| [start, count])
            };
            let count =
                out_value(0, |out| kvikio_array_block_count(array.0, leak_slice(shape), out))?;
            fails(one(count), INVALID, &["no block"]);
            (0..count).map(one).collect::<Result<Vec<_>>>()
        };
        assert_eq!(
            blocks(&[]).unwrap(),
            [[[0, 0], [4, 6]], [[0, 6], [4, 1]], [[4, 0], [1, 6]], [[4, 6], [1, 1]]]
        );
        assert_eq!(blocks(&[3, u64::MAX]).unwrap(), [[[0, 0], [3, 7]], [[3, 0], [2, 7]]]);
        fails(blocks(&[3, 0]), INVALID, &["no blocks of shape (3, 0)"]);
    });
}
