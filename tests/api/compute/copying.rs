//! Copies and fills of each kind of memory.

use crate::support::compute::*;
use crate::support::*;

#[test]
fn random_copies_and_fills_match_a_model() {
    const SIZE: usize = 200 * KIB;
    any_driver().run(|| {
        let buffers = Memory::ALL.map(|memory| Buffer::with_bytes(memory, &vec![0; SIZE]));
        let mut model = buffers.map(|_| vec![0; SIZE]);
        let mut random = fastrand::Rng::with_seed(4);
        // A blocking stream is ordered with calls that have no stream, except for pageable memory.
        let stream = Stream::new(CURRENT, 0);
        for _ in 0..300 {
            let options = if random.bool() { stream.memory_options() } else { blocking() };
            let size = random.usize(..SIZE / 2) >> random.u32(..14);
            let [(to, at), (from, start)] = [0, SIZE / 2]
                .map(|half| (random.usize(..5), half + random.usize(..SIZE / 2 - size)));
            if random.bool() {
                copy(buffers[to].part(at, size), buffers[from].part(start, size), &options)
                    .unwrap();
                let bytes = model[from][start..][..size].to_vec();
                model[to][at..][..size].copy_from_slice(&bytes);
            } else {
                let length = random.choice([1, 2, 3, 4, 8, 16]).unwrap();
                let pattern = random_bytes(length, random.u64(..)).repeat(random.usize(1..3));
                let start = start & !random.choice([0, 1, 3]).unwrap();
                fill(buffers[from].part(start, size), &pattern, &options).unwrap();
                model[from][start..][..size]
                    .chunks_exact_mut(pattern.len())
                    .for_each(|one| one.copy_from_slice(&pattern));
            }
        }
        stream.synchronize().unwrap();
        buffers.iter().zip(&model).for_each(|(buffer, bytes)| assert_same(&buffer.bytes(), bytes));
    });
}

#[test]
fn pageable_memory_is_used_only_after_earlier_work_on_the_stream() {
    any_driver().run(|| {
        let (bytes, device) = (random_file("data", 100), Buffer::device(100));
        let (file, stream) = (open("data", "r"), Stream::non_blocking());
        let being_read = || {
            let host = Buffer::pageable(100);
            stream.delay();
            file.start(Read, host, 0, &on_stream(stream.0)).unwrap().detach();
            host
        };
        copy(device, being_read(), &stream.memory_options()).unwrap();
        let overwritten = being_read();
        fill(overwritten, &[5], &stream.memory_options())
            .and_then(|()| stream.synchronize())
            .unwrap();
        assert_eq!((device.bytes(), overwritten.bytes()), (bytes, vec![5; 100]));
    });
}

#[test]
fn copies_are_counted_by_direction_in_their_own_context() {
    any_driver().run(|| {
        let context = Context::create().unwrap();
        let options = kvikio_memory_options { context: context.0, ..sized() };
        let [host, device] =
            [Memory::Pinned, Memory::Device].map(|memory| Buffer::new(memory, 100));
        let routes = [
            ("to_device", device, host),
            ("from_device", host, device),
            ("on_device", device, device),
            ("on_host", host, host),
        ];
        for (size, (name, to, from)) in (1..).zip(routes) {
            (0..3).for_each(|_| copy(to, from.part(50, size), &options).unwrap());
            let counter =
                |context: Context, what| context.counter(&format!("memory.{name}.{what}"));
            assert_eq!(
                [
                    counter(context, "copies"),
                    counter(context, "bytes"),
                    counter(DEFAULT_CONTEXT, "copies")
                ],
                [3, 3 * size, 0]
            );
        }
        fill(device, &[0], &options).unwrap();
        assert_eq!(context.counter("memory.fills"), 1);
    });
}

#[test]
fn a_copy_or_fill_of_an_impossible_range_is_refused() {
    any_driver().run(|| unsafe {
        let [device, host] =
            [Memory::Device, Memory::Pageable].map(|memory| Buffer::new(memory, 2 * MIB));
        let result = copy(device.part(1, 0), host, &blocking());
        fails(result, INVALID, &["copy 2097152 bytes", "too soon"]);
        fails(copy(host.part(9, 0), host.part(0, 10), &blocking()), INVALID, &["overlap"]);
        let result = copy(host, Buffer { size: usize::MAX, ..host }, &blocking());
        fails(result, INVALID, &["that large"]);
        let result = fill(Buffer { size: 2 * MIB + 8, ..device }, &[1; 8], &blocking());
        fails(result, INVALID, &["too soon"]);
        let result = fill(Buffer { size: usize::MAX, ..host }, &[1; 8], &blocking());
        fails(result, INVALID, &["that large"]);
        for size in [0, 33] {
            fails(fill(host, &vec![0; size], &blocking()), INVALID, &["from 1 to 32"]);
        }
        let from_device =
            kvikio_memory_fill(host.address as _, device.address as _, 4, 1, &blocking());
        fails(checked(from_device), INVALID, &["`pattern` is device memory"]);
    });
}

#[test]
fn a_call_without_a_stream_waits_for_the_current_device_even_with_another_devices_memory() {
    double().run(|| {
        let (file, back) = (open("data", "w+"), Buffer::pageable(1));
        for kind in [PAGEABLE, PINNED, MANAGED] {
            let buffer = alloc_on(kind, 0, 1, &blocking()).unwrap();
            select(1);
            let overtakes = |call: &dyn Fn() -> Result<()>| {
                Stream::DEFAULT.delay();
                let written = file.start(Write, buffer, 0, &on_stream(0)).unwrap();
                call().unwrap();
                written.is_pending()
            };
            assert!(!overtakes(&|| copy(back, buffer, &blocking())));
            assert!(!overtakes(&|| fill(buffer, &[1], &blocking())));
            assert!(!overtakes(&|| free(buffer, &blocking())));
        }
    });
}
