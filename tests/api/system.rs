//! The page cache, disks, and what is known about a pointer.

use std::os::fd::AsRawFd;

use crate::support::*;

fn pages(fd: i32, offset: usize, size: usize) -> Result<(u64, u64)> {
    let mut total = 9;
    out_value(9, |cached| unsafe {
        kvikio_page_cache_query(fd, offset as u64, size as u64, cached, &mut total)
    })
    .map(|cached| (cached, total))
}

#[test]
fn cached_pages_are_counted_and_dropped_by_range() {
    no_driver().run(|| {
        random_file("data", 8 * MIB + 1);
        let file = std::fs::File::open("data").unwrap();
        let fd = file.as_raw_fd();
        let drop_from = |offset, flags| {
            checked(unsafe { kvikio_page_cache_drop(fd, offset, 0, flags) }).unwrap()
        };
        assert_eq!(
            [(0, 0), (4095, 2), (8 * MIB, usize::MAX), (9 * MIB, 0)]
                .map(|(at, size)| pages(fd, at, size).unwrap()),
            [(2049, 2049), (2, 2), (1, 1), (0, 0)]
        );
        drop_from(4 * MIB as u64, KVIKIO_DROP_SYNC_FIRST);
        assert_eq!([pages(fd, 0, 2 * MIB), pages(fd, 6 * MIB, 0)], [Ok((512, 512)), Ok((0, 513))]);

        open("data", "r+").truncate(3 << 30).unwrap();
        drop_from(0, KVIKIO_DROP_SYNC_FIRST);
        assert_eq!(pages(fd, 0, 0), Ok((0, 3 << 18)));
        fails(pages(-1, 0, 0), INVALID, &["descriptor -1", "Bad file descriptor"]);
    });
}

#[test]
fn dropping_every_cache_writes_the_kernels_control_file() {
    const CONTROL: &str = "root/proc/sys/vm/drop_caches";
    no_driver().with_file(CONTROL, "").run(|| {
        for (flags, expected) in [(0, b"1"), (KVIKIO_DROP_INODES, b"3")] {
            checked(kvikio_page_cache_drop_all(flags)).unwrap();
            assert_file(CONTROL, expected);
        }
        std::fs::remove_file(CONTROL).unwrap();
        let result = checked(kvikio_page_cache_drop_all(0));
        fails(result, KVIKIO_ERROR_NOT_FOUND, &["drop_caches", "root"]);
    });
}

#[test]
fn a_path_that_is_on_no_block_device_gives_not_found() {
    let disk_of = |path: &std::ffi::CStr| {
        checked(unsafe { kvikio_path_get_block_device(path.as_ptr(), &mut sized()) })
    };
    fails(disk_of(c"/proc/self"), KVIKIO_ERROR_NOT_FOUND, &["/proc/self", "no one block device"]);
    fails(disk_of(c"/missing"), KVIKIO_ERROR_NOT_FOUND, &["/missing"]);
}

#[test]
fn a_pointer_leads_to_its_allocation_and_its_context() {
    any_driver().run(|| {
        let context = cuda::use_device(0);
        let info = |at: usize| -> kvikio_memory_info {
            out_value(sized(), |out| unsafe { kvikio_memory_get_info(at as _, out) }).unwrap()
        };
        for memory in Memory::ALL {
            let buffer = Buffer::new(memory, 2 * MIB);
            let found = info(buffer.address + 99);
            let expected = if memory == Memory::Pageable {
                (-1, 0, 0, 0)
            } else {
                (0, context, buffer.address, 2 * MIB)
            };
            assert_eq!(
                (found.device, found.cuda_context as usize, found.base as usize, found.size),
                expected
            );
        }
    });
}
