//! Pools of device and pinned memory.

use std::ptr::null_mut;

use crate::support::compute::*;
use crate::support::*;

#[test]
fn a_pool_counts_keeps_limits_and_trims_its_memory() {
    any_driver().run(|| unsafe {
        let stream = Stream::non_blocking();
        for (kind, options) in [DEVICE, PINNED]
            .into_iter()
            .flat_map(|k| [(k, blocking()), (k, stream.memory_options())])
        {
            let pool = Pool::new(kind, CURRENT).unwrap();
            let options = pool.with(options);
            let [large, small] = [40 * MIB, 1000].map(|size| alloc(kind, size, &options).unwrap());
            let actual = (kind_of(small), pool.usage().used, pool.usage().limit);
            assert_eq!(actual, (kind, 40 * MIB + 1000, 0));

            checked(kvikio_pool_set_limit(pool.0, 100 * MIB)).unwrap();
            let too_much = alloc(kind, 60 * MIB, &options);
            fails(
                too_much,
                KVIKIO_ERROR_OUT_OF_MEMORY,
                &["41944040 bytes in use", "limit is 104857600"],
            );
            free(small, &options).unwrap();
            let rest = alloc(kind, 60 * MIB, &options).unwrap();
            checked(kvikio_pool_set_limit(pool.0, 0)).unwrap();

            [large, rest].into_iter().for_each(|buffer| free(buffer, &options).unwrap());
            stream.synchronize().unwrap();
            assert!(pool.usage().used == 0 && pool.usage().total >= 100 * MIB);
            checked(kvikio_pool_trim(pool.0, 0)).unwrap();
            assert_eq!(pool.usage().total, 0);
            kvikio_pool_free(pool.0);
        }
    });
}

#[test]
fn a_pools_memory_takes_file_transfers_and_outlives_its_handle() {
    any_driver().with("KVIKIO_AUTO_DIRECT_IO_READ", "on").run(|| {
        let bytes = random_file("data", 5 * MIB);
        for kind in [DEVICE, PINNED] {
            let pool = Pool::new(kind, 0).unwrap();
            let buffer = alloc(kind, 5 * MIB, &pool.with(blocking())).unwrap();
            assert!(
                !out_value(null_mut(), |out| unsafe { kvikio_pool_handle(pool.0, out) })
                    .unwrap()
                    .is_null()
            );
            unsafe { kvikio_pool_free(pool.0) };
            assert_eq!(open("data", "r").read(buffer, 0), Ok(5 * MIB));
            assert_eq!(open("copy", "w").write(buffer, 0), Ok(5 * MIB));
            assert_file("copy", &bytes);
            free(buffer, &blocking()).unwrap();
        }
    });
}

#[test]
fn threads_that_allocate_at_once_never_exceed_a_pools_limit() {
    any_driver().run(|| {
        let options = kvikio_pool_options { limit: 10 * MIB, ..sized() };
        let pool =
            out_value(null_mut(), |out| unsafe { kvikio_pool_create(DEVICE, 0, &options, out) })
                .unwrap() as usize;
        let take_some = move || {
            (0..8).filter(|_| alloc(DEVICE, MIB, &Pool(pool as _).with(blocking())).is_ok()).count()
        };
        let threads = [(); 4].map(|()| std::thread::spawn(take_some));
        assert_eq!(threads.map(|thread| thread.join().unwrap()).iter().sum::<usize>(), 10);
    });
}

#[test]
fn a_pool_refuses_another_kind_or_device_and_a_failure_uses_nothing() {
    double().run(|| {
        fails(Pool::new(MANAGED, 0), INVALID, &["not managed"]);
        let pool = Pool::new(DEVICE, 1).unwrap();
        fails(alloc(PINNED, 1, &pool.with(blocking())), INVALID, &["holds device memory"]);
        fails(alloc_on(DEVICE, 0, 1, &pool.with(blocking())), INVALID, &["pool is of device 1"]);
        let result = alloc(DEVICE, 1, &pool.with(Stream::new(0, 0).memory_options()));
        fails(result, INVALID, &["stream is of device 0"]);
        for call in ["cuMemAllocFromPoolAsync", "cuStreamSynchronize"] {
            fault::once(call, 0, fault::OUT_OF_MEMORY);
            fails(alloc(DEVICE, 1, &pool.with(blocking())), KVIKIO_ERROR_OUT_OF_MEMORY, &[call]);
        }
        assert_eq!(pool.usage().used, 0);
        fault::always("cuMemPoolCreate", fault::NOT_SUPPORTED);
        fails(Pool::new(PINNED, 0), UNAVAILABLE, &["CUDA 12.2"]);
    });
}
