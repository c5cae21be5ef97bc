//! Batches, strided transfers and stream order on the cuFile route.

use crate::cufile::with_both_libraries;
use crate::streams::ready_stream;
use crate::support::cuda::{keep_busy, synchronize};
use crate::support::*;
use crate::{batch_model, strided};

with_both_libraries!(
    off_sends_batches_and_selections_through_cufile,
    aligned_ranges_use_its_stream_calls,
    what_its_stream_calls_cannot_do_uses_bounce_buffers
);

fn bounced() -> usize {
    DEFAULT.counter("read.bounce.bytes") + DEFAULT.counter("write.bounce.bytes")
}

fn off_sends_batches_and_selections_through_cufile() {
    batch_model::follow_a_model(&[Memory::Device, Memory::Pageable], None, 12, |_| {});
    strided::follow_a_model(Memory::Device, None, 12, 300, |_| {});
    assert!(DEFAULT.counter("read.cufile.bytes") > 0 && DEFAULT.counter("write.cufile.bytes") > 0);
    assert_eq!(bounced(), 0);
}

fn aligned_ranges_use_its_stream_calls() {
    let (stream, bytes) = (ready_stream(), random_file("data", 3 * MIB));
    let (source, target, room) =
        (open("data", "r"), open("copy", "w"), Buffer::new(Memory::Device, 4 * MIB));
    let buffer = room.part(0, 3 * MIB);
    let on = on_stream(stream);
    // cuFile's first stream call waits for the device.
    source.start(Way::Read, buffer, 0, &on).and_then(Future::finish).unwrap();
    target.start(Way::Write, buffer.part(0, MIB), 0, &on).and_then(Future::finish).unwrap();

    let busy = keep_busy(stream);
    room.set_on(stream, 1);
    let read = source.start(Way::Read, buffer, 0, &on).unwrap();
    // A write behind a read that may yet fail would take the bounce buffers.
    assert!(read.is_pending());
    drop(busy);
    synchronize(stream);
    let busy = keep_busy(stream);
    let halves = [(target, buffer.part(0, MIB), MIB), (target, buffer.part(MIB, MIB), 0)];
    let write = batch_with(Way::Write, &halves, &on).unwrap();
    write.cancel();
    assert!(write.is_pending());
    drop(busy);
    synchronize(stream);
    assert_eq!(
        (read.wait_for(0), write.wait_for(0), write.item(1)),
        (Ok(bytes.len()), Ok(2 * MIB), Ok(MIB))
    );
    assert_file("copy", &[&bytes[MIB..2 * MIB], &bytes[..MIB]].concat());
    assert_eq!((bounced(), DEFAULT.counter("write.cufile.bytes")), (0, 3 * MIB));
    assert_eq!(source.start(Way::Read, room, 0, &on).and_then(Future::finish), Ok(3 * MIB));
    assert_eq!((room.bytes() == [&bytes[..], &[1; MIB]].concat(), bounced()), (true, 3 * MIB));
    target.close().unwrap();
    assert_eq!(descriptors_of("copy"), 0);
}

fn what_its_stream_calls_cannot_do_uses_bounce_buffers() {
    batch_model::follow_a_model(&[Memory::Device], Some(ready_stream()), 10, |_| {});
    assert!(bounced() > 0);
}

#[test]
fn with_gds_only_items_from_the_threshold_on_go_in_its_batches() {
    double().with_gds().run(|| {
        let (bytes, file, buffer) =
            (random_file("data", MIB), open("data", "r"), Buffer::new(Memory::Device, MIB));
        let sizes = (0..8).map(|at| (at * 32 * KIB, if at % 2 == 0 { 16 * KIB } else { 100 }));
        let items = Vec::from_iter(sizes.map(|(at, size)| (file, buffer.part(at, size), at)));
        assert_eq!(batch(Way::Read, &items).unwrap().finish(), Ok(64 * KIB + 400));
        items
            .iter()
            .for_each(|(_, part, at)| assert_same(&part.bytes(), &bytes[*at..][..part.size]));
        assert_eq!((fault::calls("batched"), fault::calls("cuFileRead"), bounced()), (4, 0, 400));
    });
}

#[test]
fn what_a_batch_call_fails_to_do_is_done_one_by_one() {
    for (call, code) in [
        ("cuFileBatchIOSetUp", 5035),
        ("cuFileBatchIOSubmit", 5040),
        ("cuFileBatchIOGetStatus", 5030),
        ("batched", libc::EIO),
    ] {
        double().with("KVIKIO_COMPAT_MODE", "off").run(|| {
            fault::every(call, 2, code);
            batch_model::follow_a_model(&[Memory::Device], None, 4, |_| {});
            assert!(fault::calls(call) > 1);
        });
    }
}

#[test]
fn a_failed_stream_call_fails_its_item() {
    double().with_gds().run(|| {
        let (stream, file, buffer) =
            (ready_stream(), open("data", "w"), Buffer::new(Memory::Device, MIB));
        fault::once("cuFileWriteAsync", 0, 5011);
        fault::fill_disk_at(2 * MIB + 4 * KIB);
        let future = batch_with(
            Way::Write,
            &[0, 1, 2, 3].map(|at| (file, buffer, at * MIB)),
            &on_stream(stream),
        )
        .unwrap();
        fails(future.wait(), KVIKIO_ERROR_CUFILE, &["cuFileWriteAsync", "3 items"]);
        assert_eq!(future.item(1), Ok(MIB));
        assert_eq!(fails(future.item(2), KVIKIO_ERROR_IO, &["no more bytes"]).done, 4 * KIB);
        fails(future.item(3), KVIKIO_ERROR_IO, &["cufile.log"]);
    });
}

#[test]
fn its_stream_calls_are_avoided_where_its_configuration_takes_their_threads() {
    let machine =
        double().with_file("root/etc/cufile.json", r#"{"execution": {"parallel_io": false}}"#);
    machine.with("KVIKIO_COMPAT_MODE", "OFF").run(|| {
        let (on, bytes) = (on_stream(ready_stream()), random_file("data", MIB));
        let buffer = Buffer::new(Memory::Device, MIB);
        open("data", "r").start(Way::Read, buffer, 0, &on).and_then(Future::finish).unwrap();
        assert_eq!((buffer.bytes() == bytes, bounced()), (true, MIB));
    });
}
