//! Random batches, beside a model that moves one item at a time.

use fastrand::Rng;

use crate::support::*;

const ARENA: usize = 3 * MIB;
const NAMES: [&str; 3] = ["one", "two", "three"];

struct Planned {
    file: usize,
    arena: usize,
    start: usize,
    size: usize,
    offset: usize,
}

/// Ranges that overlap on neither side, and are often neighbours on one or both.
fn plan(random: &mut Rng, way: Way, arenas: usize) -> Vec<Planned> {
    let (mut file_ends, mut arena_ends) = ([0; NAMES.len()], vec![0; arenas]);
    let (widest, unit) = (random.u32(4..21), random.choice([1, 1, 8, 4096]).unwrap());
    let (mut items, mut file, mut arena) = (Vec::new(), 0, 0);
    for _ in 0..random.usize(1..400) {
        if random.u8(..4) == 0 {
            (file, arena) = (random.usize(..NAMES.len()), random.usize(..arenas));
        }
        let mut length = |widest| {
            let bits = random.u32(..=widest);
            random.usize(..1 << bits).next_multiple_of(unit)
        };
        let (size, gaps) = (length(widest), [length(15), length(6)]);
        let [file_gap, arena_gap] = gaps.map(|gap| if random.bool() { gap } else { 0 });
        let (start, mut offset) = (arena_ends[arena] + arena_gap, file_ends[file] + file_gap);
        if way == Way::Read && random.u8(..8) == 0 {
            offset = offset.saturating_sub(random.usize(..5000));
        }
        if start + size <= ARENA {
            (arena_ends[arena], file_ends[file]) = (start + size, offset + size);
            items.push(Planned { file, arena, start, size, offset });
        }
    }
    random.shuffle(&mut items);
    items
}

pub fn follow_a_model(
    memories: &[Memory],
    stream: Option<usize>,
    rounds: u64,
    vary: impl Fn(&mut Rng),
) {
    let arenas: Vec<_> = memories.iter().map(|&memory| Buffer::new(memory, ARENA)).collect();
    let options = stream.map_or(io_options(), on_stream);
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        vary(random);
        let (way, by_path) =
            (if random.bool() { Way::Read } else { Way::Write }, random.u8(..3) == 0);
        let mut files = NAMES.map(|name| random_file(name, random.usize(..MIB)));
        let mut memory: Vec<_> =
            arenas.iter().map(|_| random_bytes(ARENA, random.u64(..))).collect();
        arenas.iter().zip(&memory).for_each(|(arena, bytes)| arena.fill(bytes));
        let (planned, handles) =
            (plan(random, way, arenas.len()), NAMES.map(|name| open(name, "r+")));
        let part = |item: &Planned| arenas[item.arena].part(item.start, item.size);

        let future = if by_path {
            let items: Vec<_> =
                planned.iter().map(|item| (NAMES[item.file], part(item), item.offset)).collect();
            path_batch_with(
                if way == Way::Read { "r" } else { "r+" },
                &items,
                std::ptr::null(),
                &options,
            )
        } else {
            let items: Vec<_> =
                planned.iter().map(|item| (handles[item.file], part(item), item.offset)).collect();
            batch_with(way, &items, &options)
        };
        let future = future.unwrap();
        let total = future.wait().unwrap();

        let mut expected_total = 0;
        for (index, &Planned { file, arena, start, size, offset }) in planned.iter().enumerate() {
            let (file, memory) = (&mut files[file], &mut memory[arena][start..start + size]);
            if way == Way::Write && size > 0 {
                file.resize(file.len().max(offset + size), 0);
            }
            let stored = file.iter_mut().skip(offset);
            let count = stored.len().min(size);
            for (stored, held) in stored.zip(memory) {
                if way == Way::Read { *held = *stored } else { *stored = *held }
            }
            assert_eq!(future.item(index), Ok(count), "seed {seed}, item {index}");
            expected_total += count;
        }
        assert_eq!(total, expected_total, "seed {seed}");
        for (arena, expected) in arenas.iter().zip(&memory) {
            assert_eq!(
                first_difference(&arena.bytes(), expected),
                None,
                "seed {seed}, {:?}",
                arena.memory
            );
        }
        for ((name, expected), handle) in NAMES.iter().zip(&files).zip(handles) {
            assert_eq!(
                first_difference(&std::fs::read(name).unwrap(), expected),
                None,
                "seed {seed}"
            );
            handle.close().unwrap();
            assert_eq!(descriptors_of(name), 0, "seed {seed}");
        }
        future.free();
    }
}

fn shuffle(random: &mut Rng) {
    DEFAULT.shuffle_settings(random);
}

#[test]
fn of_host_memory_without_a_driver() {
    no_driver().run(|| follow_a_model(&[Memory::Pageable; 2], None, 80, shuffle));
}

#[test]
fn of_all_kinds_of_memory() {
    any_driver().run(|| follow_a_model(&Memory::ALL, None, 60, shuffle));
}

#[test]
fn of_all_kinds_of_memory_on_a_stream() {
    any_driver().run(|| {
        cuda::use_device(0);
        follow_a_model(&Memory::ALL, Some(cuda::new_stream(false)), 60, shuffle);
    });
}

#[test]
fn with_short_and_interrupted_calls() {
    any_driver().run(|| {
        fault::every("pread", 3, fault::SHORT);
        fault::every("pwrite", 2, libc::EINTR);
        fault::always("process_vm_readv", libc::EPERM);
        follow_a_model(&Memory::BOTH, None, 20, shuffle);
    });
}
