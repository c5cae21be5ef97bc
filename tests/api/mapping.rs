//! Memory-mapped files, and reads to a device from registered mappings.

use std::ptr::null;

use crate::support::*;

fn map(file: File, offset: usize, size: usize, flags: u64) -> Result<*const u8> {
    let options = kvikio_map_options { flags, ..sized() };
    out_value(null(), |out| unsafe { kvikio_file_map(file.0, offset as u64, size, &options, out) })
        .map(|at| at.cast())
}

fn is_mapped() -> bool {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().any(|line| line.ends_with("/data"))
}

#[test]
fn a_mapping_shows_its_range_until_the_close_and_a_file_that_shrinks_gives_a_short_count() {
    no_driver().run(|| {
        let (bytes, file) = (random_file("data", MIB), open("data", "r"));
        for (offset, size) in [(MIB, 0), (1, MIB), (5, usize::MAX)] {
            fails(map(file, offset, size, 0), INVALID, &["map data", "1048576 bytes"]);
        }
        fails(map(open("other", "w"), 0, 0, 0), INVALID, &["writing only"]);
        let start = map(file, 5001, 0, KVIKIO_MAP_POPULATE).unwrap();
        assert_same(unsafe { std::slice::from_raw_parts(start, MIB - 5001) }, &bytes[5001..]);
        fails(map(file, 0, 1, 0), INVALID, &["mapped already"]);

        open("data", "r+").truncate(6000).unwrap();
        assert_eq!(file.read(Buffer::pageable(100 * KIB), 5001), Ok(999));
        assert!(is_mapped());
        file.close().unwrap();
        assert!(!is_mapped());
    });
}

#[test]
fn a_device_copies_straight_from_a_registered_mapping_and_only_within_it() {
    for (setting, flags) in [("off", KVIKIO_MAP_REGISTER), ("on", 0)] {
        any_driver().with("KVIKIO_MMAP_REGISTER", setting).run(|| {
            let (bytes, file) = (random_file("data", 20 * MIB + 7), open("data", "r"));
            let device = Buffer::device(20 * MIB);
            map(file, MIB + 3, 0, flags).unwrap();
            for (offset, size) in [(MIB + 3, 19 * MIB + 4), (2 * MIB + 1, 1), (9 * MIB, 300 * KIB)]
            {
                let into = device.part(5, size);
                assert_eq!(file.read(into, offset), Ok(size));
                assert_same(&into.bytes(), &bytes[offset..][..size]);
                assert_eq!(file.pread(into, offset - 1).wait_passively(), Ok(size));
                assert_same(&into.bytes(), &bytes[offset - 1..][..size]);
            }
            let actual = [DEFAULT_CONTEXT.counter("read.mapped.requests"), fault::calls("pread")];
            assert_eq!(actual, [6, 0]);
            assert_eq!(file.read(device.part(0, MIB), 5), Ok(MIB));
            assert_eq!(file.read(device, 2 * MIB), Ok(18 * MIB + 7));
            assert_eq!(DEFAULT_CONTEXT.counter("read.mapped.requests"), 6);
            file.close().unwrap();
            assert!(!is_mapped());
        });
    }
}

#[test]
fn a_registered_mapping_never_gives_the_bytes_from_before_a_change_or_a_reset() {
    any_driver().run(|| {
        let rewrite = |bytes: &[u8]| std::fs::write("data", bytes).unwrap();
        let write_directly = |bytes: &[u8]| {
            _ = open("data", "r+").write(Buffer::with_bytes(Memory::Pageable, bytes), 0).unwrap()
        };
        let reset = |_: &[u8]| cuda::driver("cuDevicePrimaryCtxReset_v2", &[0]);
        type Change<'a> = &'a dyn Fn(&[u8]);
        let changes: [(Change, _); 4] = [
            (&rewrite, (MIB, 1)),
            (&rewrite, (99, 2)),
            (&write_directly, (MIB, 3)),
            (&reset, (MIB, MIB)),
        ];
        for (change, (size, seed)) in changes {
            random_file("data", MIB);
            let (file, bytes) = (open("data", "r"), random_bytes(size, seed as u64));
            map(file, 0, 0, KVIKIO_MAP_REGISTER).unwrap();
            change(&bytes);
            cuda::use_device(0);
            let device = Buffer::device(MIB);
            assert_eq!(file.read(device, 0), Ok(size));
            assert_same(&device.part(0, size).bytes(), &bytes);
            file.close().unwrap();
        }
        assert_eq!(DEFAULT_CONTEXT.counter("read.mapped.requests"), 0);
    });
}

#[test]
fn a_read_that_has_waited_for_the_default_stream_sees_a_change_made_meanwhile() {
    any_driver().run(|| {
        random_file("data", 20 * MIB);
        let (file, device) = (open("data", "r"), Buffer::device(20 * MIB));
        map(file, 0, 0, KVIKIO_MAP_REGISTER).unwrap();
        let busy = cuda::keep_busy(cuda::DEFAULT_STREAM);
        let (future, bytes) = (file.pread(device, 0), random_bytes(13 * MIB + 1, 9));
        std::fs::write("data", &bytes).unwrap();
        drop(busy);
        assert_eq!(future.finish(), Ok(bytes.len()));
        assert_same(&device.part(0, bytes.len()).bytes(), &bytes);
    });
}

#[test]
fn a_refused_registration_is_an_error_only_if_it_was_asked_for() {
    double().with("KVIKIO_MMAP_REGISTER", "on").run(|| {
        let (bytes, device) = (random_file("data", MIB), Buffer::device(MIB));
        fault::always("cuMemHostRegister_v2", fault::NOT_SUPPORTED);
        let files = [(); 2].map(|()| open("data", "r"));
        let result = map(files[0], 0, 0, KVIKIO_MAP_REGISTER);
        fails(result, KVIKIO_ERROR_CUDA, &["cannot be registered"]);
        map(files[1], 0, 0, 0).unwrap();
        files.iter().for_each(|file| assert_eq!(file.read(device, 0), Ok(MIB)));
        assert_same(&device.bytes(), &bytes);
    });
}
