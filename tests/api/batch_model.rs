//! Random batches, compared with a model that moves one item at a time.

use fastrand::Rng;

use crate::support::*;

const BUFFER_SIZE: usize = 3 * MIB;
const NAMES: [&str; 3] = ["one", "two", "three"];

struct PlannedItem {
    file: usize,
    buffer: usize,
    start: usize,
    size: usize,
    offset: usize,
}

/// Returns random items that are often adjacent in memory, in the file, or in both. Only the file
/// ranges of reads may overlap.
fn plan(random: &mut Rng, direction: Direction, buffers: usize) -> Vec<PlannedItem> {
    let (mut file_ends, mut buffer_ends) = ([0; NAMES.len()], vec![0; buffers]);
    let (max_bits, unit) = (random.u32(4..21), random.choice([1, 1, 8, 4096]).unwrap());
    let (mut items, mut file, mut buffer) = (Vec::new(), 0, 0);
    for _ in 0..random.usize(1..400) {
        if random.u8(..4) == 0 {
            (file, buffer) = (random.usize(..NAMES.len()), random.usize(..buffers));
        }
        let mut length = |max_bits| {
            let bits = random.u32(..=max_bits);
            random.usize(..1 << bits).next_multiple_of(unit)
        };
        let (size, gaps) = (length(max_bits), [length(15), length(6)]);
        let [file_gap, buffer_gap] = gaps.map(|gap| if random.bool() { gap } else { 0 });
        let (start, mut offset) = (buffer_ends[buffer] + buffer_gap, file_ends[file] + file_gap);
        if direction == Read && random.u8(..8) == 0 {
            offset = offset.saturating_sub(random.usize(..5000));
        }
        if start + size <= BUFFER_SIZE {
            (buffer_ends[buffer], file_ends[file]) = (start + size, offset + size);
            items.push(PlannedItem { file, buffer, start, size, offset });
        }
    }
    random.shuffle(&mut items);
    items
}

/// Compares random batches with a model of the files and buffers. `vary` runs before each batch.
pub fn check_random_batches(
    memories: &[Memory],
    stream: Option<usize>,
    rounds: u64,
    vary: impl Fn(&mut Rng),
) {
    let buffers: Vec<_> = memories.iter().map(|&memory| Buffer::new(memory, BUFFER_SIZE)).collect();
    let options = stream.map_or(io_options(), on_stream);
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        vary(random);
        let direction = if random.bool() { Read } else { Write };
        let by_path = random.u8(..3) == 0;
        let mut files = NAMES.map(|name| random_file(name, random.usize(..MIB)));
        let mut memory: Vec<_> =
            buffers.iter().map(|_| random_bytes(BUFFER_SIZE, random.u64(..))).collect();
        buffers.iter().zip(&memory).for_each(|(buffer, bytes)| buffer.fill(bytes));
        let planned = plan(random, direction, buffers.len());
        let handles = NAMES.map(|name| open(name, "r+"));
        let part = |item: &PlannedItem| buffers[item.buffer].part(item.start, item.size);

        let future = if by_path {
            let items: Vec<_> =
                planned.iter().map(|item| (NAMES[item.file], part(item), item.offset)).collect();
            path_batch_with(
                if direction == Read { "r" } else { "r+" },
                &items,
                std::ptr::null(),
                &options,
            )
        } else {
            let items: Vec<_> =
                planned.iter().map(|item| (handles[item.file], part(item), item.offset)).collect();
            batch_with(direction, &items, &options)
        };
        let future = future.unwrap();
        let total = future.wait().unwrap();

        let mut expected_total = 0;
        for (index, &PlannedItem { file, buffer, start, size, offset }) in
            planned.iter().enumerate()
        {
            let (file, memory) = (&mut files[file], &mut memory[buffer][start..start + size]);
            if direction == Write && size > 0 {
                file.resize(file.len().max(offset + size), 0);
            }
            let stored = file.iter_mut().skip(offset);
            let count = stored.len().min(size);
            for (stored, in_memory) in stored.zip(memory) {
                if direction == Read { *in_memory = *stored } else { *stored = *in_memory }
            }
            assert_eq!(future.item(index), Ok(count), "seed {seed}, item {index}");
            expected_total += count;
        }
        assert_eq!(total, expected_total, "seed {seed}");
        for (buffer, expected) in buffers.iter().zip(&memory) {
            assert_eq!(
                first_difference(&buffer.bytes(), expected),
                None,
                "seed {seed}, {:?}",
                buffer.memory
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

#[test]
fn random_batches_of_host_memory_match_the_model_without_a_driver() {
    no_driver().run(|| check_random_batches(&[Memory::Pageable; 2], None, 80, vary_settings));
}

#[test]
fn random_batches_of_all_kinds_of_memory_match_the_model() {
    any_driver().run(|| check_random_batches(&Memory::ALL, None, 60, vary_settings));
}

#[test]
fn random_batches_on_a_stream_match_the_model() {
    any_driver().run(|| {
        cuda::use_device(0);
        check_random_batches(&Memory::ALL, Some(cuda::new_stream(false)), 60, vary_settings);
    });
}

#[test]
fn random_batches_match_the_model_despite_short_and_interrupted_calls() {
    any_driver().run(|| {
        fault::every("pread", 3, fault::SHORT);
        fault::every("pwrite", 2, libc::EINTR);
        fault::always("process_vm_readv", libc::EPERM);
        check_random_batches(&Memory::HOST_AND_DEVICE, None, 20, vary_settings);
    });
}
