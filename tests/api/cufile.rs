//! When each compat mode uses cuFile, and transfers, buffers and properties through cuFile.

use std::ptr::null;
use std::sync::OnceLock;

use crate::support::*;
use crate::transfers::check_random_transfers;

fn open_as(compat_mode: i32, path: &str, mode: &str) -> Result<File> {
    File::open_with(path, mode, &kvikio_file_options { compat_mode, ..file_options() })
}

fn property(name: &str) -> Result<u64> {
    out_value(0, |out| unsafe { kvikio_cufile_get_property(c_string(name).as_ptr(), out) })
}

fn set_property(name: &str, value: u64) -> Result<()> {
    checked(unsafe { kvikio_cufile_set_property(c_string(name).as_ptr(), value) })
}

fn register(buffer: Buffer) -> Result<()> {
    checked(unsafe { kvikio_cufile_register_buffer(null(), buffer.address as _, buffer.size, 0) })
}

fn deregister(buffer: Buffer) -> Result<()> {
    checked(kvikio_cufile_deregister_buffer(buffer.address as _))
}

#[track_caller]
fn assert_route(file: File, route: i32, words: &[&str]) {
    let (actual, reason) = file.route();
    assert_eq!(actual, route, "{reason}");
    assert_mentions(&reason, words);
}

/// Makes two tests of each function: one with the double of cuFile, and one with the real library.
macro_rules! with_both_libraries {
    ($($name:ident),*) => {
        mod with_the_double {
            $(#[test]
            fn $name() {
                super::double().with("KVIKIO_COMPAT_MODE", "off").run(super::$name);
            })*
        }
        mod with_the_real_library {
            $(#[test]
            #[ignore = "needs a GPU"]
            fn $name() {
                super::real_driver().with("KVIKIO_COMPAT_MODE", "off").run(super::$name);
            })*
        }
    };
}
pub(crate) use with_both_libraries;

with_both_libraries!(
    compat_off_sends_all_device_memory_through_cufile,
    a_read_may_start_inside_a_registered_buffer_and_run_past_its_end,
    properties_are_set_before_the_driver_opens_and_read_after,
    a_file_can_be_closed_after_main
);

fn compat_off_sends_all_device_memory_through_cufile() {
    Memory::ALL.into_iter().for_each(|memory| check_random_transfers(memory, 1, 60, |_| {}));
    assert_route(open("data", "r"), KVIKIO_ROUTE_CUFILE, &["OFF"]);
    assert_route(open_as(KVIKIO_COMPAT_ON, "data", "r").unwrap(), KVIKIO_ROUTE_BOUNCE, &["ON"]);
    assert!(
        DEFAULT_CONTEXT.counter("read.cufile.bytes") > 0
            && DEFAULT_CONTEXT.counter("write.cufile.bytes") > 0
    );
    assert_eq!(
        DEFAULT_CONTEXT.counter("read.bounce.requests")
            + DEFAULT_CONTEXT.counter("write.bounce.requests"),
        0
    );

    let (file, bytes) = (open("new", "w"), random_bytes(MIB + 5, 1));
    assert_eq!(file.write(Buffer::with_bytes(Memory::Device, &bytes), 0), Ok(MIB + 5));
    file.close().unwrap();
    assert_file("new", &bytes);
    assert_eq!(descriptors_of("new"), 0);
}

fn a_read_may_start_inside_a_registered_buffer_and_run_past_its_end() {
    let (bytes, buffer) = (random_file("data", 4 * MIB), Buffer::device(5 * MIB));
    register(buffer.part(0, 2 * MIB)).unwrap();
    fails(register(buffer.part(0, 2 * MIB)), KVIKIO_ERROR_CUFILE, &["registered already"]);
    for start in [0, 4 * KIB + 1] {
        assert_eq!(open("data", "r").read(buffer.part(start, 4 * MIB), 0), Ok(4 * MIB));
        assert_same(&buffer.part(start, 4 * MIB).bytes(), &bytes);
    }
    deregister(buffer).and(deregister(buffer)).unwrap();
    fails(register(Buffer::pageable(MIB)), INVALID, &["not device"]);
}

fn set_and_get_back() {
    let chosen = [
        ("poll_threshold", 8 << 10),
        ("poll_mode", 1),
        ("max_direct_io_size", 4 << 20),
        ("max_device_cache_size", 256 << 20),
        ("max_pinned_memory_size", 1 << 30),
    ];
    chosen.iter().for_each(|&(name, value)| set_property(name, value).unwrap());
    assert_eq!(chosen.map(|(name, _)| (name, property(name).unwrap())), chosen);
}

#[test]
fn an_older_cufile_takes_properties_through_its_own_setters() {
    double_with_older_cufile().run(set_and_get_back);
}

fn properties_are_set_before_the_driver_opens_and_read_after() {
    assert!(out_value(0, |out| unsafe { kvikio_cufile_version(out) }).unwrap() >= 1000);
    set_and_get_back();
    fails(set_property("poll_threshold", 5), INVALID, &["multiple"]);
    fails(set_property("status_flags", 0), INVALID, &["read-only"]);
    fails(set_property("poll_mode", 0), INVALID, &["too late"]);
    fails(property("colour"), INVALID, &["colour"]);
    let names =
        (0..).map(|index| kvikio_cufile_property_name(index)).take_while(|name| !name.is_null());
    assert_eq!(names.filter(|&name| property(&from_c_str(name)).is_ok()).count(), 13);
}

fn a_file_can_be_closed_after_main() {
    static FILE: OnceLock<File> = OnceLock::new();
    extern "C" fn static_destructor() {
        FILE.get().unwrap().close().unwrap();
        assert_file("data", &vec![3; 64 * MIB]);
    }
    unsafe { libc::atexit(static_destructor) };
    let buffer = Buffer::with_bytes(Memory::Device, &vec![3; 64 * MIB]);
    FILE.get_or_init(|| open("data", "w")).pwrite(buffer, 0).detach();
}

#[test]
fn compat_on_never_loads_cufile_even_with_gds() {
    double().with_gds().with("KVIKIO_COMPAT_MODE", "on").run(|| {
        check_random_transfers(Memory::Device, 1, 10, |_| {});
        let buffer = Buffer::device(MIB);
        register(buffer).and(deregister(buffer)).unwrap();
        assert_route(open("data", "r"), KVIKIO_ROUTE_BOUNCE, &["ON"]);
        assert!(!is_loaded("libcufile"));
    });
}

const P2PDMA: (&str, &str) =
    ("root/etc/cufile.json", r#"{"properties": {"use_pci_p2pdma": true}}"#);

#[test]
fn compat_auto_without_gds_says_why_and_never_loads_cufile() {
    let module = ("root/proc/driver/nvidia-fs/version", "");
    for (files, reason) in [
        (&[][..], "nvidia-fs is not loaded"),
        (&[module], "/dev/nvidia-fs0"),
        (&[module, ("root/dev/nvidia-fs0", "")], "/run/udev"),
        (&[P2PDMA], if cfg!(target_arch = "x86_64") { "BAR1" } else { "/run/udev" }),
    ] {
        files.iter().fold(double(), |machine, (name, text)| machine.with_file(name, text)).run(
            || {
                check_random_transfers(Memory::Device, 1, 10, |_| {});
                assert_route(open("data", "r"), KVIKIO_ROUTE_BOUNCE, &[reason]);
                assert!(!is_loaded("libcufile"));
            },
        );
    }
}

#[test]
fn compat_auto_with_gds_uses_cufile_for_device_reads_that_reach_the_threshold() {
    let p2pdma = double()
        .with_file(P2PDMA.0, P2PDMA.1)
        .with_file("root/proc/driver/nvidia/params", "RegistryDwords: \"RMForceStaticBar1=1\"")
        .with_file("root/run/udev/control", "");
    for (machine, mechanism) in [(double().with_gds(), "nvidia-fs"), (p2pdma, "P2PDMA")] {
        machine.run(|| {
            let bytes = random_file("data", MIB);
            let (file, device) = (open("data", "r"), Buffer::device(MIB));
            file.read(Buffer::pageable(MIB), 0).unwrap();
            file.read(device.part(0, 16 * KIB - 1), 0).unwrap();
            assert!(!is_loaded("libcufile"));
            register(device).unwrap();
            file.read(device, 0).unwrap();
            assert_same(&device.bytes(), &bytes);
            assert_route(file, KVIKIO_ROUTE_CUFILE, &[mechanism]);
            assert_eq!(DEFAULT_CONTEXT.counter("read.cufile.bytes"), MIB);
            assert_eq!(fault::calls("registered transfer"), fault::calls("cuFileRead"));
            file.close().unwrap();
            let actual = fault::calls("cuFileHandleDeregister");
            assert_eq!(actual, fault::calls("cuFileHandleRegister"));
        });
    }
}

#[test]
fn compat_auto_falls_back_for_each_file_that_gds_cannot_take() {
    double().with_gds().run(|| {
        let falls_back = |path: &str, mode, reason| {
            let file = open(path, mode);
            assert_route(file, KVIKIO_ROUTE_BOUNCE, &[reason]);
            file.write(Buffer::with_bytes(Memory::Device, &[5; MIB]), 0).unwrap();
            assert_file(path, &[5; MIB]);
        };
        fault::once("cuFileHandleRegister", 0, 5008);
        falls_back("refused", "w", "file system has no GDS");
        fault::once("open.direct", 0, libc::EINVAL);
        falls_back("buffered", "w", "direct I/O");
        falls_back("log", "a", "append");
        let in_memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        falls_back(in_memory.path().to_str().unwrap(), "w", "tmpfs");
        assert_route(open("fine", "w"), KVIKIO_ROUTE_CUFILE, &[]);
    });
    double().with_gds().run(|| {
        fault::always("no GDS storage", 1);
        assert_route(open("data", "w"), KVIKIO_ROUTE_BOUNCE, &["no storage that supports GDS"]);
    });
    double_without_cufile()
        .with_gds()
        .run(|| assert_route(open("data", "w"), KVIKIO_ROUTE_BOUNCE, &["libcufile"]));
}

#[test]
fn compat_off_without_usable_cufile_fails_the_open_and_truncates_nothing() {
    let refused = |status, words: &[&str]| {
        std::fs::write("data", "keep").unwrap();
        let failure = fails(open_as(KVIKIO_COMPAT_OFF, "data", "w"), status, words);
        assert_mentions(&failure.message, &["data", "OFF", "AUTO"]);
        assert_file("data", b"keep");
        assert_eq!(descriptors_of("data"), 0);
    };
    no_driver().run(|| refused(UNAVAILABLE, &["libcufile.so.0"]));
    double().run(|| {
        let stdin = std::fs::read_link("/proc/self/fd/0").unwrap();
        fault::once("cuFileDriverOpen", 0, 5001);
        refused(KVIKIO_ERROR_CUFILE, &["nvidia-fs is not loaded"]);
        assert_eq!(std::fs::read_link("/proc/self/fd/0").unwrap(), stdin);
        fault::once("cuFileHandleRegister", 0, 5027);
        refused(KVIKIO_ERROR_CUFILE, &["udev"]);
        fault::once("cuFileHandleRegister", 0, 5027);
        fails(open_as(KVIKIO_COMPAT_OFF, "new", "wx"), KVIKIO_ERROR_CUFILE, &[]);
        open_as(KVIKIO_COMPAT_ON, "new", "wx").unwrap();
        fails(open_as(KVIKIO_COMPAT_OFF, "data", "a"), UNAVAILABLE, &["append"]);
        assert_eq!(open_as(KVIKIO_COMPAT_OFF, "data", "w").unwrap().size(), 0);
    });
}

#[test]
fn cufiles_failures_keep_their_codes_and_its_short_counts_are_continued() {
    double().with("KVIKIO_COMPAT_MODE", "off").run(|| {
        let (file, buffer) = (open("data", "w+"), Buffer::device(100));
        fault::once("cuFileWrite", 0, libc::ENOSPC);
        fails(file.write(buffer, 0), KVIKIO_ERROR_NO_SPACE, &["cuFileWrite", "data"]);
        file.write(buffer, 0).unwrap();
        fault::once("cuFileRead", 0, 5044);
        let actual = fails(file.read(buffer, 0), KVIKIO_ERROR_CUFILE, &["5044"]).native;
        assert_eq!(actual, (KVIKIO_SOURCE_CUFILE, 5044));
        fault::every("pread", 2, fault::SHORT);
        fault::every("cuFileWrite", 2, libc::EINTR);
        check_random_transfers(Memory::Device, 1, 30, |_| {});
        in_forked_child(|| {
            fails(File::open("data", "r"), UNAVAILABLE, &["forked"]);
            file.close().unwrap();
        });
    });
}
