//! Strided transfers, whose elements have gaps or another order in memory or in the file.

use std::ptr::null;

use fastrand::Rng;

use crate::support::*;

const BUFFER_SIZE: usize = 4 * MIB;

/// Returns the offset of element 0 and the strides of a random layout, whose dimensions are in any
/// order, padded, stepped through or reversed.
fn random_layout(
    random: &mut Rng,
    size: usize,
    counts: &[usize],
    may_repeat: bool,
) -> (usize, Vec<isize>) {
    let mut order = Vec::from_iter(0..counts.len());
    if random.u8(..3) == 0 {
        random.shuffle(&mut order);
    }
    let (mut strides, mut span) = (vec![0; counts.len()], size);
    let mut origin = random.choice([0, 0, 1, 8, 4090]).unwrap();
    for dimension in order {
        let stride = match random.u8(..12) {
            0 => span + random.usize(..20),
            1 => span + size * random.usize(..4),
            2 => span + random.usize(..6000),
            3 if may_repeat => size * random.usize(..=span / size),
            _ => span,
        };
        let reach = stride * (counts[dimension] - 1);
        let is_reversed = random.u8(..6) == 0;
        origin += if is_reversed { reach } else { 0 };
        strides[dimension] = if is_reversed { -(stride as isize) } else { stride as isize };
        span += reach;
    }
    (origin, strides)
}

/// Returns the position of each element in memory and in the file.
fn element_positions(start: usize, offset: usize, shape: &[Dimension]) -> Vec<(usize, usize)> {
    shape.iter().fold(vec![(start, offset)], |positions, &(count, memory, file)| {
        let step = |i| {
            positions.iter().map(move |(start, offset)| {
                (start.wrapping_add_signed(i * memory), offset.wrapping_add_signed(i * file))
            })
        };
        (0..count as isize).flat_map(step).collect()
    })
}

/// Compares random strided transfers with a model of the file and buffer. `vary` runs before each.
pub fn check_random_selections(
    memory: Memory,
    stream: Option<usize>,
    rounds: u64,
    most_elements: usize,
    vary: impl Fn(&mut Rng),
) {
    let buffer = Buffer::new(memory, BUFFER_SIZE);
    let options = stream.map_or(io_options(), on_stream);
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        vary(random);
        let direction = if random.bool() { Read } else { Write };
        let (size, start, offset, shape, positions) = loop {
            let size =
                random.choice([1, 2, 3, 4, 8, 8, 16, 24, 1000, 4096, 70_001, 300_000]).unwrap();
            let rank = random.usize(..=8);
            let mut elements_left = most_elements.min(BUFFER_SIZE / size);
            let count = |_| {
                let most = elements_left.min(random.choice([2, 5, 40, 3000]).unwrap());
                let count = random.usize(1..=most);
                elements_left /= count;
                count
            };
            let counts = Vec::from_iter((0..rank).map(count));
            let (start, in_memory) = random_layout(random, size, &counts, direction == Write);
            let (offset, in_file) = random_layout(random, size, &counts, direction == Read);
            let shape =
                Vec::from_iter((0..rank).map(|at| (counts[at], in_memory[at], in_file[at])));
            let positions = element_positions(start, offset, &shape);
            if positions.iter().all(|&(start, offset)| start.max(offset) + size <= BUFFER_SIZE) {
                break (size, start, offset, shape, positions);
            }
        };
        let end = positions.iter().map(|(_, offset)| offset + size).max().unwrap();
        let mut file =
            random_file("data", if direction == Read { end } else { random.usize(..2 * end) });
        let mut expected = random_bytes(BUFFER_SIZE, seed);
        buffer.fill(&expected);

        let handle = open("data", "r+");
        let moved = handle
            .strided(direction, buffer.part(start, size), offset, &shape, &options)
            .and_then(Future::finish);
        let case =
            format!("seed {seed}: {direction:?} of {size} at {start} and {offset}, {shape:?}");
        assert_eq!(moved, Ok(positions.len() * size), "{case}");
        handle.close().unwrap();

        file.resize(file.len().max(end), 0);
        for (start, offset) in positions {
            for (expected, stored) in expected[start..][..size].iter_mut().zip(&mut file[offset..])
            {
                if direction == Read { *expected = *stored } else { *stored = *expected }
            }
        }
        assert_eq!(first_difference(&buffer.bytes(), &expected), None, "{case}");
        assert_eq!(first_difference(&std::fs::read("data").unwrap(), &file), None, "{case}");
    }
}

#[test]
fn random_selections_of_host_memory_match_the_model() {
    no_driver().run(|| check_random_selections(Memory::Pageable, None, 200, 20_000, vary_settings));
}

#[test]
fn random_selections_of_device_memory_match_the_model() {
    any_driver().run(|| check_random_selections(Memory::Device, None, 150, 3000, vary_settings));
}

#[test]
fn random_selections_on_a_stream_match_the_model() {
    any_driver().run(|| {
        cuda::use_device(0);
        for (memory, rounds) in [(Memory::Device, 120), (Memory::Managed, 15), (Memory::Pinned, 15)]
        {
            check_random_selections(
                memory,
                Some(cuda::new_stream(false)),
                rounds,
                10_000,
                vary_settings,
            );
        }
    });
}

#[test]
fn the_kernel_moves_rows_of_every_size_at_every_alignment() {
    any_driver().run(|| {
        let (bytes, buffer) = (random_file("data", 64 * KIB), Buffer::device(8 * KIB));
        let (source, target) = (open("data", "r"), open("copy", "w"));
        for (size, start) in (1..=48).flat_map(|size| [0, 1, 4, 8, 15].map(|start| (size, start))) {
            let (stride, gap) = (size + [0, 4, 8, 16, 3][(size + start) % 5], [0, 16, 1][size % 3]);
            let mut expected = vec![0; buffer.size];
            buffer.fill(&expected);
            let run = |file: File, direction, pitch: usize| {
                let shape = [(100, stride as isize, pitch as isize)];
                file.strided(direction, buffer.part(start, size), 0, &shape, null())
                    .unwrap()
                    .finish()
                    .unwrap()
            };
            run(source, Read, size + gap);
            run(target, Write, size);
            let rows = Vec::from_iter((0..100).map(|row| &bytes[row * (size + gap)..][..size]));
            rows.iter()
                .enumerate()
                .for_each(|(at, row)| expected[start + at * stride..][..size].copy_from_slice(row));
            assert_eq!(first_difference(&buffer.bytes(), &expected), None, "{size} at {start}");
            assert_file("copy", &rows.concat());
        }
    });
}

#[test]
fn ranks_write_their_blocks_without_halos_into_one_array_at_once() {
    any_driver().run(|| {
        const SIDE: usize = 24;
        const PADDED: usize = SIDE + 4;
        let global = random_bytes(2 * SIDE * SIDE * SIDE * 8, 1);
        let shape = [1, PADDED, PADDED * PADDED].into_iter().zip([1, 2 * SIDE, 2 * SIDE * SIDE]);
        let shape = Vec::from_iter(
            shape.map(|(memory, file)| (SIDE, 8 * memory as isize, 8 * file as isize)),
        );
        let start = 8 * 2 * (1 + PADDED + PADDED * PADDED);
        let stall = fault::hold("pwrite", 0);
        let futures = [0, 1].map(|rank| {
            let mut block = vec![0xAA; PADDED * PADDED * PADDED * 8];
            for (start, offset) in element_positions(start, rank * SIDE * 8, &shape) {
                block[start..][..8].copy_from_slice(&global[offset..][..8]);
            }
            let options = kvikio_file_options { flags: KVIKIO_OPEN_NO_TRUNCATE, ..file_options() };
            let file = File::open_with("array", "w", &options).unwrap();
            let block = Buffer::with_bytes(Memory::Device, &block);
            file.strided(Write, block.part(start, 8), rank * SIDE * 8, &shape, null()).unwrap()
        });
        drop(stall);
        assert_eq!(futures.map(Future::finish), [Ok(global.len() / 2), Ok(global.len() / 2)]);
        assert_file("array", &global);
        // One write for each row, no read to fill a gap, and the packing done on the device.
        assert_eq!((fault::calls("pwrite"), fault::calls("pread")), (2 * SIDE * SIDE, 0));
        assert!(DEFAULT_CONTEXT.counter("from_device.copies") < 20);
    });
}

#[test]
fn a_short_file_or_a_full_disk_gives_the_count_of_the_leading_bytes() {
    any_driver().run(|| {
        let bytes = random_file("data", 1007);
        for memory in Memory::HOST_AND_DEVICE {
            let buffer = Buffer::with_bytes(memory, &[0; 3000]);
            let run = |name, direction| {
                open(name, "r+").strided(direction, buffer.part(0, 10), 0, &[(100, 30, 20)], null())
            };
            assert_eq!(run("data", Read).unwrap().finish(), Ok(507));
            assert_same(&buffer.part(1500, 1500).bytes(), &[&bytes[1000..], &[0; 1493]].concat());
            random_file("full", 0);
            fault::fill_disk_at(1007);
            let failure = fails(
                run("full", Write).unwrap().finish(),
                KVIKIO_ERROR_NO_SPACE,
                &["strided write"],
            );
            assert_eq!(failure.done, 507);
        }
    });
}

#[test]
fn components_are_interleaved_in_the_file_and_a_read_may_stop_at_any_byte() {
    any_driver().run(|| {
        const POINTS: usize = 3000;
        for (memory, size) in Memory::HOST_AND_DEVICE
            .into_iter()
            .flat_map(|memory| [1, 4, 8, 16].map(|size| (memory, size)))
        {
            let (total, component) = (3 * POINTS * size, POINTS * size);
            let shape = [
                (3, component as isize, size as isize),
                (POINTS, size as isize, 3 * size as isize),
            ];
            let (bytes, positions) = (random_bytes(total, 1), element_positions(0, 0, &shape));
            let (file, buffer) = (open("data", "w+"), Buffer::with_bytes(memory, &bytes));
            let run = |direction| {
                file.strided(direction, buffer.part(0, size), 0, &shape, null()).unwrap().finish()
            };
            assert_eq!(run(Write), Ok(total));
            let stored = Vec::from_iter(
                positions.iter().flat_map(|(start, _)| &bytes[*start..][..size]).copied(),
            );
            assert_file("data", &stored);
            for end in [total, total - 1, total / 2 + size + 1, 4 * size, 1] {
                let mut expected = vec![0; total];
                buffer.fill(&expected);
                file.truncate(end as u64).unwrap();
                assert_eq!(run(Read), Ok(end));
                (0..end).for_each(|at| expected[positions[at / size].0 + at % size] = stored[at]);
                assert_same(&buffer.bytes(), &expected);
            }
        }
    });
}

#[test]
fn an_impossible_selection_is_refused_with_the_reason() {
    any_driver().run(|| {
        let (file, element) = (open("data", "w+"), Buffer::device(2 * MIB).part(0, 8));
        let refused = |direction, shape: &[Dimension], words| {
            fails(file.strided(direction, element, 0, shape, null()), INVALID, &["strided", words])
        };
        refused(Write, &[(4, 8, 1)], "file stride 1 makes elements overlap");
        refused(Write, &[(4, 1, 8)], "strides count bytes");
        refused(Read, &[(4, -8, 8)], "allocation starts");
        refused(Write, &[(4, 8, 8), (4, 32, 24)], "needs at least 32");
        refused(Read, &[(4, 0, 8)], "memory stride 0");
        refused(Read, &[(4, 8, -8)], "file offsets");
        refused(Read, &[(3, 8, isize::MAX)], "file offsets");
        refused(Read, &[(3, isize::MIN, 8)], "address space");
        refused(Read, &[(1 << 40, 0, 0), (1 << 40, 0, 0)], "2^63 - 1 bytes");
        refused(Read, &[(2, 1 << 40, 8)], "allocation ends");
        fails(file.strided(Read, element, 0, &[(1, 8, 8); 9], null()), INVALID, &["limit of 8"]);
        let result = open("log", "a").strided(Write, element, 0, &[(2, 8, 8)], null());
        fails(result, INVALID, &["append"]);
        assert_eq!(
            file.strided(Write, element, 0, &[(0, 8, 8), (5, 0, 0)], null()).unwrap().finish(),
            Ok(0)
        );
        assert_eq!(file.size(), 0);

        let unmapped = Buffer { address: 4096, size: 8, memory: Memory::Pageable };
        let future = file.strided(Write, unmapped, 0, &[(50, 16, 8)], null()).unwrap();
        fails(future.finish(), INVALID, &["Bad address"]);
    });
}
