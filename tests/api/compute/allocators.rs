//! Allocators that the application gives to the library.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use crate::support::compute::*;
use crate::support::cuda::current_context;
use crate::support::*;

/// An allocator that hands out the same memory each time, and records each call's size and stream.
pub struct Arena {
    memory: Buffer,
    pub calls: Mutex<Vec<(&'static str, usize, usize)>>,
}

impl Arena {
    /// Makes a new arena the default context's allocator for this kind of memory.
    pub fn install(kind: i32, memory: Buffer) -> &'static Self {
        unsafe fn record(
            user: *mut c_void,
            call: (&'static str, usize, usize),
            device: i32,
        ) -> usize {
            assert!(current_context() != 0 && device == current_device());
            let arena = unsafe { &*user.cast::<Arena>() };
            arena.calls.lock().unwrap().push(call);
            arena.memory.address
        }
        unsafe extern "C" fn allocate(
            user: *mut c_void,
            size: usize,
            device: i32,
            on: *mut c_void,
        ) -> *mut c_void {
            unsafe { record(user, ("alloc", size, on as usize), device) as _ }
        }
        unsafe extern "C" fn release(
            user: *mut c_void,
            at: *mut c_void,
            size: usize,
            device: i32,
            on: *mut c_void,
        ) {
            assert_eq!(at as usize, unsafe {
                record(user, ("release", size, on as usize), device)
            });
        }
        let arena = Box::leak(Box::new(Self { memory, calls: Mutex::default() }));
        let user = std::ptr::from_mut(arena).cast();
        let allocator =
            kvikio_allocator { user, alloc: Some(allocate), release: Some(release), ..sized() };
        checked(unsafe { kvikio_context_set_allocator(null_mut(), kind, &allocator) }).unwrap();
        arena
    }
}

#[test]
fn memory_comes_from_the_allocator_and_goes_back_to_it_whatever_is_set_later() {
    const LEGACY: usize = 1;
    any_driver().run(|| {
        for (kind, memory) in
            [(DEVICE, Memory::Device), (PINNED, Memory::Pinned), (DEVICE, Memory::Managed)]
        {
            let (memory, stream) = (Buffer::new(memory, MIB), Stream::non_blocking());
            let arena = Arena::install(kind, memory);
            on_another_thread(|| {
                free(alloc(kind, 100, &stream.memory_options()).unwrap(), &stream.memory_options())
                    .unwrap();
                let buffer = alloc(kind, 200, &blocking()).unwrap();
                assert_eq!(buffer.address, memory.address);
                checked(unsafe { kvikio_context_set_allocator(null_mut(), kind, null()) }).unwrap();
                assert_ne!(alloc(kind, 300, &blocking()).unwrap().address, memory.address);
                free(buffer, &blocking()).unwrap();
            });
            let expected = [
                ("alloc", 100, stream.0),
                ("release", 100, stream.0),
                ("alloc", 200, LEGACY),
                ("release", 200, LEGACY),
            ];
            assert_eq!(*arena.calls.lock().unwrap(), expected);
        }
    });
}

#[test]
fn wrong_memory_from_an_allocator_is_given_back() {
    any_driver().run(|| {
        let device = Buffer::device(2 * MIB);
        for (memory, words) in [(Buffer::pageable(4 * MIB), "it is pageable"), (device, "too soon")]
        {
            let arena = Arena::install(DEVICE, memory);
            let result = alloc(DEVICE, 3 * MIB, &blocking());
            fails(result, INVALID, &["application's allocator", words]);
            assert_eq!(arena.calls.lock().unwrap()[1].0, "release");
        }
        Arena::install(DEVICE, Buffer { address: 0, ..device });
        fails(alloc(DEVICE, 1, &blocking()), KVIKIO_ERROR_OUT_OF_MEMORY, &["gave NULL"]);
        let set = |kind, allocator| {
            checked(unsafe { kvikio_context_set_allocator(null_mut(), kind, allocator) })
        };
        fails(set(DEVICE, &sized()), INVALID, &["allocator->alloc"]);
        fails(set(PAGEABLE, null()), INVALID, &["pageable"]);
    });
}

#[test]
fn an_allocator_may_take_its_memory_from_one_of_the_librarys_pools() {
    unsafe extern "C" fn allocate(
        pool: *mut c_void,
        size: usize,
        _: i32,
        on: *mut c_void,
    ) -> *mut c_void {
        alloc(DEVICE, size, &Pool(pool.cast()).with(Stream(on as usize).memory_options()))
            .unwrap()
            .address as _
    }
    unsafe extern "C" fn release(
        _: *mut c_void,
        at: *mut c_void,
        _: usize,
        _: i32,
        on: *mut c_void,
    ) {
        checked(unsafe { kvikio_memory_free(at, &Stream(on as usize).memory_options()) }).unwrap();
    }
    any_driver().run(|| {
        let (pool, stream) = (Pool::new(DEVICE, CURRENT).unwrap(), Stream::non_blocking());
        let allocator = kvikio_allocator {
            user: pool.0.cast(),
            alloc: Some(allocate),
            release: Some(release),
            ..sized()
        };
        checked(unsafe { kvikio_context_set_allocator(null_mut(), DEVICE, &allocator) }).unwrap();
        let buffer = alloc(DEVICE, 100, &blocking()).unwrap();
        stream.capture(|| {
            drop(fails(free(buffer, &stream.memory_options()), INVALID, &["not a graph's own"]))
        });
        assert_eq!(pool.usage().used, 100);
        free(buffer, &blocking()).unwrap();
        assert_eq!((pool.usage().used, DEFAULT_CONTEXT.counter("memory.bytes")), (0, 0));
    });
}
