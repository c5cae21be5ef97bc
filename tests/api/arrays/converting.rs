//! Reads that convert elements: casts, unpacking and byte order.

use std::ptr::null;

use crate::support::*;

const UNPACK: u64 = KVIKIO_SELECT_UNPACK;
const SATURATE: u64 = KVIKIO_SELECT_SATURATE;

/// Gives every NaN the same bits, because the CPU and the GPU make different ones.
fn normalize_nans(mut bytes: Vec<u8>, element: i32) -> Vec<u8> {
    let (size, infinity): (usize, u64) = match element {
        KVIKIO_TYPE_FLOAT16 => (2, 0x7c00),
        KVIKIO_TYPE_BFLOAT16 => (2, 0x7f80),
        KVIKIO_TYPE_FLOAT32 | KVIKIO_TYPE_COMPLEX64 => (4, 0x7f80 << 16),
        KVIKIO_TYPE_FLOAT64 | KVIKIO_TYPE_COMPLEX128 => (8, 0x7ff << 52),
        _ => return bytes,
    };
    for number in bytes.chunks_mut(size) {
        let bits = number.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        if bits & !(1 << (8 * size - 1)) > infinity {
            number.fill(0xff);
        }
    }
    bytes
}

fn read_as(array: Array, memory: Memory, count: usize, element: i32, flags: u64) -> Vec<u8> {
    let buffer = Buffer::new(memory, count * size_of_type(element));
    array.read(buffer, &as_type(element, flags)).unwrap();
    normalize_nans(buffer.bytes(), element)
}

#[test]
fn a_saturating_cast_keeps_what_fits_and_clamps_the_rest() {
    any_driver().run(|| {
        let reals = [-1.9, 300.7, f64::NAN, f64::NEG_INFINITY, 1e30, 0.0];
        let reals = Array::with_bytes(
            STORES[0],
            "reals",
            &spec(KVIKIO_TYPE_FLOAT64, &[6], &[]),
            &bytes_of(&reals),
        );
        let whole = [-1, 300, i64::MIN, i64::MAX, (1 << 53) + (1 << 29) + 1, 0];
        let whole = Array::with_bytes(
            STORES[1],
            "whole",
            &spec(KVIKIO_TYPE_INT64, &[6], &[]),
            &bytes_of(&whole),
        );
        for memory in Memory::HOST_AND_DEVICE {
            let read = |array, element| read_as(array, memory, 6, element, SATURATE);
            assert_eq!(read(reals, KVIKIO_TYPE_INT8), bytes_of(&[-1_i8, 127, 0, -128, 127, 0]));
            assert_eq!(read(reals, KVIKIO_TYPE_UINT64), bytes_of(&[0, 300, 0, 0, u64::MAX, 0]));
            assert_eq!(read(reals, KVIKIO_TYPE_BOOL), [1, 1, 1, 1, 1, 0]);
            let actual = read(reals, KVIKIO_TYPE_FLOAT16);
            assert_eq!(actual, bytes_of(&[0xbf9a_u16, 0x5cb3, 0xffff, 0xfc00, 0x7c00, 0]));
            let actual = read(whole, KVIKIO_TYPE_UINT16);
            assert_eq!(actual, bytes_of(&[0_u16, 300, 0, 65535, 65535, 0]));
            let actual = read(whole, KVIKIO_TYPE_INT32);
            assert_eq!(actual, bytes_of(&[-1, 300, i32::MIN, i32::MAX, i32::MAX, 0]));
            // Rounding through a double would give 2^53 for the fifth.
            let rounded = [
                -1.0,
                300.0,
                -(2_f32.powi(63)),
                2_f32.powi(63),
                2_f32.powi(53) + 2_f32.powi(30),
                0.0,
            ];
            assert_eq!(read(whole, KVIKIO_TYPE_FLOAT32), bytes_of(&rounded));
        }
    });
}

#[test]
fn the_device_converts_each_pair_of_types_as_the_host_does() {
    any_driver().run(|| {
        const COUNT: usize = 3000;
        let mut random = fastrand::Rng::with_seed(3);
        for (from, order) in (1..=15).flat_map(|from| [(from, "little"), (from, "big")]) {
            let (name, size) = (format!("{from}{order}"), size_of_type(from));
            // Small numbers, and those near a type's limits, are as likely as others.
            let byte = |_| [0, 0, 0xff, 0x7f, 0x80, 0x43, 1, random.u8(..)][random.usize(..8)];
            let attributes = leak_str(r#"{"scale_factor": 0.25, "add_offset": -3.5, "_FillValue": 0, "missing_value": [1]}"#);
            let spec = kvikio_array_spec { attributes, ..spec(from, &[COUNT as u64], &[1111]) };
            Array::with_bytes(STORES[0], &name, &spec, &Vec::from_iter((0..COUNT * size).map(byte)));
            edit_metadata(&format!("{}/{name}", STORES[0]), "little", order);
            let array = Array::open(STORES[0], &name, "r").unwrap();
            let casts = (1..=15).filter(|&to| (to > 13) == (from > 13)).map(|to| (to, 0));
            for (to, flags) in casts.chain((10..=13).filter(|_| from <= 13).map(|to| (to, UNPACK))) {
                let [host, device] = Memory::HOST_AND_DEVICE.map(|memory| read_as(array, memory, COUNT, to, flags | SATURATE));
                assert_eq!(first_difference(&device, &host), None, "{name} to {to}, flags {flags}");
                // Both sides must name the same first number that does not fit, if any.
                let [host, device] = Memory::HOST_AND_DEVICE.map(|memory| {
                    let first = kvikio_selection { element_type: to, flags, ..block(&[random.clone().u64(..999)], &[4]) };
                    array.read(Buffer::new(memory, 64), &first).map_err(|failure| failure.message)
                });
                random.u64(..);
                assert_eq!(device, host, "{name} to {to}, flags {flags}");
            }
        }
    });
}

#[test]
fn any_selection_is_unpacked_wherever_its_chunks_come_from() {
    any_driver().run(|| {
        let (mut random, stream, shape) =
            (fastrand::Rng::with_seed(5), prepared_stream(), [500, 401]);
        let attributes =
            leak_str(r#"{"scale_factor": [0.01], "add_offset": 273.15, "_FillValue": -7}"#);
        let mut stored: Vec<i16> = (0..500 * 401).map(|_| random.i16(-20..2000)).collect();
        stored[400 * 401..].fill(-7);
        let unpack =
            |&number: &i16| if number == -7 { f64::NAN } else { f64::from(number) * 0.01 + 273.15 };
        let mut model = bytes_of(&Vec::from_iter(stored.iter().map(unpack)));
        for (number, (store, chunks, compression)) in [
            (0, [400, 401], 0),
            (0, [100, 33], 2),
            (1, [0; 2], 0),
            (1, [50, 99], 0),
            (1, [200, 200], 1),
        ]
        .into_iter()
        .enumerate()
        {
            let chunks = if chunks[0] == 0 { &[][..] } else { &chunks };
            let spec = kvikio_array_spec {
                attributes,
                compression,
                fill_value: leak_slice(&[-7_i16]).cast(),
                ..spec(KVIKIO_TYPE_INT16, &shape, chunks)
            };
            let array = Array::create(STORES[store], &number.to_string(), &spec).unwrap();
            array
                .write(
                    Buffer::with_bytes(Memory::Pageable, &bytes_of(&stored)),
                    &block(&[0, 0], &[400, 401]),
                )
                .unwrap();
            for _ in 0..8 {
                DEFAULT_CONTEXT.shuffle_settings(&mut random);
                let chosen = RandomSelection::random(&mut random, &shape, 8);
                let selection = kvikio_selection {
                    element_type: KVIKIO_TYPE_FLOAT64,
                    flags: UNPACK,
                    ..chosen.selection
                };
                let mut expected = vec![1; chosen.buffer_length * 8];
                let buffer =
                    Buffer::with_bytes(Memory::HOST_AND_DEVICE[random.usize(..2)], &expected);
                let options = if random.bool() { on_stream(stream) } else { io_options() };
                assert_eq!(
                    array
                        .start(Read, chosen.at_origin(buffer, 8), &selection, &options)
                        .unwrap()
                        .finish(),
                    Ok(chosen.pairs.len() * 8)
                );
                chosen.apply(Read, &mut model, &mut expected, 8);
                assert_same(&buffer.bytes(), &expected);
            }
        }
    });
}

#[test]
fn big_endian_numbers_are_swapped_unless_the_caller_keeps_them() {
    any_driver().run(|| {
        let spec = kvikio_array_spec {
            fill_value: leak_slice(&[0x0506_u16]).cast(),
            ..spec(KVIKIO_TYPE_UINT16, &[5], &[3])
        };
        Array::create("big", "", &spec).unwrap();
        edit_metadata("big", "little", "big");
        let array = Array::open("big", "", "r+").unwrap();
        assert_eq!((array.info().is_big_endian, &array.info().fill_value[..2]), (1, &[6, 5][..]));
        for (memory, start, bytes) in [(Memory::Device, 0, [2, 1]), (Memory::Pageable, 1, [4, 3])] {
            array.write(Buffer::with_bytes(memory, &bytes), &block(&[start], &[1])).unwrap();
        }
        assert_file("big/c/0", &[1, 2, 3, 4, 5, 6]);
        for memory in Memory::HOST_AND_DEVICE {
            let actual = read_as(array, memory, 5, KVIKIO_TYPE_UINT16, 0);
            assert_eq!(actual, [2, 1, 4, 3, 6, 5, 6, 5, 6, 5]);
            assert_eq!(
                read_as(array, memory, 5, KVIKIO_TYPE_UINT16, KVIKIO_SELECT_KEEP_BYTE_ORDER),
                [1, 2, 3, 4, 5, 6, 5, 6, 5, 6]
            );
        }
    });
}

#[test]
fn attributes_that_cannot_unpack_are_named() {
    no_driver().run(|| {
        for (attributes, status, words) in [
            (r#"{"scale_factor": "half"}"#, DAMAGED, "scale_factor has \"half\""),
            (r#"{"add_offset": [1, 2]}"#, DAMAGED, "add_offset has several"),
            (r#"{"missing_value": [1, 2, 3, 4, 5, 6, 7, 8, 9]}"#, UNAVAILABLE, "limit of 8"),
        ] {
            let spec = kvikio_array_spec {
                attributes: leak_str(attributes),
                flags: KVIKIO_CREATE_REPLACE,
                ..spec(KVIKIO_TYPE_FLOAT32, &[], &[])
            };
            let (array, buffer) = (Array::create("a", "", &spec).unwrap(), Buffer::pageable(4));
            fails(array.read(buffer, &as_type(0, UNPACK)), status, &[words]);
            array.read(buffer, null()).unwrap();
        }
    });
}

#[test]
fn a_cast_fails_exactly_where_a_number_does_not_fit() {
    any_driver().run(|| {
        let (two_63, largest_single) = (2_f64.powi(63), f64::from(f32::MAX));
        // For each type, the numbers that just fit and those that just do not.
        let reals: [(i32, &[f64], &[f64]); 7] = [
            (KVIKIO_TYPE_INT8, &[-128.9, 127.9], &[-129.0, 128.0, f64::NAN, f64::INFINITY]),
            (KVIKIO_TYPE_UINT8, &[-0.9, 255.9], &[-1.0, 256.0]),
            (KVIKIO_TYPE_INT64, &[-two_63, two_63.next_down()], &[(-two_63).next_down(), two_63]),
            (KVIKIO_TYPE_UINT64, &[(2.0 * two_63).next_down()], &[2.0 * two_63, -1.0]),
            (KVIKIO_TYPE_FLOAT16, &[65519.0, f64::NAN, f64::NEG_INFINITY, 1e-30], &[65520.0, -1e9]),
            (KVIKIO_TYPE_BFLOAT16, &[3.38e38], &[largest_single]),
            (KVIKIO_TYPE_FLOAT32, &[largest_single, f64::INFINITY], &[3.5e38, -1e300]),
        ];
        let integers: [(i32, &[i64], &[i64]); 4] = [
            (KVIKIO_TYPE_INT32, &[-1 << 31, (1 << 31) - 1], &[(-1 << 31) - 1, 1 << 31]),
            (KVIKIO_TYPE_UINT64, &[0, i64::MAX], &[-1]),
            (KVIKIO_TYPE_FLOAT16, &[-65519], &[-65520, 65520]),
            (KVIKIO_TYPE_BOOL, &[i64::MIN, 2], &[]),
        ];
        let check = |from, to, numbers: Vec<u8>, fits: bool| {
            let stored = kvikio_array_spec { flags: KVIKIO_CREATE_REPLACE, ..spec(from, &[], &[]) };
            for number in numbers.chunks(8) {
                let array = Array::with_bytes("a", "", &stored, number);
                for memory in Memory::HOST_AND_DEVICE {
                    let read = array.read(Buffer::new(memory, 8), &as_type(to, 0));
                    assert_eq!(read.is_ok(), fits, "{number:?} of {from} to {to} in {memory:?}");
                }
            }
        };
        for (to, fitting, unfit) in reals {
            check(KVIKIO_TYPE_FLOAT64, to, bytes_of(fitting), true);
            check(KVIKIO_TYPE_FLOAT64, to, bytes_of(unfit), false);
        }
        for (to, fitting, unfit) in integers {
            check(KVIKIO_TYPE_INT64, to, bytes_of(fitting), true);
            check(KVIKIO_TYPE_INT64, to, bytes_of(unfit), false);
        }
        check(KVIKIO_TYPE_UINT64, KVIKIO_TYPE_INT64, bytes_of(&[1_u64 << 63]), false);
    });
}

#[test]
fn a_failed_cast_names_its_element_in_any_selection() {
    any_driver().run(|| {
        let (mut random, stream, shape) =
            (fastrand::Rng::with_seed(6), prepared_stream(), [30, 41, 50]);
        for round in 0..40 {
            let chosen = RandomSelection::random(&mut random, &shape, 1);
            let mut numbers = vec![5_i32; 30 * 41 * 50];
            let (unfit, _) = chosen.pairs[random.usize(..chosen.pairs.len())];
            numbers[unfit] = -7;
            let stored = kvikio_array_spec {
                compression: round % 2,
                ..spec(KVIKIO_TYPE_INT32, &shape, &[9, 41, 13])
            };
            let array = Array::with_bytes(
                STORES[random.usize(..2)],
                &round.to_string(),
                &stored,
                &bytes_of(&numbers),
            );
            DEFAULT_CONTEXT.set("COPY_KERNEL", ["on", "off"][random.usize(..2)]).unwrap();
            let selection =
                kvikio_selection { element_type: KVIKIO_TYPE_UINT8, ..chosen.selection };
            let element = format!(
                "element ({}, {}, {}): -7 does not fit in uint8",
                unfit / 2050,
                unfit / 50 % 41,
                unfit % 50
            );
            for memory in Memory::HOST_AND_DEVICE {
                let buffer = chosen.at_origin(Buffer::new(memory, chosen.buffer_length), 1);
                let options = if random.bool() { on_stream(stream) } else { io_options() };
                let result = array.start(Read, buffer, &selection, &options).unwrap().finish();
                fails(result, INVALID, &[&element]);
            }
        }
    });
}
