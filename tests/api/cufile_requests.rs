//! Batches, strided transfers and stream order on the cuFile route.

use crate::batch_model::check_random_batches;
use crate::cufile::with_both_libraries;
use crate::strided::check_random_selections;
use crate::support::cuda::{keep_busy, synchronize};
use crate::support::*;

with_both_libraries!(
    compat_off_sends_batches_and_selections_through_cufile,
    aligned_ranges_use_cufiles_stream_calls,
    ranges_that_cufiles_stream_calls_cannot_take_use_bounce_buffers
);

fn bounce_bytes() -> usize {
    DEFAULT_CONTEXT.counter("read.bounce.bytes") + DEFAULT_CONTEXT.counter("write.bounce.bytes")
}

fn compat_off_sends_batches_and_selections_through_cufile() {
    check_random_batches(&[Memory::Device, Memory::Pageable], None, 12, |_| {});
    check_random_selections(Memory::Device, None, 12, 300, |_| {});
    assert!(
        DEFAULT_CONTEXT.counter("read.cufile.bytes") > 0
            && DEFAULT_CONTEXT.counter("write.cufile.bytes") > 0
    );
    assert_eq!(bounce_bytes(), 0);
}

fn aligned_ranges_use_cufiles_stream_calls() {
    let (stream, bytes) = (prepared_stream(), random_file("data", 3 * MIB));
    let (source, target, allocation) =
        (open("data", "r"), open("copy", "w"), Buffer::device(4 * MIB));
    let buffer = allocation.part(0, 3 * MIB);
    let options = on_stream(stream);
    // cuFile's first stream call waits for the device.
    source.start(Read, buffer, 0, &options).and_then(Future::finish).unwrap();
    target.start(Write, buffer.part(0, MIB), 0, &options).and_then(Future::finish).unwrap();

    let busy = keep_busy(stream);
    allocation.set_on(stream, 1);
    let read = source.start(Read, buffer, 0, &options).unwrap();
    // A write behind a read that may yet fail would take the bounce buffers.
    assert!(read.is_pending());
    drop(busy);
    synchronize(stream);
    let busy = keep_busy(stream);
    let halves = [(target, buffer.part(0, MIB), MIB), (target, buffer.part(MIB, MIB), 0)];
    let write = batch_with(Write, &halves, &options).unwrap();
    write.cancel();
    assert!(write.is_pending());
    drop(busy);
    synchronize(stream);
    let actual = (read.wait_for(0), write.wait_for(0), write.item(1));
    assert_eq!(actual, (Ok(bytes.len()), Ok(2 * MIB), Ok(MIB)));
    assert_file("copy", &[&bytes[MIB..2 * MIB], &bytes[..MIB]].concat());
    assert_eq!((bounce_bytes(), DEFAULT_CONTEXT.counter("write.cufile.bytes")), (0, 3 * MIB));
    assert_eq!(source.start(Read, allocation, 0, &options).and_then(Future::finish), Ok(3 * MIB));
    let actual = (allocation.bytes() == [&bytes[..], &[1; MIB]].concat(), bounce_bytes());
    assert_eq!(actual, (true, 3 * MIB));
    target.close().unwrap();
    assert_eq!(descriptors_of("copy"), 0);
}

fn ranges_that_cufiles_stream_calls_cannot_take_use_bounce_buffers() {
    check_random_batches(&[Memory::Device], Some(prepared_stream()), 10, |_| {});
    assert!(bounce_bytes() > 0);
}

#[test]
fn only_items_that_reach_the_gds_threshold_go_in_cufiles_batches() {
    double().with_gds().run(|| {
        let (bytes, file, buffer) =
            (random_file("data", MIB), open("data", "r"), Buffer::device(MIB));
        let sizes = (0..8).map(|at| (at * 32 * KIB, if at % 2 == 0 { 16 * KIB } else { 100 }));
        let items = Vec::from_iter(sizes.map(|(at, size)| (file, buffer.part(at, size), at)));
        assert_eq!(batch(Read, &items).unwrap().finish(), Ok(64 * KIB + 400));
        assert_items_read(&items, &bytes);
        let actual = (fault::calls("batched"), fault::calls("cuFileRead"), bounce_bytes());
        assert_eq!(actual, (4, 0, 400));
    });
}

#[test]
fn items_of_a_failed_cufile_batch_are_retried_one_by_one() {
    for (call, code) in [
        ("cuFileBatchIOSetUp", 5035),
        ("cuFileBatchIOSubmit", 5040),
        ("cuFileBatchIOGetStatus", 5030),
        ("batched", libc::EIO),
    ] {
        double().with("KVIKIO_COMPAT_MODE", "off").run(|| {
            fault::every(call, 2, code);
            check_random_batches(&[Memory::Device], None, 4, |_| {});
            assert!(fault::calls(call) > 1);
        });
    }
}

#[test]
fn a_failed_stream_call_fails_its_item() {
    double().with_gds().run(|| {
        let (stream, file, buffer) = (prepared_stream(), open("data", "w"), Buffer::device(MIB));
        fault::once("cuFileWriteAsync", 0, 5011);
        fault::fill_disk_at(2 * MIB + 4 * KIB);
        let future =
            batch_with(Write, &[0, 1, 2, 3].map(|at| (file, buffer, at * MIB)), &on_stream(stream))
                .unwrap();
        fails(future.wait(), KVIKIO_ERROR_CUFILE, &["cuFileWriteAsync", "3 items"]);
        assert_eq!(future.item(1), Ok(MIB));
        assert_eq!(fails(future.item(2), KVIKIO_ERROR_IO, &["no more bytes"]).done, 4 * KIB);
        fails(future.item(3), KVIKIO_ERROR_IO, &["cufile.log"]);
    });
}

#[test]
fn cufiles_stream_calls_are_avoided_when_its_parallel_io_is_off() {
    let machine =
        double().with_file("root/etc/cufile.json", r#"{"execution": {"parallel_io": false}}"#);
    machine.with("KVIKIO_COMPAT_MODE", "OFF").run(|| {
        let (options, bytes) = (on_stream(prepared_stream()), random_file("data", MIB));
        let buffer = Buffer::device(MIB);
        open("data", "r").start(Read, buffer, 0, &options).and_then(Future::finish).unwrap();
        assert_eq!((buffer.bytes() == bytes, bounce_bytes()), (true, MIB));
    });
}
