//! Requests on a stream whose size and offsets are read from memory when their turn comes.

use std::ptr::null_mut;

use crate::support::compute::Stream;
use crate::support::*;

/// Stores a size, a file offset, a buffer offset and a result in memory that is never freed.
fn leak_values(values: [i64; 4]) -> *mut [i64; 4] {
    Box::leak(Box::new(values))
}

fn range_at(values: *mut [i64; 4]) -> kvikio_indirect_range {
    let at = |index| unsafe { values.cast::<i64>().add(index) };
    kvikio_indirect_range { size: at(0).cast(), offset: at(1), buffer_offset: at(2), result: at(3) }
}

fn read(
    file: File,
    into: Buffer,
    range: &kvikio_indirect_range,
    options: &kvikio_io_options,
) -> Result<Future> {
    out_value(null_mut(), |out| unsafe {
        kvikio_file_pread_indirect(file.0, into.address as _, range, options, out)
    })
    .map(Future)
}

#[test]
fn the_count_of_one_transfer_can_be_the_size_of_the_next() {
    any_driver().run(|| {
        let (bytes, stream) = (random_file("data", 9 * MIB + 5), Stream::non_blocking());
        for memory in Memory::HOST_AND_DEVICE {
            let (buffer, options) = (Buffer::new(memory, 12 * MIB), on_stream(stream.0));
            let (source, target) = (open("data", "r"), open("copy", "w"));
            let first = leak_values([11 * MIB as i64, 100, 7, 0]);
            let second = leak_values([0, 0, 7, 0]);
            let chained =
                kvikio_indirect_range { size: range_at(first).result.cast(), ..range_at(second) };
            stream.delay();
            read(source, buffer, &range_at(first), &options).unwrap().detach();
            let write = |out| unsafe {
                kvikio_file_pwrite_indirect(target.0, buffer.address as _, &chained, &options, out)
            };
            Future(out_value(null_mut(), write).unwrap()).detach();
            source.close().and_then(|()| target.close()).unwrap();
            assert_eq!(unsafe { [(*first)[3], (*second)[3]] }, [9 * MIB as i64 - 95; 2]);
            assert_file("copy", &bytes[100..]);
        }
    });
}

#[test]
fn each_replay_reads_the_range_again_and_a_failure_gives_a_negated_errno() {
    any_driver().run(|| {
        let (bytes, stream) = (random_file("data", 3 * MIB), Stream::non_blocking());
        let (file, buffer, values) =
            (open("data", "r"), Buffer::device(2 * MIB), leak_values([0; 4]));
        let graph = stream.capture(|| {
            read(file, buffer, &range_at(values), &on_stream(stream.0)).unwrap().detach()
        });
        let replay = |size: i64, offset: i64, into: i64| unsafe {
            *values = [size, offset, into, 1];
            graph.run(stream);
            (*values)[3]
        };
        for (size, offset, into) in [(2 * MIB, 5, 0), (0, 0, 0), (10, 3 * MIB - 10, 77)] {
            assert_eq!(replay(size as i64, offset as i64, into as i64), size as i64);
            assert_same(&buffer.part(into, size).bytes(), &bytes[offset..][..size]);
        }
        for (size, offset, into) in [(2 * MIB as i64, 0, 1), (1, 0, -1), (1, -1, 0), (-1, 0, 0)] {
            assert_eq!(replay(size, offset, into), -i64::from(libc::EINVAL));
        }
        fault::always("pread", libc::EIO);
        assert_eq!(replay(5, 0, 0), -i64::from(libc::EIO));
        assert_eq!(DEFAULT_CONTEXT.counter("queue.depth"), 0);
        assert_eq!(DEFAULT_CONTEXT.counter("read.failures"), 5);
    });
}

#[test]
fn an_indirect_read_needs_a_stream_and_a_host_result_and_can_be_cancelled() {
    any_driver().run(|| {
        random_file("data", MIB);
        let (file, buffer, values) =
            (open("data", "r"), Buffer::device(MIB), leak_values([9, 0, 0, 0]));
        fails(read(file, buffer, &range_at(values), &sized()), INVALID, &["KVIKIO_IO_ON_STREAM"]);
        let (stream, on_device) = (Stream::non_blocking(), buffer.address as _);
        for (result, words) in
            [(null_mut(), "`result` is NULL"), (on_device, "`result` is device memory")]
        {
            let range = kvikio_indirect_range { result, ..range_at(values) };
            fails(read(file, buffer, &range, &on_stream(stream.0)), INVALID, &[words]);
        }
        DEFAULT_CONTEXT.prepare_stream(stream.0).unwrap();
        let _busy = cuda::keep_busy(stream.0);
        let future = read(file, buffer, &range_at(values), &on_stream(stream.0)).unwrap();
        future.cancel();
        fails(future.wait(), KVIKIO_ERROR_CANCELLED, &["indirect read of data"]);
        assert_eq!(unsafe { (*values)[3] }, -i64::from(libc::ECANCELED));
    });
}
