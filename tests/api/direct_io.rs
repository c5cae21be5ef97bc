//! Direct I/O: used where it is asked for and possible, and nowhere else.

use crate::support::*;
use crate::transfers::check_random_transfers;

fn page_size() -> usize {
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[test]
fn whole_pages_bypass_the_cache_whatever_the_buffers_alignment() {
    any_driver().with("KVIKIO_AUTO_DIRECT_IO_READ", "on").run(|| {
        for (memory, start) in [(Memory::Pageable, 100), (Memory::Pageable, 7), (Memory::Device, 7)]
        {
            let (context, bytes) = (Context::create().unwrap(), random_bytes(5 * MIB, 1));
            let file = context.open("data", "w+");
            let buffer = Buffer::new(memory, 6 * MIB).part(start, 5 * MIB);
            buffer.fill(&bytes);
            file.write(buffer, 100).unwrap();
            buffer.fill(&vec![0; 5 * MIB]);
            file.read(buffer, 100).unwrap();
            assert_same(&buffer.bytes(), &bytes);
            assert_eq!(context.counter("write.direct.bytes"), 5 * MIB - page_size());
            assert_eq!(context.counter("read.direct.bytes"), 5 * MIB - page_size());
        }
    });
}

#[test]
fn overreading_makes_partial_pages_direct_for_device_memory_alone() {
    let machine = any_driver().with("KVIKIO_AUTO_DIRECT_IO_READ", "1");
    machine.with("KVIKIO_AUTO_DIRECT_IO_READ_OVERREAD", "1").run(|| {
        let bytes = random_file("data", MIB);
        for (memory, direct_bytes) in [(Memory::Pageable, 0), (Memory::Device, 2 * page_size())] {
            let buffer = Buffer::with_bytes(memory, &[0; 30]);
            assert_eq!(open("data", "r").read(buffer.part(10, 10), page_size() - 5), Ok(10));
            assert_same(
                &buffer.bytes(),
                &[&[0; 10], &bytes[page_size() - 5..][..10], &[0; 10]].concat(),
            );
            assert_eq!(DEFAULT_CONTEXT.counter("read.direct.bytes"), direct_bytes);
        }
    });
}

#[test]
fn there_is_one_descriptor_until_direct_io_needs_a_second() {
    no_driver().run(|| {
        let (file, buffer) = (open("data", "w+"), Buffer::pageable(MIB));
        file.write(buffer.part(0, 100), 0).unwrap();
        file.read(buffer, 0).unwrap();
        DEFAULT_CONTEXT.set("AUTO_DIRECT_IO_WRITE", "off").unwrap();
        file.write(buffer, 0).unwrap();
        assert_eq!(descriptors_of("data"), 1);
        DEFAULT_CONTEXT.set("AUTO_DIRECT_IO_WRITE", "on").unwrap();
        let kept_future = file.pwrite(buffer, 0);
        kept_future.wait().unwrap();
        assert_eq!(descriptors_of("data"), 2);
        file.close().unwrap();
        assert_eq!(descriptors_of("data"), 0);
    });
}

#[test]
fn the_second_descriptor_follows_the_file_and_not_its_name() {
    no_driver().run(|| {
        let (file, bytes) = (open("data", "w"), random_bytes(MIB, 1));
        std::fs::rename("data", "moved").unwrap();
        std::fs::write("data", "another file").unwrap();
        file.write(Buffer::with_bytes(Memory::Pageable, &bytes), 0).unwrap();
        assert_eq!(DEFAULT_CONTEXT.counter("write.direct.bytes"), MIB);
        assert_file("moved", &bytes);
        assert_file("data", b"another file");
    });
}

#[test]
fn a_file_system_that_refuses_direct_io_gets_buffered_io() {
    for refused in [&["open.direct"][..], &["pread.direct", "pwrite.direct"]] {
        double().with("KVIKIO_AUTO_DIRECT_IO_READ", "on").run(|| {
            refused.iter().for_each(|call| fault::always(call, libc::EINVAL));
            Memory::HOST_AND_DEVICE
                .into_iter()
                .for_each(|memory| check_random_transfers(memory, 1, 40, |_| {}));
            assert!(refused.iter().any(|call| fault::calls(call) > 0));
            assert_eq!(
                DEFAULT_CONTEXT.counter("read.direct.bytes")
                    + DEFAULT_CONTEXT.counter("write.direct.bytes"),
                0
            );
        });
    }
    no_driver().run(|| {
        fault::always("open.direct", libc::EINVAL);
        let mut fd = 0;
        let status = unsafe { kvikio_file_direct_fd(open("data", "w").0, &mut fd) };
        fails(checked(status), UNAVAILABLE, &["data", "direct I/O"]);
        assert_eq!(fd, -1);
    });
}

#[test]
fn unaligned_buffers_work_where_process_vm_readv_is_forbidden() {
    no_driver().with("KVIKIO_AUTO_DIRECT_IO_READ", "on").run(|| {
        fault::always("process_vm_readv", libc::EPERM);
        check_random_transfers(Memory::Pageable, 1, 60, |_| {});
        assert!(fault::calls("process_vm_readv") > 0);
    });
}

/// Closing a surplus descriptor would release the process's locks on the file.
#[test]
fn only_one_thread_opens_the_second_descriptor() {
    no_driver().run(|| {
        fault::hold("open.direct", 0).release_soon();
        open("data", "w").write(Buffer::pageable(8 * MIB), 0).unwrap();
        assert_eq!(fault::calls("open.direct"), 1);
    });
}

#[test]
fn a_long_write_from_the_device_gives_the_disk_two_bounce_buffers_at_a_time() {
    any_driver().with("KVIKIO_NTHREADS", "2").run(|| {
        let bytes = random_bytes(16 * MIB, 1);
        let buffer = Buffer::with_bytes(Memory::Device, &bytes);
        assert_eq!((open("data", "w").write(buffer, 0), fault::calls("pwrite")), (Ok(16 * MIB), 4));
        assert_file("data", &bytes);

        fault::every("pwrite", 2, fault::SHORT);
        fault::fill_disk_at(11 * MIB);
        let actual = fails(open("data", "w").write(buffer, 0), KVIKIO_ERROR_NO_SPACE, &[]).done;
        assert_eq!(actual, 11 * MIB);
        assert_file("data", &bytes[..11 * MIB]);
    });
}
