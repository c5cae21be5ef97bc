//! Sweeps of typical jobs on plain files.

use std::ptr::{null, null_mut};

use super::{Job, sweep};
use crate::support::compute::{DEVICE, PINNED, Stream, alloc, copy, fill, free};
use crate::support::*;

const SIZE: usize = 300 * KIB + 5;

/// Returns the machine for sweeps, whose small tasks and bounce buffers split even a short
/// transfer.
pub fn machine() -> Machine {
    double()
        .with("KVIKIO_NTHREADS", "2")
        .with("KVIKIO_TASK_SIZE", "128K")
        .with("KVIKIO_BOUNCE_BUFFER_SIZE", "256K")
}

/// Opens a file, runs `work` on it, and closes it even if the work has failed.
pub fn with_file(
    context: Context,
    path: &str,
    mode: &str,
    flags: u64,
    work: impl FnOnce(File) -> Result<()>,
) -> Result<()> {
    let file =
        File::open_with(path, mode, &kvikio_file_options { context: context.0, flags, ..sized() })?;
    work(file).and(file.close())
}

/// Asserts that a transfer which succeeded has moved `size` bytes.
fn expect_size(result: Result<usize>, size: usize) -> Result<()> {
    result.map(|done| assert_eq!(done, size))
}

/// Returns a job in which `read` must bring all of the file "data" into the buffer.
fn read_job(memory: Memory, read: impl FnOnce(Context, Buffer) -> Result<()> + 'static) -> Job {
    let (bytes, buffer) = (random_file("data", SIZE), Buffer::new(memory, SIZE));
    Job(
        Box::new(move |context| read(context, buffer)),
        Box::new(move |is_ok| assert!(!is_ok || buffer.bytes() == bytes)),
    )
}

fn plain_read(context: Context, buffer: Buffer) -> Result<()> {
    with_file(context, "data", "r", 0, |file| {
        expect_size(file.read(buffer.part(0, 999), 0), 999)?;
        expect_size(
            file.pread_with(buffer.part(999, SIZE - 999), 999, null())?.finish(),
            SIZE - 999,
        )
    })
}

fn batch_items<F: Copy>(file: F, buffer: Buffer) -> Vec<BatchItem<F>> {
    let piece = |at| (file, buffer.part(at, (SIZE - at).min(40_000)), at);
    (0..SIZE).step_by(40_000).rev().map(piece).collect()
}

/// Returns a job in which `write` must replace the file "data" atomically.
pub fn replace_job(
    memory: Memory,
    write: impl FnOnce(Context, Buffer) -> Result<()> + 'static,
) -> Job {
    let (old, new) = (random_file("data", 99), random_bytes(SIZE, 1));
    let buffer = Buffer::with_bytes(memory, &new);
    let check = move |is_ok: bool| {
        let found = std::fs::read("data").unwrap();
        assert!(found == new || (found == old && !is_ok));
    };
    Job(Box::new(move |context| write(context, buffer)), Box::new(check))
}

fn checkpoint(context: Context, buffer: Buffer) -> Result<()> {
    with_file(context, "data", "w", KVIKIO_OPEN_ATOMIC, |file| {
        expect_size(file.write(buffer, 0), SIZE).and_then(|()| file.publish())
    })
}

#[test]
fn a_read_to_the_device_fails_cleanly() {
    machine().run(|| {
        sweep(&["cuMemHostRegister_v2", "pthread_create"], || read_job(Memory::Device, plain_read))
    });
}

#[test]
fn a_long_read_on_many_threads_fails_cleanly() {
    machine()
        .with("KVIKIO_NTHREADS", "13")
        .with("KVIKIO_BOUNCE_BUFFER_SIZE", "4K")
        .run(|| sweep(&["cuMemcpyBatchAsync"], || read_job(Memory::Device, plain_read)));
}

#[test]
fn a_batch_of_direct_reads_fails_cleanly() {
    machine().with("KVIKIO_AUTO_DIRECT_IO_READ", "on").run(|| {
        let read = |context: Context, buffer| {
            let open_options = context.file_options();
            expect_size(
                path_batch_with("r", &batch_items("data", buffer), &open_options, null())?.finish(),
                SIZE,
            )
        };
        sweep(&["open.direct", "cuLaunchKernel"], || read_job(Memory::Device, read));
    });
}

#[test]
fn an_atomic_checkpoint_fails_cleanly() {
    machine().run(|| {
        sweep(&["fsync", "rename", "close"], || replace_job(Memory::Device, checkpoint));
    });
}

#[test]
fn a_read_through_cufile_fails_cleanly() {
    machine().with("KVIKIO_COMPAT_MODE", "off").run(|| {
        sweep(&["cuFileRead"], || read_job(Memory::Device, plain_read));
    });
}

#[test]
fn a_read_from_a_registered_mapping_fails_cleanly() {
    machine().with("KVIKIO_MMAP_REGISTER", "on").run(|| {
        let read = |context, buffer| {
            with_file(context, "data", "r", 0, |file| {
                checked(unsafe { kvikio_file_map(file.0, 0, 0, null(), null_mut()) })?;
                expect_size(file.read(buffer, 0), SIZE)
            })
        };
        sweep(&["mmap", "cuMemHostRegister_v2"], || read_job(Memory::Device, read));
    });
}

#[test]
fn a_read_on_a_stream_into_the_librarys_memory_fails_cleanly() {
    machine().run(|| {
        let read = |context: Context, buffer: Buffer, stream: Stream| {
            let options = kvikio_memory_options { context: context.0, ..stream.memory_options() };
            let scratch = alloc(DEVICE, SIZE, &options)?;
            let work = |file: File| {
                fill(scratch, &[1], &options)?;
                let future = file.start(Read, scratch, 0, &on_stream(stream.0))?;
                let copied = copy(buffer, scratch, &options).and_then(|()| stream.synchronize());
                copied.and(expect_size(future.finish(), SIZE))
            };
            let pinned =
                with_file(context, "data", "r", 0, work).and_then(|()| alloc(PINNED, 9, &options));
            pinned.and_then(|pinned| free(pinned, &options)).and(free(scratch, &options))
        };
        // A driver that cannot wait on a stream leaves the read to the kernel.
        for call in ["cuStreamBatchMemOp_v2", "cuLaunchKernel"] {
            sweep(&[call], || {
                cuda::use_device(0);
                if call == "cuLaunchKernel" {
                    fault::always("cuStreamBatchMemOp_v2", fault::NOT_SUPPORTED);
                }
                let stream = Stream(cuda::new_stream(false));
                read_job(Memory::Device, move |context, buffer| read(context, buffer, stream))
            });
        }
    });
}

#[test]
fn an_upload_and_a_download_fail_cleanly() {
    machine().run(|| {
        let store = FakeStore::new();
        let _server = Server::start(|request| store.answer(request)).mock_cloud();
        sweep(&["connect", "recv"], || {
            let url = format!("s3://bucket/{}", std::process::id());
            let source = Buffer::with_bytes(Memory::Pageable, &random_bytes(SIZE, SIZE as u64));
            read_job(Memory::Pageable, move |context, buffer| {
                with_file(context, &url, "w", 0, |file| expect_size(file.write(source, 0), SIZE))?;
                with_file(context, &url, "r", 0, |file| expect_size(file.read(buffer, 0), SIZE))
            })
        });
    });
}
