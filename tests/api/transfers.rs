//! Plain reads and writes move the right bytes, at any offset, size and alignment.

use std::os::unix::fs::FileExt;

use crate::support::*;

/// Returns a size of any magnitude up to `limit`, often on or next to a page boundary.
fn awkward_size(random: &mut fastrand::Rng, limit: usize) -> usize {
    let bits = random.u32(0..=limit.ilog2() + 1);
    let size = random.usize(..1 << bits);
    let near_boundary = (size & !4095) + random.usize(0..3);
    [size, size & !4095, near_boundary.saturating_sub(1)][random.usize(..3)].min(limit)
}

/// Compares random reads and writes with a model of the file and of the whole buffer.
pub fn check_random_transfers(
    memory: Memory,
    seed: u64,
    steps: usize,
    mut between: impl FnMut(&mut fastrand::Rng),
) {
    const BUFFER_SIZE: usize = 3 * MIB;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut on_disk = random_file("data", MIB + 123);
    let mut in_memory = random_bytes(BUFFER_SIZE, seed);
    let (file, buffer) = (open("data", "r+"), Buffer::with_bytes(memory, &in_memory));
    for step in 0..steps {
        between(&mut random);
        let size = awkward_size(&mut random, BUFFER_SIZE - 1);
        let start = awkward_size(&mut random, BUFFER_SIZE - size);
        let offset = awkward_size(&mut random, 2 * MIB);
        let (part, blocking) = (buffer.part(start, size), random.bool());
        let case =
            format!("{memory:?}, seed {seed}, step {step}: {size} bytes at {offset} and {start}");
        if random.bool() {
            let done =
                if blocking { file.read(part, offset) } else { file.pread(part, offset).finish() };
            let found = on_disk.get(offset..).unwrap_or_default();
            let count = size.min(found.len());
            assert_eq!(done, Ok(count), "{case}");
            in_memory[start..start + count].copy_from_slice(&found[..count]);
            assert_eq!(first_difference(&buffer.bytes(), &in_memory), None, "{case}: {count} read");
        } else {
            let done = if blocking {
                file.write(part, offset)
            } else {
                file.pwrite(part, offset).finish()
            };
            assert_eq!(done, Ok(size), "{case}");
            if size > 0 {
                on_disk.resize(on_disk.len().max(offset + size), 0);
                on_disk[offset..offset + size].copy_from_slice(&in_memory[start..start + size]);
            }
            assert_eq!(first_difference(&std::fs::read("data").unwrap(), &on_disk), None, "{case}");
        }
        if random.usize(..10) == 0 {
            on_disk.truncate(awkward_size(&mut random, 2 * MIB));
            file.truncate(on_disk.len() as u64).unwrap();
        }
    }
    file.close().unwrap();
}

fn change_a_setting(random: &mut fastrand::Rng) {
    const SWITCH: &[&str] = &["on", "off"];
    let (name, values) = [
        ("NTHREADS", &["1", "2", "13"][..]),
        ("TASK_SIZE", &["3001", "70001", "1M", ""]),
        ("BOUNCE_BUFFER_SIZE", &["10000", "300K", ""]),
        ("PINNED_BUDGET", &["64K", "3M", ""]),
        ("GDS_THRESHOLD", &["0", "1M", ""]),
        ("AUTO_DIRECT_IO_READ", SWITCH),
        ("AUTO_DIRECT_IO_READ_OVERREAD", SWITCH),
        ("AUTO_DIRECT_IO_WRITE", SWITCH),
        ("THREAD_POOL_PER_BLOCK_DEVICE", SWITCH),
    ][random.usize(..9)];
    DEFAULT_CONTEXT.set(name, values[random.usize(..values.len())]).unwrap();
}

#[test]
fn host_memory_matches_the_model_without_a_driver() {
    no_driver().run(|| check_random_transfers(Memory::Pageable, 1, 400, change_a_setting));
}

#[test]
fn every_kind_of_memory_matches_the_model_with_default_settings() {
    // Two routes are taken only with many threads.
    any_driver().with("KVIKIO_NTHREADS", "16").run(|| {
        Memory::ALL.into_iter().for_each(|memory| check_random_transfers(memory, 2, 80, |_| {}))
    });
}

#[test]
fn each_route_that_the_defaults_choose_is_taken_and_gives_the_right_bytes() {
    double().with("KVIKIO_NTHREADS", "16").run(|| {
        let (bytes, file) = (random_file("data", 70 * MIB), open("data", "r"));
        // Returns a read's counts of system calls, kernels, single copies and groups of copies.
        let calls_of = |memory, size, blocks: bool| {
            let count = || {
                ["pread", "cuLaunchKernel", "cuMemcpyHtoDAsync_v2", "cuMemcpyBatchAsync"]
                    .map(fault::calls)
            };
            let (buffer, before) = (Buffer::new(memory, size), count());
            let done = if blocks { file.read(buffer, 7) } else { file.pread(buffer, 7).finish() };
            let after = count();
            assert_eq!(done, Ok(size));
            assert_same(&buffer.bytes(), &bytes[7..][..size]);
            std::array::from_fn::<_, 4, _>(|at| after[at] - before[at])
        };
        assert!(matches!(calls_of(Memory::Pageable, 4 * MIB, true), [(2..), 0, 0, 0]), "host");
        assert_eq!(calls_of(Memory::Device, 4 * KIB, true), [1, 0, 1, 0], "inline");
        assert!(matches!(calls_of(Memory::Device, 69 * MIB, false), [_, 0, _, (1..)]), "groups");
        assert!(
            matches!(calls_of(Memory::Device, MIB, false), [(32..), 0, (1..), 0]),
            "shared buffers"
        );
        assert!(
            matches!(calls_of(Memory::Device, MIB, true), [(32..), (1..), 0, 0]),
            "the copy kernel"
        );
    });
}

#[test]
fn every_kind_of_memory_matches_the_model_while_settings_change() {
    any_driver().run(|| {
        for (seed, memory) in (3..).zip(Memory::ALL) {
            check_random_transfers(memory, seed, 150, change_a_setting);
        }
    });
}

#[test]
fn offsets_past_4_gib_do_not_wrap() {
    any_driver().run(|| {
        for memory in Memory::HOST_AND_DEVICE {
            let (offset, bytes) = ((4 << 30) - MIB - 1, random_bytes(3 * MIB, 1));
            let file = open("sparse", "w+");
            assert_eq!(file.write(Buffer::with_bytes(memory, &bytes), offset), Ok(3 * MIB));
            assert_eq!(file.size(), offset + 3 * MIB);
            let mut on_disk = vec![0; 3 * MIB];
            std::fs::File::open("sparse")
                .unwrap()
                .read_exact_at(&mut on_disk, offset as u64)
                .unwrap();
            assert_same(&on_disk, &bytes);
            let back = Buffer::new(memory, MIB);
            assert_eq!(file.read(back, offset + 2 * MIB), Ok(MIB));
            assert_same(&back.bytes(), &bytes[2 * MIB..]);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn one_transfer_may_be_larger_than_4_gib() {
    real_driver().run(|| {
        let (tail, size) = (random_bytes(MIB, 1), (4 << 30) + MIB);
        std::fs::File::create("sparse").unwrap().write_all_at(&tail, 4 << 30).unwrap();
        let buffer = Buffer::device(size);
        buffer.set_on(cuda::DEFAULT_STREAM, 1);
        assert_eq!(open("sparse", "r").read(buffer, 0), Ok(size));
        assert_same(&buffer.part(4 << 30, MIB).bytes(), &tail);
        assert_same(&buffer.part(0, MIB).bytes(), &[0; MIB]);
        assert!(DEFAULT_CONTEXT.counter("pinned.peak") <= 128 * MIB);
    });
}

#[test]
fn a_long_read_that_crosses_the_end_gets_every_byte_before_it() {
    any_driver().run(|| {
        let bytes = random_file("data", 70 * MIB + 5);
        for memory in Memory::HOST_AND_DEVICE {
            let buffer = Buffer::new(memory, 200 * MIB);
            assert_eq!(open("data", "r").read(buffer, 3), Ok(bytes.len() - 3));
            assert_same(&buffer.part(0, bytes.len() - 3).bytes(), &bytes[3..]);
        }
    });
}

#[test]
fn a_huge_read_of_a_small_file_takes_few_system_calls() {
    no_driver().run(|| {
        let bytes = random_file("data", 100);
        let buffer = Buffer::pageable(4 * MIB);
        assert_eq!(open("data", "r").read(Buffer { size: 1 << 44, ..buffer }, 0), Ok(100));
        assert_same(&buffer.part(0, 100).bytes(), &bytes);
        assert!(fault::calls("pread") < 1000);
    });
}

#[test]
fn counters_tell_the_direction_and_the_route() {
    any_driver().run(|| {
        let file = open("data", "w+");
        let (host, device) = (Buffer::pageable(1000), Buffer::device(MIB));
        file.write(device, 0).unwrap();
        file.write(host, 0).unwrap();
        file.read(host.part(0, 10), 0).unwrap();
        file.read(host.part(0, 20), 0).unwrap();
        file.read(device, MIB - 7).unwrap();
        for (name, value) in [
            ("write.bounce.requests", 1),
            ("write.bounce.bytes", MIB),
            ("from_device.bytes", MIB),
            ("write.host.requests", 1),
            ("write.host.bytes", 1000),
            ("read.host.requests", 2),
            ("read.host.bytes", 30),
            ("read.bounce.bytes", 7),
            ("to_device.copies", 1),
            ("to_device.bytes", 7),
            ("read.cufile.requests", 0),
            ("queue.depth", 0),
            ("queue.peak", 1),
        ] {
            assert_eq!(DEFAULT_CONTEXT.counter(name), value, "{name}");
        }
        let names =
            (0..).map(|index| kvikio_counter_name(index)).take_while(|name| !name.is_null());
        let fresh = Context::create().unwrap();
        assert_eq!(names.map(|name| fresh.counter(&from_c_str(name))).max(), Some(0));
    });
}
