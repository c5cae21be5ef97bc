//! Settings from the environment and from calls, and the log.

use std::ptr::null_mut;

use crate::support::*;

#[test]
fn the_defaults_are_the_documented_ones_and_empty_means_unset() {
    let machine = no_driver().with("XDG_CACHE_HOME", "/mine").with("KVIKIO_HDF5_LIBRARY", "");
    // Its default depends on the machine.
    let machine = machine.with("KVIKIO_SNAPSHOT_BUDGET", "1");
    machine.with("KVIKIO_TASK_SIZE", "").with("KVIKIO_COMPAT_MODE", " ").run(|| {
        let names = (0..).map(|index| kvikio_setting_name(index)).take_while(|name| !name.is_null());
        let all: Vec<_> = names.map(from_c_str).map(|name| format!("{}={}", &name[7..], DEFAULT_CONTEXT.text(&name))).collect();
        let expected = "COMPAT_MODE=AUTO NTHREADS=4 TASK_SIZE=4194304 BOUNCE_BUFFER_SIZE=16777216 \
            PINNED_BUDGET=134217728 SNAPSHOT_BUDGET=1 SNAPSHOT_DEVICE_BUDGET=0 \
            CHUNK_BUDGET=536870912 CHUNK_CACHE=67108864 \
            GPU_DECODE=AUTO GPU_DECODE_BUDGET=536870912 GDS_THRESHOLD=16384 AUTO_DIRECT_IO_READ=OFF \
            AUTO_DIRECT_IO_READ_OVERREAD=OFF AUTO_DIRECT_IO_WRITE=ON THREAD_POOL_PER_BLOCK_DEVICE=OFF \
            COPY_KERNEL=ON MMAP_REGISTER=OFF GRAPH_LAUNCH=ON CUDA_DEBUG=OFF NVRTC_LIBRARY= HDF5_LIBRARY= \
            HDF5_PLUGIN_DIR= KERNEL_CACHE_DIR=/mine/kvikio/kernels KERNEL_CACHE_SIZE=268435456 \
            HTTP_MAX_ATTEMPTS=3 HTTP_TIMEOUT=60 HTTP_STATUS_CODES=429,500,502,503,504 \
            REMOTE_IO_MAX_CONCURRENT_REQUESTS=256 REMOTE_VERBOSE=OFF INSTANCE_METADATA=OFF \
            S3_DENIED_AS_ABSENT=OFF UPLOAD_PART_SIZE=0 WEBHDFS_USERNAME= REMOTE_IO_BACKEND=EASY_THREADPOOL \
            REMOTE_IO_NUM_REACTORS=1 REMOTE_IO_REACTOR_DISPATCH=PER_CHUNK LOG_LEVEL=OFF LOG_FILE=";
        assert_eq!(all.join(" "), expected);
    });
}

#[test]
fn the_ranks_of_a_node_share_an_eighth_of_its_memory_for_snapshots() {
    no_driver().with("OMPI_COMM_WORLD_LOCAL_SIZE", "4").run(|| {
        let installed =
            unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
        let budget = DEFAULT_CONTEXT.number("SNAPSHOT_BUDGET").unwrap();
        assert!((MIB as u64..=installed as u64 / 32).contains(&budget), "{budget}");
    });
}

#[test]
fn variables_may_have_spaces_units_and_any_case() {
    let machine =
        no_driver().with("KVIKIO_TASK_SIZE", " 2 mib ").with("KVIKIO_COMPAT_MODE", "True");
    machine.with("KVIKIO_NTHREADS", "").with("KVIKIO_NUM_THREADS", "3\r").run(|| {
        assert_eq!(DEFAULT_CONTEXT.number("task_size"), Ok(2 << 20));
        assert_eq!(DEFAULT_CONTEXT.number("KVIKIO_COMPAT_MODE"), Ok(KVIKIO_COMPAT_ON as u64));
        assert_eq!(DEFAULT_CONTEXT.number("nthreads"), Ok(3));
    });
}

#[test]
fn a_path_is_made_absolute_when_it_is_set() {
    no_driver().with("HOME", "/mine").with("KVIKIO_KERNEL_CACHE_DIR", " ~/a b ").run(|| {
        assert_eq!(DEFAULT_CONTEXT.text("KERNEL_CACHE_DIR"), "/mine/a b");
        std::env::set_current_dir("/usr").unwrap();
        DEFAULT_CONTEXT.set("KERNEL_CACHE_DIR", "~kernels").unwrap();
        std::env::set_current_dir("/").unwrap();
        assert_eq!(DEFAULT_CONTEXT.text("KERNEL_CACHE_DIR"), "/usr/~kernels");
        fails(DEFAULT_CONTEXT.number("KERNEL_CACHE_DIR"), INVALID, &["not a number"]);
    });
}

#[test]
fn an_invalid_value_is_refused_with_the_name_of_its_variable() {
    for (variable, value) in [
        ("KVIKIO_TASK_SIZE", "4 potatoes"),
        ("KVIKIO_TASK_SIZE", "0"),
        ("KVIKIO_GDS_THRESHOLD", "-1"),
        ("KVIKIO_PINNED_BUDGET", "128"),
        ("KVIKIO_NTHREADS", "0"),
        ("KVIKIO_NTHREADS", "1000000"),
        ("KVIKIO_NUM_THREADS", "5"),
        ("KVIKIO_COMPAT_MODE", "maybe"),
        ("KVIKIO_AUTO_DIRECT_IO_READ", "2"),
        ("KVIKIO_LOG_LEVEL", "loud"),
    ] {
        no_driver().with(variable, value).run(|| {
            fails(File::open("data", "w"), INVALID, &[variable, value]);
            fails(Context::create(), INVALID, &[variable, value]);
        });
    }
}

#[test]
fn ranks_on_a_node_share_its_cores() {
    no_driver().with("KVIKIO_NTHREADS", "").with("OMPI_COMM_WORLD_LOCAL_SIZE", "4096").run(|| {
        assert_eq!(DEFAULT_CONTEXT.number("NTHREADS"), Ok(1));
    });
    no_driver().with("KVIKIO_NTHREADS", "").run(|| unsafe {
        let mut only_this_core: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut only_this_core);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&only_this_core), &only_this_core), 0);
        assert_eq!(DEFAULT_CONTEXT.number("NTHREADS"), Ok(1));
    });
}

#[test]
fn a_setter_changes_its_own_context_or_nothing() {
    no_driver().run(|| unsafe {
        let context = Context::create().unwrap();
        let set_number = |name: &str, value| {
            checked(kvikio_context_set_number(context.0, c_string(name).as_ptr(), value))
        };
        set_number("COMPAT_MODE", KVIKIO_COMPAT_OFF as u64).unwrap();
        set_number("TASK_SIZE", 1000).unwrap();
        fails(set_number("TASK_SIZE", 0), INVALID, &["KVIKIO_TASK_SIZE"]);
        fails(set_number("COMPAT_MODE", 0), INVALID, &["KVIKIO_COMPAT_"]);
        fails(set_number("LOG_FILE", 1), INVALID, &["not a number"]);
        fails(context.set("TASKSIZE", "1"), INVALID, &["TASKSIZE"]);
        let actual = (context.text("COMPAT_MODE"), context.text("TASK_SIZE"));
        assert_eq!(actual, ("OFF".into(), "1000".into()));
        assert_eq!(DEFAULT_CONTEXT.number("TASK_SIZE"), Ok(4 << 20));

        let measure = |length| {
            kvikio_context_get_text(context.0, c"TASK_SIZE".as_ptr(), null_mut(), 0, length)
        };
        assert_eq!(fails(out_count(measure), INVALID, &["5 bytes"]).done, 4);
        context.set("TASK_SIZE", "").unwrap();
        assert_eq!(context.number("TASK_SIZE"), Ok(4 << 20));
    });
}

#[test]
fn the_task_and_bounce_buffer_sizes_bound_each_step() {
    double().with("KVIKIO_TASK_SIZE", "128K").with("KVIKIO_BOUNCE_BUFFER_SIZE", "64K").run(|| {
        let zeros = open("/dev/zero", "r");
        zeros.read(Buffer::pageable(MIB), 0).unwrap();
        assert_eq!(fault::calls("pread"), 8);
        zeros.read(Buffer::device(MIB), 0).unwrap();
        assert_eq!(DEFAULT_CONTEXT.counter("to_device.copies"), 16);
    });
}

#[test]
fn the_log_is_silent_until_asked_and_goes_where_it_is_told() {
    let body = || drop(open("data", "w").route());
    no_driver().run_then(body, |_, stderr| assert_eq!(stderr, ""));
    no_driver().with("KVIKIO_LOG_LEVEL", "Info").run_then(body, |_, stderr| {
        assert_mentions(stderr, &["INFO", "data", "bounce buffers"]);
        assert!(!stderr.contains("DEBUG"));
    });
    let logged = || no_driver().with("KVIKIO_LOG_LEVEL", "debug").with_file("log", "earlier");
    logged().with("KVIKIO_LOG_FILE", "log").run_then(body, |machine, stderr| {
        let log = std::fs::read_to_string(machine.path("log")).unwrap();
        assert!(
            log.contains("DEBUG opened data") && log.starts_with("earlier") && stderr.is_empty(),
            "{log}"
        );
    });
    logged().with("KVIKIO_LOG_FILE", "no/log").run_then(body, |_, stderr| {
        assert_mentions(stderr, &["KVIKIO_LOG_FILE", "no/log", "opened data"]);
    });
}

#[test]
fn a_new_context_keeps_the_log_that_the_program_chose() {
    no_driver().with("KVIKIO_LOG_LEVEL", "off").run(|| {
        DEFAULT_CONTEXT
            .set("LOG_FILE", "log")
            .and(DEFAULT_CONTEXT.set("LOG_LEVEL", "trace"))
            .unwrap();
        Context::create().unwrap().open("data", "w").write(Buffer::pageable(9), 0).unwrap();
        assert_mentions(&std::fs::read_to_string("log").unwrap(), &["TRACE write of 9 bytes"]);
        fails(DEFAULT_CONTEXT.set("LOG_FILE", "no/log"), KVIKIO_ERROR_NOT_FOUND, &["no/log"]);
    });
}

#[test]
fn every_path_may_start_in_the_home_folder_and_a_time_may_have_a_unit() {
    no_driver().with("KVIKIO_HTTP_TIMEOUT", "1min 30s").run(|| {
        assert_eq!(DEFAULT_CONTEXT.text("HTTP_TIMEOUT"), "90");
        let wanted = std::env::home_dir().unwrap().join("a").display().to_string();
        for name in
            ["NVRTC_LIBRARY", "HDF5_LIBRARY", "HDF5_PLUGIN_DIR", "KERNEL_CACHE_DIR", "LOG_FILE"]
        {
            DEFAULT_CONTEXT.set(name, "~/a").unwrap();
            assert_eq!(DEFAULT_CONTEXT.text(name), wanted);
        }
        assert!(std::fs::exists(wanted).unwrap());
    });
}
