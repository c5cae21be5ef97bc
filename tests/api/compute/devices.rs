//! Finding, describing and choosing devices.

use std::ptr::null_mut;

use crate::support::compute::*;
use crate::support::cuda::{current_context, driver, driver_output, use_device};
use crate::support::*;

fn count() -> Result<i32> {
    out_value(1, |out| unsafe { kvikio_device_count(out) })
}

fn is_started(device: usize) -> bool {
    let (mut flags, mut active) = (0_u32, 0_i32);
    driver(
        "cuDevicePrimaryCtxGetState",
        &[device, &raw mut flags as usize, &raw mut active as usize],
    );
    active != 0
}

fn select_by_rank() -> Result<i32> {
    out_value(-9, |out| unsafe { kvikio_device_select_by_rank(out) })
}

#[test]
fn without_a_usable_gpu_the_error_says_why() {
    let refused = |words: &[&str]| {
        fails(count(), UNAVAILABLE, words);
        fails(select_by_rank(), UNAVAILABLE, words);
        fails(alloc(DEVICE, 1, &blocking()), UNAVAILABLE, words);
    };
    no_driver().run(|| refused(&["no NVIDIA driver", "libcuda.so.1"]));
    double().with("DOUBLE_DRIVER_VERSION", "11080").run(|| refused(&["too old", "11.8", "525"]));
    any_driver().with("CUDA_VISIBLE_DEVICES", "").run(|| {
        fault::always("cuInit", 100);
        refused(&["no GPU is visible", "CUDA_ERROR_NO_DEVICE", "CUDA_VISIBLE_DEVICES"]);
    });
}

#[test]
fn a_device_is_described_without_starting_it() {
    any_driver().run(|| unsafe {
        let found: kvikio_device_properties =
            out_value(sized(), |out| kvikio_device_get_properties(CURRENT, out)).unwrap();
        let attribute = |number| out_value(0, |out| kvikio_device_get_attribute(0, number, out));
        assert_eq!(found.capability, 10 * attribute(75).unwrap() + attribute(76).unwrap());
        assert_eq!(Ok(found.multiprocessors), attribute(16));
        assert_eq!((found.warp_size, found.max_threads_per_block), (32, 1024));
        assert!(
            found.max_shared_bytes_per_block >= 48 << 10
                && found.max_threads_per_multiprocessor >= 1024
        );
        assert!(from_c_str(found.name.as_ptr()).len() > 5 && found.uuid != [0; 16]);
        assert_eq!(found.total_memory, driver_output("cuDeviceTotalMem_v2", &[0]));
        let actual = out_value(0, |out| kvikio_driver_version(out));
        assert_eq!(actual, Ok(driver_output("cuDriverGetVersion", &[]) as i32));
        assert!(current_device() == 0 && !is_started(0));

        fails(attribute(99999), INVALID, &["attribute 99999"]);
        for missing in [count().unwrap(), -2] {
            let result = checked(kvikio_device_select(missing));
            fails(result, INVALID, &[&format!("no device {missing}")]);
        }
    });
}

#[test]
fn properties_fit_the_struct_of_this_or_a_newer_header() {
    double().run(|| unsafe {
        let mut words = [usize::MAX; 50];
        let mut fill_first = |size| {
            (words, words[0]) = ([usize::MAX; 50], size);
            checked(kvikio_device_get_properties(1, words.as_mut_ptr().cast())).map(|()| words)
        };
        let filled = fill_first(312).unwrap();
        assert_eq!(filled[..2], [312, usize::from_ne_bytes(*b"Test dou")]);
        assert_eq!(filled[39], usize::MAX);
        assert_eq!(fill_first(320).unwrap()[39..41], [0, usize::MAX]);
        fails(fill_first(0), INVALID, &["struct_size of 0"]);
        fails(fill_first(8), INVALID, &["struct_size of 8"]);
    });
}

#[test]
fn free_memory_falls_with_an_allocation() {
    double().run(|| {
        let free_bytes =
            || out_value(0, |out| unsafe { kvikio_device_available_bytes(0, out) }).unwrap();
        let before = free_bytes();
        alloc(DEVICE, 64 * MIB, &blocking()).unwrap();
        assert_eq!(before - free_bytes(), 64 * MIB);
    });
}

#[test]
fn selecting_makes_the_primary_context_current_and_a_wait_covers_every_stream() {
    any_driver().run(|| unsafe {
        select(0);
        assert_eq!(current_context(), driver_output("cuDevicePrimaryCtxRetain", &[0]));
        let actual = out_value(null_mut(), |out| kvikio_device_handle(0, out));
        assert_eq!(actual, Ok(current_context() as _));
        assert!(out_value(0, |out| kvikio_device_available_bytes(CURRENT, out)).unwrap() > 0);
        let stream = Stream::non_blocking();
        stream.delay();
        checked(kvikio_device_synchronize(CURRENT)).unwrap();
        assert_eq!(stream.query(), KVIKIO_OK);
    });
}

#[test]
fn each_launchers_rank_chooses_the_device_and_device_0_stays_untouched() {
    let variables = [
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID",
        "MV2_COMM_WORLD_LOCAL_RANK",
        "SLURM_LOCALID",
    ];
    for variable in variables {
        double().with("SLURM_LOCALID", "0").with(variable, " 3\n").run(|| {
            assert_eq!(out_value(0, |out| unsafe { kvikio_local_rank(out) }), Ok(3));
            assert_eq!(select_by_rank(), Ok(1));
            random_file("data", MIB);
            on_another_thread(|| {
                let [buffer, host] =
                    [DEVICE, PAGEABLE].map(|kind| alloc(kind, MIB, &blocking()).unwrap());
                assert_eq!(open("data", "r").read(buffer, 0), Ok(MIB));
                assert_eq!(
                    open("data", "r").start(Read, host, 0, &on_stream(0)).unwrap().finish(),
                    Ok(MIB)
                );
                let actual = (current_device(), Stream::non_blocking().device(), current_context());
                assert_eq!(actual, (1, 1, 0));
            });
            assert!(is_started(1) && !is_started(0));
        });
    }
}

#[test]
fn a_missing_rank_is_0_and_an_invalid_rank_names_its_variable() {
    double().with("MPI_LOCALRANKID", "").run(|| assert_eq!(select_by_rank(), Ok(0)));
    for junk in ["-1", "one", "1,2", "99999999999"] {
        double()
            .with("MPI_LOCALRANKID", junk)
            .run(|| drop(fails(select_by_rank(), INVALID, &["MPI_LOCALRANKID", junk])));
    }
}

#[test]
fn a_threads_own_context_takes_precedence_over_the_device_of_the_process() {
    double().run(|| {
        Stream::new(1, 0);
        assert_eq!((current_device(), Stream::DEFAULT.device()), (1, 1));
        use_device(0);
        assert_eq!((current_device(), on_another_thread(current_device)), (0, 1));
        select(CURRENT);
        assert_eq!(on_another_thread(current_device), 0);
    });
}

#[test]
fn host_work_on_the_default_stream_starts_no_device() {
    double().run(|| {
        count().unwrap();
        let on = Stream::DEFAULT.memory_options();
        let [to, from] = [(); 2].map(|()| alloc(PAGEABLE, 100, &on).unwrap());
        fill(from, &[1, 2], &on).and_then(|()| copy(to, from, &on)).unwrap();
        Stream::DEFAULT.synchronize().unwrap();
        assert_eq!(to.bytes(), [1, 2].repeat(50));
        free(to, &on).unwrap();
        let refused = open("data", "w").start(Write, from, 0, &on_stream(0));
        fails(refused, INVALID, &["no CUDA context"]);
        assert!(!is_started(0));
    });
}

#[test]
fn a_thread_without_a_context_has_one_default_stream_for_every_call() {
    double().run(|| {
        let theirs = on_another_thread(|| (use_device(1), Stream(cuda::new_stream(false))).1);
        alloc(DEVICE, 1, &theirs.memory_options()).unwrap();
        assert_eq!(current_device(), 1);
        let elsewhere = alloc_on(DEVICE, 0, 1, &blocking()).unwrap();
        let result = open("data", "w").start(Write, elsewhere, 0, &on_stream(0));
        fails(result, INVALID, &["different devices"]);
    });
}

#[test]
fn a_selected_device_still_works_after_a_reset() {
    any_driver().run(|| {
        select(0);
        driver("cuDevicePrimaryCtxReset_v2", &[0]);
        fill(alloc(DEVICE, 8, &blocking()).unwrap(), &[1], &Stream::DEFAULT.memory_options())
            .unwrap();
        Stream::DEFAULT.synchronize().unwrap();
    });
}
