//! Pageable memory, on a GPU whose kernels can reach it.

use super::launching::store_at;
use crate::support::compute::*;
use crate::support::cuda::{DEFAULT_STREAM, keep_busy};
use crate::support::kernel::*;
use crate::support::*;

/// Returns whether a read into pageable memory waits for the default stream.
fn read_waits(file: File, bytes: &[u8], options: &kvikio_io_options) -> bool {
    let (buffer, kernel) = (Buffer::pageable(bytes.len()), keep_busy(DEFAULT_STREAM));
    let read = file.pread_with(buffer, 0, options).unwrap();
    let waits = !(0..20).any(|_| {
        pause();
        !read.is_pending()
    });
    drop(kernel);
    assert_eq!(read.finish(), Ok(bytes.len()));
    assert_same(&buffer.bytes(), bytes);
    waits
}

#[test]
fn with_shared_page_tables_its_transfers_follow_earlier_kernels() {
    double().with("DOUBLE_PAGEABLE_ACCESS", "2").run(|| {
        let (bytes, file) = (random_file("data", MIB), open("data", "r+"));
        let buffer = Buffer::pageable(MIB);
        assert_eq!(file.read(buffer, 0), Ok(MIB));
        cuda::use_device(0);
        assert!(read_waits(file, &bytes, &sized()));
        assert!(!read_waits(
            file,
            &bytes,
            &kvikio_io_options { flags: KVIKIO_IO_UNORDERED, ..sized() }
        ));

        let kernel = keep_busy(DEFAULT_STREAM);
        std::thread::spawn(move || {
            pause();
            buffer.fill(&[9; MIB]);
            drop(kernel);
        });
        file.write(buffer, 0).unwrap();
        assert_file("data", &[9; MIB]);
        fill(buffer, &[1, 2], &blocking()).unwrap();

        for call in ["cuStreamQuery", "cuStreamSynchronize"] {
            fault::always(call, fault::ILLEGAL_ADDRESS);
        }
        file.write(buffer, 0).unwrap();
        assert_file("data", &[1, 2].repeat(MIB / 2));
    });
}

#[test]
fn otherwise_they_do_once_a_kernel_has_been_given_some() {
    double().with("DOUBLE_PAGEABLE_ACCESS", "1").run(|| {
        let (bytes, file) = (random_file("data", MIB), open("data", "r"));
        cuda::use_device(0);
        assert!(!read_waits(file, &bytes, &sized()));
        store_at(array::<u32>(Buffer::pageable(4)), Stream::DEFAULT).unwrap();
        assert!(read_waits(file, &bytes, &sized()));
    });
}

#[test]
fn a_launch_takes_it_exactly_where_the_device_can() {
    for machine in [any_driver(), double().with("DOUBLE_PAGEABLE_ACCESS", "2")] {
        machine.run(|| {
            cuda::use_device(0);
            let buffer = Buffer::pageable(4);
            let launched = store_at(array::<u32>(buffer), Stream::DEFAULT);
            if !reaches_pageable_memory() {
                return drop(fails(launched, INVALID, &["pageable host memory"]));
            }
            launched.unwrap();
            let endless = Buffer { size: 1 << 46, ..buffer };
            fails(store_at(array::<u32>(endless), Stream::DEFAULT), INVALID, &["ends too soon"]);
            open("data", "w").write(buffer, 0).unwrap();
            // The double does not run PTX.
            if is_on_real_driver() {
                assert_file("data", &7_u32.to_ne_bytes());
            }
        });
    }
}
