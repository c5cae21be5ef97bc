//! Checked launches of a module's functions.

use super::modules::PTX;
use crate::support::compute::*;
use crate::support::kernel::*;
use crate::support::*;

static PADDING: [u64; 3] = [0; 3];

fn padding() -> kvikio_argument {
    kvikio_argument { count: 3, ..value(&PADDING[0]) }
}

fn store() -> Function {
    Module::load(PTX).unwrap().function("store").unwrap()
}

pub fn store_at(to: kvikio_argument, stream: Stream) -> Result<()> {
    store().launch(geometry(1, 1), &[to, value(&7_u32), padding()], stream)
}

#[test]
fn a_wrong_number_or_size_of_arguments_is_refused_with_its_position() {
    any_driver().run(|| {
        let (function, buffer) = (store(), Buffer::device(4));
        let refused = |arguments: &[kvikio_argument], words: &[&str]| {
            let failure =
                fails(function.launch(geometry(1, 1), arguments, Stream::DEFAULT), INVALID, words);
            assert!(failure.message.starts_with("launch store: ") || words[1].contains("constant"));
        };
        let (to, word) = (|| array::<u32>(buffer), || value(&7_u32));
        refused(&[to(), word()], &["`arguments[2]` is missing", "takes 3"]);
        refused(&[to(), word(), padding(), word()], &["`arguments[3]` is one too many", "given 4"]);
        refused(
            &[to(), value(&7.0), padding()],
            &["`arguments[1]`", "size of 4", "float64 value of 8"],
        );
        refused(&[to(), to(), padding()], &["`arguments[1]`", "array's address"]);
        refused(&[word(), word(), padding()], &["`arguments[0]`", "size of 8"]);
        refused(
            &[to(), kvikio_argument { data: buffer.address as _, ..word() }, padding()],
            &["`arguments[1]`", "is device memory"],
        );
        refused(
            &[to(), kvikio_argument { data: std::ptr::null(), ..word() }, padding()],
            &["`arguments[1]`", "NULL"],
        );
        refused(
            &[to(), kvikio_argument { kind: KVIKIO_TYPE_BOOL, ..word() }],
            &["`arguments[1]`", "KVIKIO_ARGUMENT_ constant"],
        );
        refused(
            &[kvikio_argument { element_type: 0, ..to() }],
            &["`arguments[0]`", "KVIKIO_TYPE_ constant"],
        );
        assert_eq!(DEFAULT_CONTEXT.counter("launch.kernels"), 0);
    });
}

#[test]
fn an_array_that_the_device_cannot_use_is_refused_with_its_position() {
    any_driver().run(|| {
        let refused = |to, words| {
            drop(fails(store_at(to, Stream::DEFAULT), INVALID, &["`arguments[0]`", words]))
        };
        let device = Buffer::device(2 * MIB);
        let freed = alloc(DEVICE, 64 * MIB, &blocking()).unwrap();
        let unmapped = Buffer { address: 4096, ..device };
        refused(array::<u32>(device.part(2, 4)), "not aligned for uint32");
        refused(
            array::<u32>(Buffer { size: 2 * MIB + 4, ..device }),
            "too soon for 524289 elements",
        );
        refused(kvikio_argument { count: usize::MAX, ..array::<u32>(device) }, "no memory holds");
        refused(array::<u32>(Buffer { address: 0, ..device }), "NULL");
        let pinned = Buffer::new(Memory::Pinned, 64);
        refused(array::<u32>(Buffer { size: 1 << 40, ..pinned }), "too soon");
        refused(array::<u32>(unmapped), "no memory at 0x1000");
        let function = store();
        free(freed, &blocking()).unwrap();
        let arguments = [array::<u32>(freed), value(&7_u32), padding()];
        let result = function.launch(geometry(1, 1), &arguments, Stream::DEFAULT);
        fails(result, INVALID, &["has not been freed"]);
        for memory in [Memory::Pinned, Memory::Device, Memory::Managed, Memory::Pool] {
            store_at(array::<u32>(Buffer::new(memory, 4)), Stream::DEFAULT).unwrap();
        }
        assert_eq!(DEFAULT_CONTEXT.counter("launch.kernels"), 4);
    });
    double().run(|| {
        let elsewhere = array::<u32>(alloc_on(DEVICE, 1, 4, &blocking()).unwrap());
        let result = store_at(elsewhere, Stream::new(0, 0));
        fails(result, INVALID, &["`arguments[0]`", "another device"]);
    });
}

#[test]
fn a_geometry_that_the_function_cannot_have_is_refused() {
    any_driver().run(|| {
        let function = Module::load(PTX).unwrap().function("nothing").unwrap();
        let launch = |grid, block, shared_bytes| {
            function.launch(kvikio_geometry { grid, block, shared_bytes }, &[], Stream::DEFAULT)
        };
        fails(launch([0; 3], [1; 3], 0), INVALID, &["`grid[0]` is 0"]);
        fails(launch([1, 65536, 1], [1; 3], 0), INVALID, &["`grid[1]` is 65536", "65535"]);
        fails(launch([1; 3], [1, 1, 65], 0), INVALID, &["`block[2]` is 65"]);
        fails(launch([1; 3], [64, 32, 0], 0), INVALID, &["2048 threads", "1024"]);
        fails(launch([1; 3], [1; 3], 1 << 32), INVALID, &["`shared_bytes` is 4294967296"]);
        launch([2, 3, 4], [32, 8, 4], 60 * KIB)
            .and_then(|()| Stream::DEFAULT.synchronize())
            .unwrap();
    });
}

#[test]
fn the_debug_setting_waits_and_says_whether_the_kernel_or_earlier_work_failed() {
    double().run(|| {
        let function = Module::load(PTX).unwrap().function("nothing").unwrap();
        let stream = Stream::non_blocking();
        let launch = || function.launch(geometry(1, 1), &[], stream);
        launch().unwrap();
        assert_eq!(fault::calls("cuStreamSynchronize"), 0);
        DEFAULT_CONTEXT.set("CUDA_DEBUG", "1").unwrap();
        launch().unwrap();
        assert_eq!(fault::calls("running kernel"), 2);
        for (waits, words) in [(0, "work before it has failed"), (1, "it failed as it ran")] {
            fault::once("cuStreamSynchronize", waits, fault::ILLEGAL_ADDRESS);
            fails(launch(), KVIKIO_ERROR_CUDA, &["launch nothing", words, "ILLEGAL_ADDRESS"]);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_fault_is_reported_at_its_kernel_with_the_debug_setting_and_later_without() {
    for debug in ["1", "0"] {
        real_driver().with("KVIKIO_CUDA_DEBUG", debug).run(|| {
            let (function, stream) = (store(), Stream::non_blocking());
            let (sender, receiver) = std::sync::mpsc::channel();
            if debug == "0" {
                stream.delay();
            }
            let launched =
                function.launch(geometry(1, 1), &[value(&8_u64), value(&7_u32), padding()], stream);
            if debug == "1" {
                fails(
                    launched,
                    KVIKIO_ERROR_CUDA,
                    &["launch store: it failed as it ran", "ILLEGAL_ADDRESS"],
                );
            } else {
                launched.unwrap();
                stream.notify(move || sender.send(()).unwrap());
                fails(stream.synchronize(), KVIKIO_ERROR_CUDA, &["ILLEGAL_ADDRESS"]);
                receiver.recv().unwrap();
            }
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_function_gets_its_geometry_its_structs_and_its_shared_memory() {
    const SOURCE: &str = r#"
        struct Mixed { char letter; double number; };
        extern "C" __global__ void show(char small, Mixed mixed, long long* out, int* nothing) {
            extern __shared__ char shared[];
            if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z) return;
            ((volatile char*)shared)[99999] = small;
            const long long all[] = {((volatile char*)shared)[99999], mixed.letter, (long long)mixed.number, (long long)nothing,
                gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
            for (int k = 0; k < 10; ++k) out[k] = all[k];
        }"#;
    #[repr(C)]
    struct Mixed(u8, f64);
    real_driver().run(|| {
        let function = Module::compile(SOURCE, &[]).function("show").unwrap();
        let mixed = Mixed(9, 1e12);
        let pinned_pool = Pool::new(PINNED, CURRENT).unwrap().with(blocking());
        let of_pool = alloc(PINNED, 80, &pinned_pool).unwrap();
        for out in Memory::ALL[1..].iter().map(|&memory| Buffer::new(memory, 80)).chain([of_pool]) {
            let by_bytes = kvikio_argument { count: size_of::<Mixed>(), ..value(&mixed.0) };
            let nothing = array::<i32>(Buffer { address: 0, size: 0, ..out });
            let geometry =
                kvikio_geometry { grid: [2, 3, 4], block: [5, 6, 7], shared_bytes: 100_000 };
            function
                .launch(
                    geometry,
                    &[value(&8_i8), by_bytes, array::<i64>(out), nothing],
                    Stream::DEFAULT,
                )
                .unwrap();
            assert_eq!(elements_of::<i64>(out), [8, 9, 1_000_000_000_000, 0, 2, 3, 4, 5, 6, 7]);
        }
    });
}
