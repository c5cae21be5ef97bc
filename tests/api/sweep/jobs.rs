//! Typical jobs on plain files.

use std::ptr::{null, null_mut};

use super::{Job, sweep};
use crate::support::compute::{DEVICE, PINNED, Stream, alloc, copy, fill, free};
use crate::support::*;

const SIZE: usize = 300 * KIB + 5;

pub fn machine() -> Machine {
    double()
        .with("KVIKIO_NTHREADS", "2")
        .with("KVIKIO_TASK_SIZE", "128K")
        .with("KVIKIO_BOUNCE_BUFFER_SIZE", "256K")
}

fn with_file(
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

fn whole(result: Result<usize>, size: usize) -> Result<()> {
    result.map(|done| assert_eq!(done, size))
}

/// `read` is to bring all of the file "data" into the buffer.
fn reading(memory: Memory, read: impl FnOnce(Context, Buffer) -> Result<()> + 'static) -> Job {
    let (bytes, buffer) = (random_file("data", SIZE), Buffer::new(memory, SIZE));
    Job(
        Box::new(move |context| read(context, buffer)),
        Box::new(move |is_ok| assert!(!is_ok || buffer.bytes() == bytes)),
    )
}

fn plain_read(context: Context, buffer: Buffer) -> Result<()> {
    with_file(context, "data", "r", 0, |file| {
        whole(file.read(buffer.part(0, 999), 0), 999)?;
        whole(file.pread_with(buffer.part(999, SIZE - 999), 999, null())?.finish(), SIZE - 999)
    })
}

fn pieces<F: Copy>(file: F, buffer: Buffer) -> Vec<Item<F>> {
    let piece = |at| (file, buffer.part(at, (SIZE - at).min(40_000)), at);
    (0..SIZE).step_by(40_000).rev().map(piece).collect()
}

/// `write` is to replace "data" in one step.
fn replacing(memory: Memory, write: impl FnOnce(Context, Buffer) -> Result<()> + 'static) -> Job {
    let (old, new) = (random_file("data", 99), random_bytes(SIZE, 1));
    let buffer = Buffer::holding(memory, &new);
    let check = move |is_ok: bool| {
        let found = std::fs::read("data").unwrap();
        assert!(found == new || (found == old && !is_ok));
    };
    Job(Box::new(move |context| write(context, buffer)), Box::new(check))
}

fn checkpoint(context: Context, buffer: Buffer) -> Result<()> {
    with_file(context, "data", "w", KVIKIO_OPEN_ATOMIC, |file| {
        whole(file.write(buffer, 0), SIZE).and_then(|()| file.publish())
    })
}

#[test]
fn reads() {
    machine().run(|| {
        sweep(&["cuMemHostRegister_v2", "pthread_create"], || reading(Memory::Device, plain_read))
    });
}

#[test]
fn a_long_read_on_many_threads() {
    machine()
        .with("KVIKIO_NTHREADS", "13")
        .with("KVIKIO_BOUNCE_BUFFER_SIZE", "4K")
        .run(|| sweep(&["cuMemcpyBatchAsync"], || reading(Memory::Device, plain_read)));
}

#[test]
fn direct_reads_of_a_batch() {
    machine().with("KVIKIO_AUTO_DIRECT_IO_READ", "on").run(|| {
        let read = |context: Context, buffer| {
            let opening = kvikio_file_options { context: context.0, ..sized() };
            whole(path_batch_with("r", &pieces("data", buffer), &opening, null())?.finish(), SIZE)
        };
        sweep(&["open.direct", "cuLaunchKernel"], || reading(Memory::Device, read));
    });
}

#[test]
fn checkpoints() {
    machine().run(|| {
        sweep(&["fsync", "rename", "close"], || replacing(Memory::Device, checkpoint));
    });
}

#[test]
fn through_cufile() {
    machine().with("KVIKIO_COMPAT_MODE", "off").run(|| {
        sweep(&["cuFileRead"], || reading(Memory::Device, plain_read));
    });
}

#[test]
fn a_registered_mapping() {
    machine().with("KVIKIO_MMAP_REGISTER", "on").run(|| {
        let read = |context, buffer| {
            with_file(context, "data", "r", 0, |file| {
                checked(unsafe { kvikio_file_map(file.0, 0, 0, null(), null_mut()) })?;
                whole(file.read(buffer, 0), SIZE)
            })
        };
        sweep(&["mmap", "cuMemHostRegister_v2"], || reading(Memory::Device, read));
    });
}

#[test]
fn on_a_stream_with_the_librarys_memory() {
    machine().run(|| {
        let read = |context: Context, buffer: Buffer, stream: Stream| {
            let options = kvikio_memory_options { context: context.0, ..stream.memory() };
            let scratch = alloc(DEVICE, SIZE, &options)?;
            let work = |file: File| {
                fill(scratch, &[1], &options)?;
                let future = file.start(Way::Read, scratch, 0, &on_stream(stream.0))?;
                let copied = copy(buffer, scratch, &options).and_then(|()| stream.synchronize());
                copied.and(whole(future.finish(), SIZE))
            };
            let pinned =
                with_file(context, "data", "r", 0, work).and_then(|()| alloc(PINNED, 9, &options));
            pinned.and_then(|pinned| free(pinned, &options)).and(free(scratch, &options))
        };
        sweep(&["cuLaunchKernel"], || {
            cuda::use_device(0);
            let stream = Stream(cuda::new_stream(false));
            reading(Memory::Device, move |context, buffer| read(context, buffer, stream))
        });
    });
}

#[test]
fn an_upload_and_a_download() {
    machine().run(|| {
        let store = FakeStore::new();
        let _server = Server::start(|asked| store.answer(asked)).standing_for_the_cloud();
        sweep(&["connect", "recv"], || {
            let url = format!("s3://bucket/{}", std::process::id());
            let source = Buffer::holding(Memory::Pageable, &random_bytes(SIZE, SIZE as u64));
            reading(Memory::Pageable, move |context, buffer| {
                with_file(context, &url, "w", 0, |file| whole(file.write(source, 0), SIZE))?;
                with_file(context, &url, "r", 0, |file| whole(file.read(buffer, 0), SIZE))
            })
        });
    });
}
