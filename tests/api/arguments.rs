//! Wrong arguments are refused, clearly and before any I/O.

use std::ptr::{null, null_mut};

use crate::support::*;

#[test]
fn a_range_past_the_largest_offset_is_refused_before_any_io() {
    no_driver().run(|| {
        let bytes = random_file("data", 16 * MIB);
        let (file, buffer) = (open("data", "r+"), Buffer::pageable(16 * MIB));
        for offset in [usize::MAX - 4 * MIB + 1, usize::MAX, 1 << 63, (1 << 63) - 4 * MIB] {
            let failure =
                fails(file.write(buffer, offset), INVALID, &["data", &offset.to_string()]);
            assert_eq!(failure.done, 0);
            fails(file.pread_with(buffer, offset, null()), INVALID, &["largest file offset"]);
        }
        let result = file.read(Buffer { address: usize::MAX - 5, ..buffer }, 0);
        fails(result, INVALID, &["address space"]);
        fails(file.truncate(u64::MAX), INVALID, &["largest file offset"]);
        assert_eq!(fault::calls("pwrite") + fault::calls("pread"), 0);
        assert_file("data", &bytes);
    });
}

#[test]
fn a_range_past_its_device_allocation_is_refused() {
    any_driver().run(|| {
        random_file("data", 4 * MIB);
        let buffer = Buffer::device(2 * MIB).part(MIB, MIB);
        let result = open("data", "r").read(Buffer { size: MIB + 1, ..buffer }, 0);
        fails(result, INVALID, &["allocation ends"]);
    });
}

#[test]
fn inaccessible_host_memory_is_an_error_with_and_without_direct_io() {
    no_driver().run(|| {
        random_file("data", MIB);
        let (file, buffer) = (open("data", "r+"), Buffer::pageable(2 * MIB));
        unsafe { libc::mprotect(buffer.address as _, buffer.size, libc::PROT_NONE) };
        for (direct, start) in [("off", 0), ("on", 0), ("on", 1)] {
            DEFAULT_CONTEXT.set("AUTO_DIRECT_IO_READ", direct).unwrap();
            DEFAULT_CONTEXT.set("AUTO_DIRECT_IO_WRITE", direct).unwrap();
            fails(file.read(buffer.part(start, MIB), 0), INVALID, &["buffer's address"]);
            fails(file.write(buffer.part(start, MIB), 0), INVALID, &["buffer's address"]);
        }
    });
}

#[test]
fn null_is_an_error_that_names_the_argument_or_does_nothing() {
    no_driver().run(|| unsafe {
        let (file, mut byte) = (open("data", "w+"), 0_u8);
        let buffer = (&raw mut byte).cast();
        let refused = |status, name| drop(fails(checked(status), INVALID, &[name, "NULL"]));
        let mut out = file.0;
        refused(kvikio_file_open(null(), c"r".as_ptr(), null(), &mut out), "path_or_url");
        assert!(out.is_null());
        refused(kvikio_file_open(c"data".as_ptr(), null(), null(), &mut out), "mode");
        refused(kvikio_file_open(c"new".as_ptr(), c"w".as_ptr(), null(), null_mut()), "out");
        refused(kvikio_file_size(null(), &mut 0), "file");
        refused(kvikio_file_read(null_mut(), buffer, 1, 0, null_mut()), "file");
        refused(kvikio_file_read(file.0, null_mut(), 1, 0, null_mut()), "buffer");
        refused(kvikio_file_pwrite(file.0, buffer, 1, 0, null(), null_mut()), "out");
        refused(kvikio_future_wait(null_mut(), null_mut()), "future");
        refused(kvikio_future_poll(null_mut(), null_mut()), "future");
        refused(kvikio_future_wait_any(null(), 1, 0, &mut 0), "futures");
        refused(kvikio_future_notify(null_mut(), None, null_mut()), "callback");
        refused(kvikio_context_set_text(null_mut(), null(), c"1".as_ptr()), "name");
        refused(kvikio_memory_copy(buffer, null(), 1, null()), "from");
        refused(kvikio_memory_fill(buffer, null(), 1, 1, null()), "pattern");
        refused(kvikio_device_get_properties(0, null_mut()), "out");
        refused(kvikio_pool_trim(null_mut(), 0), "pool");
        refused(kvikio_event_query(null_mut()), "event");
        refused(kvikio_stream_notify(null_mut(), None, null_mut()), "callback");
        refused(kvikio_graph_launch(null_mut(), null()), "graph");
        refused(kvikio_module_load(null(), 1, 0, &mut null_mut()), "image");
        refused(kvikio_function_create(null(), c"f".as_ptr(), 0, &mut null_mut()), "module");
        refused(kvikio_function_launch(null(), null(), null(), 0, null()), "function");
        refused(kvikio_kernel_launch(null(), null(), 0, null()), "kernel");
        assert!(file.size() == 0 && !std::path::Path::new("new").exists());

        assert_eq!(out_count(|done| kvikio_file_write(file.0, null(), 0, 9, done)), Ok(0));
        assert_eq!(kvikio_file_close(null_mut()), KVIKIO_OK);
        assert_eq!(kvikio_memory_free(null_mut(), null()), KVIKIO_OK);
        assert_eq!(kvikio_event_free(null_mut()), KVIKIO_OK);
        kvikio_pool_free(null_mut());
        kvikio_graph_free(null_mut());
        kvikio_function_free(null_mut());
        kvikio_kernel_free(null_mut());
        kvikio_future_free(null_mut());
        kvikio_future_detach(null_mut());
        kvikio_context_free(null_mut());
    });
}

#[test]
fn options_need_known_values_and_a_struct_size_that_a_header_could_have() {
    no_driver().run(|| {
        let try_open = |options| File::open_with("data", "w", &options);
        let result = try_open(kvikio_file_options { compat_mode: 99, ..file_options() });
        fails(result, INVALID, &["99"]);
        let result = try_open(kvikio_file_options { flags: 24, ..file_options() });
        fails(result, INVALID, &["0x18 is no KVIKIO_OPEN_ flag"]);
        std::fs::write("data", "kept").unwrap();
        for struct_size in [0, 8, 39, 4097] {
            let wrong = kvikio_file_options { struct_size, ..atomic_options() };
            fails(try_open(wrong), INVALID, &["struct_size", "sizeof(kvikio_file_options)"]);
        }
        assert_eq!(std::fs::read("data").unwrap(), b"kept");

        let mut newer = [64_u64, 0, 0, 0, 0, 0, 0, 0];
        File::open_with("data", "w", newer.as_ptr().cast()).unwrap();
        newer[7] = 1;
        fails(File::open_with("data", "w", newer.as_ptr().cast()), INVALID, &["newer library"]);
    });
}

#[test]
fn the_last_error_is_per_thread_and_a_success_does_not_clear_it() {
    no_driver().run(|| {
        File::open("missing", "r").unwrap_err();
        std::thread::spawn(|| assert_eq!(from_c_str(kvikio_last_error()), "")).join().unwrap();
        open("data", "w").close().unwrap();
        assert_mentions(&from_c_str(kvikio_last_error()), &["missing"]);
    });
}

#[test]
fn statuses_and_the_version_have_names() {
    for status in KVIKIO_ERROR_INVALID_ARGUMENT..=KVIKIO_ERROR_INTERNAL {
        assert!(from_c_str(kvikio_status_name(status)).starts_with("KVIKIO_ERROR_"));
    }
    assert_eq!(from_c_str(kvikio_status_name(KVIKIO_NOT_READY)), "KVIKIO_NOT_READY");
    assert_eq!(from_c_str(kvikio_status_name(-1)), "unknown");
    let number = kvikio_version_number();
    let dotted = format!("{}.{}.{}", number / 1_000_000, number / 1000 % 1000, number % 1000);
    assert_eq!(from_c_str(kvikio_version()), dotted);
}
