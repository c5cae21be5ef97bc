//! A compile beside its process's other threads, signals, forks, exit and driver.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::*;

#[test]
fn threads_that_want_the_same_code_compile_it_once() {
    with_nvrtc(13).run(|| {
        std::thread::scope(|scope| {
            for number in [1, 2].repeat(4) {
                scope.spawn(move || assert_eq!(Source::numbered(number).value(), number));
            }
        });
        assert_eq!(compile_counts(), [2, 6, 0]);
    });
}

#[test]
fn a_thread_with_a_small_stack_compiles_a_deep_expression() {
    with_nvrtc(13).run(|| {
        let source = Source::showing_value(&format!(
            "#define VALUE {}7{}",
            "(".repeat(500),
            ")".repeat(500)
        ));
        let small = std::thread::Builder::new().stack_size(128 * KIB);
        assert_eq!(small.spawn(move || source.value()).unwrap().join().unwrap(), 7);
    });
}

#[test]
fn compiling_does_not_start_cuda() {
    double().with("KVIKIO_NVRTC_LIBRARY", &nvrtc(13)).run(|| {
        Source { architecture: "sm_90", ..Source::numbered(1) }.compile().unwrap();
        assert_eq!(fault::calls("cuInit") + fault::calls("driver"), 0);
    });
}

/// Runs `meanwhile` while NVRTC is about to open value.h, and returns the value that it then reads.
fn during_a_compile(meanwhile: impl FnOnce()) -> usize {
    write("value.h", "#define VALUE 5");
    std::thread::scope(|scope| {
        let hold = fault::hold("fopen.header", 0);
        let compiling = scope.spawn(|| Source::showing_value("#include \"value.h\"").value());
        hold.until_stalled(1);
        meanwhile();
        drop(hold);
        compiling.join().unwrap()
    })
}

#[test]
fn code_is_not_kept_if_a_header_changed_during_its_compile() {
    with_nvrtc(13).run(|| {
        assert_eq!(during_a_compile(|| write("value.h", "#define VALUE 6")), 6);
        write("value.h", "#define VALUE 5");
        assert_eq!(Source::showing_value("#include \"value.h\"").value(), 5);
    });
}

#[test]
fn the_applications_signal_handlers_work_during_a_compile_and_after_it() {
    static CAUGHT: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn catch(_: i32) {
        CAUGHT.fetch_add(1, SeqCst);
    }
    fn action_of(signal: i32) -> (usize, i32, i32) {
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            (
                action.sa_sigaction,
                action.sa_flags,
                libc::sigismember(&action.sa_mask, libc::SIGUSR1),
            )
        }
    }
    for major in [12, 13] {
        with_nvrtc(major).run(|| unsafe {
            let signals = [libc::SIGINT, libc::SIGTERM, libc::SIGXFSZ];
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (catch as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
            libc::sigaddset(&mut action.sa_mask, libc::SIGUSR1);
            assert_eq!(
                signals.map(|signal| libc::sigaction(signal, &action, std::ptr::null_mut())),
                [0; 3]
            );
            let before = signals.map(action_of);
            during_a_compile(|| {
                eventually(|| signals.map(action_of)[..2] == before[..2]);
                libc::raise(libc::SIGTERM);
            });
            assert_eq!((signals.map(action_of), CAUGHT.load(SeqCst)), (before, 1));
        });
    }
}

#[test]
fn a_child_forked_during_a_compile_has_the_cache_and_a_clear_error() {
    with_nvrtc(13).run(|| {
        assert_eq!(Source::numbered(1).value(), 1);
        during_a_compile(|| {
            in_forked_child(|| {
                assert_eq!(Source::numbered(1).value(), 1);
                fails(Source::numbered(2).compile(), UNAVAILABLE, &["forked during a compile"]);
            });
        });
        in_forked_child(|| assert_eq!(Source::numbered(2).value(), 2));
    });
}

#[test]
fn exit_waits_for_a_compile_and_then_refuses_all_but_the_cache() {
    extern "C" fn late() {
        assert!(RELEASED.load(SeqCst));
        fails(Source::numbered(2).compile(), UNAVAILABLE, &["exiting"]);
        assert_eq!(Source::numbered(1).value(), 1);
        eventually(|| files_in("cache").len() == 2);
        eprintln!("the handler has finished");
    }
    static RELEASED: AtomicBool = AtomicBool::new(false);
    let body = || {
        unsafe { libc::atexit(late) };
        assert_eq!(Source::numbered(1).value(), 1);
        write("value.h", "#define VALUE 5");
        let hold = fault::hold("fopen.header", 0);
        std::thread::spawn(|| Source::showing_value("#include \"value.h\"").value());
        hold.until_stalled(1);
        std::thread::spawn(|| {
            pause();
            RELEASED.store(true, SeqCst);
            drop(hold);
        });
    };
    with_nvrtc(13).run_then(body, |_, log| assert_mentions(log, &["the handler has finished"]));
}
