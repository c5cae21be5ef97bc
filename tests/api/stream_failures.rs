//! What a failed read means for the later writes on its stream.

use std::ptr::null;

use crate::support::cuda::{capture, keep_busy, replay, synchronize};
use crate::support::*;

const REFUSED: &[&str] = &["an earlier read on its stream has failed", "source"];

fn read_source(buffer: Buffer, stream: usize) -> Future {
    path_batch_with("r", &[("source", buffer, 0)], null(), &on_stream(stream)).unwrap()
}

#[test]
fn writes_of_every_kind_fail_until_the_failed_read_has_been_waited_for() {
    any_driver().run(|| {
        let (stream, other, old) = (prepared_stream(), prepared_stream(), random_file("old", MIB));
        let buffer = Buffer::with_bytes(Memory::Device, &[7; MIB]);
        let file = open("old", "r+");
        let draft = File::open_with("old", "w", &atomic_options()).unwrap();
        let array =
            Array::with_bytes("a.zarr", "", &spec(KVIKIO_TYPE_UINT8, &[MIB as u64], &[]), &old);
        let write = |file: File, stream| file.start(Write, buffer, 0, &on_stream(stream)).unwrap();

        let busy = keep_busy(stream);
        let (earlier, read) = (write(open("earlier", "w"), stream), read_source(buffer, stream));
        let queued = [
            write(file, stream),
            write(draft, stream),
            array.start(Write, buffer, null(), &on_stream(stream)).unwrap(),
            path_batch_with("w", &[("old", buffer, 0)], null(), &on_stream(stream)).unwrap(),
            path_batch_with("w", &[("old", buffer, 0)], &atomic_options(), &on_stream(stream))
                .unwrap(),
        ];
        drop(busy);
        synchronize(stream);
        assert_eq!(earlier.finish(), Ok(MIB));
        queued.into_iter().for_each(|write| drop(fails(write.finish(), KVIKIO_ERROR_IO, REFUSED)));
        fails(write(file, stream).finish(), KVIKIO_ERROR_IO, REFUSED);
        fails(draft.publish(), KVIKIO_ERROR_IO, REFUSED);
        assert_file("old", &old);
        assert_same(&array.contents().unwrap(), &old);
        assert_eq!(write(open("elsewhere", "w"), other).finish(), Ok(MIB));

        // A write that was submitted before the wait fails even if it runs after the wait.
        let busy = keep_busy(stream);
        let too_early = write(file, stream);
        fails(read.finish(), KVIKIO_ERROR_NOT_FOUND, &["source"]);
        drop(busy);
        fails(too_early.finish(), KVIKIO_ERROR_IO, REFUSED);
        assert_eq!(write(file, stream).finish(), Ok(MIB));
        assert_file("old", &[7; MIB]);
    });
}

#[test]
fn a_detached_reads_failure_is_reported_and_cleared_through_a_later_write() {
    let check = |stream, memory| {
        let (buffer, file) = (Buffer::with_bytes(memory, b"new"), open("copy", "w"));
        read_source(buffer, stream).detach();
        for _ in 0..2 {
            file.start(Write, buffer, 0, &on_stream(stream)).unwrap().detach();
        }
        fails(file.sync(), KVIKIO_ERROR_IO, REFUSED);
        assert_file("copy", b"");
        pause();
        assert_eq!(file.start(Write, buffer, 0, &on_stream(stream)).unwrap().finish(), Ok(3));
    };
    any_driver().run(|| check(prepared_stream(), Memory::Device));
    no_driver().run(|| check(0, Memory::Pageable));
}

#[test]
fn a_cancelled_read_fails_only_the_writes_that_were_queued_behind_it() {
    any_driver().run(|| {
        let (stream, buffer, file) = (prepared_stream(), Buffer::device(9), open("copy", "w"));
        let write = || file.start(Write, buffer, 0, &on_stream(stream)).unwrap();
        let busy = keep_busy(stream);
        let (read, queued) = (read_source(buffer, stream), write());
        read.cancel();
        let later = write();
        drop(busy);
        fails(queued.finish(), KVIKIO_ERROR_IO, &["cancelled"]);
        assert_eq!(later.finish(), Ok(9));
    });
}

#[test]
fn a_graph_writes_again_once_its_failed_reads_have_been_waited_for() {
    any_driver().run(|| {
        let (stream, buffer, file) = (prepared_stream(), Buffer::device(9), open("copy", "w"));
        let (graph, (read, _)) = capture(stream, || {
            (read_source(buffer, stream), file.start(Write, buffer, 0, &on_stream(stream)).unwrap())
        });
        replay(graph, stream, 3);
        let bytes = random_file("source", 9);
        replay(graph, stream, 1);
        assert_file("copy", b"");
        fails(read.wait(), KVIKIO_ERROR_NOT_FOUND, &["source"]);
        replay(graph, stream, 1);
        assert_file("copy", &bytes);
    });
}

#[test]
fn a_write_behind_an_unfinished_read_is_not_given_to_cufile() {
    double().with_gds().run(|| {
        let (stream, old) = (prepared_stream(), random_file("old", MIB));
        let (buffer, busy) = (Buffer::device(MIB), keep_busy(stream));
        read_source(buffer, stream).detach();
        let write = open("old", "r+").start(Write, buffer, 0, &on_stream(stream)).unwrap();
        drop(busy);
        fails(write.finish(), KVIKIO_ERROR_IO, REFUSED);
        assert_file("old", &old);
    });
}
