//! Compiling elementwise and reduction kernels, and code for the current device, without a GPU.

use super::{Source, compile_counts, nvrtc, with_nvrtc};
use crate::support::compute::*;
use crate::support::kernel::*;
use crate::support::*;

fn described(kind: i32, element_type: i32) -> kvikio_argument {
    kvikio_argument { kind, element_type, data: std::ptr::null(), count: 0 }
}

fn array_of(element_type: i32) -> kvikio_argument {
    described(KVIKIO_ARGUMENT_ARRAY, element_type)
}

/// Returns a machine whose device is newer than NVRTC, so that it gets PTX, which the double can
/// read.
fn double_with_nvrtc() -> Machine {
    double().with("KVIKIO_NVRTC_LIBRARY", &nvrtc(13)).with("DOUBLE_CAPABILITY", "99")
}

#[test]
fn kernels_of_every_type_compile_without_any_header() {
    for major in [12, 13] {
        with_nvrtc(major).run(|| {
            let elementwise =
                Kernel::new(&["T x, T s, raw T r", "T y, raw T w", "y = x == T(0) ? T(0) : T(x * s + r[i]); w[i] += y"]);
            let reduction = Kernel::new(&["T x, T s", "T y", "x * s", "a + b", "y = a / n", "0"]);
            for element in KVIKIO_TYPE_BOOL..=KVIKIO_TYPE_COMPLEX128 {
                let array = || array_of(element);
let scalar = || described(KVIKIO_ARGUMENT_VALUE, KVIKIO_TYPE_INT8);
                elementwise
                    .compile("sm_80", &[array(), scalar(), array(), array(), array()])
                    .unwrap();
                reduction.compile("compute_80", &[array(), scalar(), array()]).unwrap();
            }
            let most = Kernel::new(&["T x", "T y", "abs(x)", "max(a, b)", "", "lowest<T>()"]);
            most.compile("sm_90", &[KVIKIO_TYPE_FLOAT16; 2].map(array_of)).unwrap();
            let complex =
                Kernel::new(&["T x", "T y", "y = exp(x) / conj(x) + abs(x) * arg(x); y *= 2 * x * complex128(x); y = pow(sqrt(y), log(x)) * M_PI + NAN"]);
            complex.compile("sm_90", &[KVIKIO_TYPE_COMPLEX64; 2].map(array_of)).unwrap();
            let maths = "y = pow(x, 0.5) + pow(2, i) + max(x, 0) + min(i, 10) + sqrt(x) + sin(i) + isnan(x) \
                + abs(x) * conj(x) + atan2(x, 1) + FLT_EPSILON; atomicAdd(&counts[0], 1)";
            let maths = Kernel::new(&["T x", "float64 y, raw int64 counts", maths]);
            for element in KVIKIO_TYPE_BOOL..=KVIKIO_TYPE_FLOAT64 {
                maths.compile("sm_80", &[element, KVIKIO_TYPE_FLOAT64, KVIKIO_TYPE_INT64].map(array_of)).unwrap();
            }
            assert_eq!(compile_counts(), [45, 0, 0]);
        });
    }
}

#[test]
fn a_preamble_can_include_cuda_headers_and_take_compiler_arguments() {
    with_nvrtc(13).run(|| {
        let preamble = c"#include <cuda_fp16.h>\n#include <cuda/std/cstdint>\n#include <cuda/std/complex>\n#include <cuda/std/limits>";
        let flags = [c"-DFACTOR=3".as_ptr()];
        let options = kvikio_kernel_options { preamble: preamble.as_ptr(), compiler_arguments: flags.as_ptr(), compiler_argument_count: 1, ..sized() };
        let kernel = Kernel::with(&["", "T y", "y = FACTOR * cuda::std::numeric_limits<T>::min() // a comment"], &options);
        kernel.unwrap().compile("sm_80", &[array_of(KVIKIO_TYPE_FLOAT32)]).unwrap();
    });
}

#[test]
fn an_error_in_an_expression_names_that_expression() {
    with_nvrtc(13).run(|| {
        let refused = |texts: &[&str], options: kvikio_kernel_options, words: &[&str]| {
            let compiled = Kernel::with(texts, &options)
                .unwrap()
                .compile("sm_80", &[KVIKIO_TYPE_INT32; 2].map(array_of));
            fails(compiled, KVIKIO_ERROR_COMPILE, words);
        };
        refused(
            &["T x", "T y", "y = x;\ny = z"],
            sized(),
            &["operation(2): error", "\"z\" is undefined"],
        );
        refused(&["T x", "T y", "x = y"], sized(), &["operation(1): error", "modifiable"]);
        refused(&["T x", "T y", "y == x"], sized(), &["operation(1): error", "no effect"]);
        for (place, name) in (2..).zip(["map", "reduce", "post", "identity"]) {
            let mut texts = ["T x", "T y", "x", "a + b", "y = a", "0"];
            texts[place] = "oops(y)";
            refused(&texts, sized(), &[&format!("{name}(1): error"), "oops"]);
        }
        let preamble = c"struct Large { int many[17]; };".as_ptr();
        let large = kvikio_kernel_options { preamble, accumulator: c"Large".as_ptr(), ..sized() };
        refused(&["T x", "T y", "{x}", "a", "y = 0", "{}"], large, &["at most 64 bytes"]);
    });
}

#[test]
fn a_kernel_is_compiled_once_for_each_signature_and_a_long_reduction_has_two_stages() {
    double_with_nvrtc().run(|| {
        let sum = Kernel::new(&["T x, T w", "T y", "x * w", "a + b", "", "0"]);
        let stream = Stream::non_blocking();
        let [x, y] = [MIB, 4].map(|size| alloc(DEVICE, size, &blocking()).unwrap());
        let launched = |x, weight| {
            sum.launch(&[array::<f32>(x), weight, array::<f32>(y)], stream)
                .and_then(|()| stream.synchronize())
                .unwrap();
            [
                fault::calls("running kernel"),
                DEFAULT_CONTEXT.counter("compile.memory_hits"),
                fault::calls("cuModuleLoadDataEx"),
            ]
        };
        sum.compile("", &[array::<f32>(x), value(&1), array::<f32>(y)]).unwrap();
        assert_eq!(launched(x.part(0, 0), value(&2)), [1, 1, 1]);
        assert_eq!(launched(x, value(&2.5)), [3, 1, 1]);
        assert_eq!(launched(x, array::<f32>(x)), [5, 1, 2]);
        assert_eq!(["cuMemAllocFromPoolAsync", "cuMemFreeAsync"].map(fault::calls), [2, 2]);
        sum.free();
        assert_eq!(fault::calls("cuModuleUnload"), 2);
    });
    double_with_nvrtc().run(|| {
        fault::always("cuMemPoolCreate", fault::NOT_SUPPORTED);
        let [x, y] = [MIB, 4].map(|size| array::<f32>(alloc(DEVICE, size, &blocking()).unwrap()));
        Kernel::new(&["T x", "T y", "", "a + b", "", "0"]).run(&[x, y]).unwrap();
        assert_eq!(["cuLaunchKernel", "cuMemFree_v2"].map(fault::calls), [2, 1]);
    });
}

#[test]
fn the_default_architecture_is_that_of_the_device_or_ptx_if_nvrtc_is_older() {
    const SOURCE: &str = "template <class T> __global__ void set(T* x, T value) { *x = value; }";
    double_with_nvrtc().run(|| {
        let module = Module::compile(SOURCE, &["set<short>"]);
        assert_mentions(str::from_utf8(&module.image()).unwrap(), &[".target sm_90"]);
        let (function, x) = (module.function("set< short >").unwrap(), Buffer::device(2));
        let launch =
            |value| function.launch(geometry(1, 1), &[array::<i16>(x), value], Stream::DEFAULT);
        fails(launch(value(&1_i32)), INVALID, &["`arguments[1]`", "size of 2"]);
        launch(value(&1_i16)).unwrap();
    });
    double_with_nvrtc().with("DOUBLE_CAPABILITY", "86").run(|| {
        let named = Source { architecture: "sm_86", ..Source::new(SOURCE) }.compile().unwrap();
        let actual = (Module::compile(SOURCE, &[]).image(), compile_counts());
        assert_eq!(actual, (named.image, [1, 1, 0]));
    });
}

#[test]
fn a_cubin_loads_only_if_it_is_whole() {
    let source = "__device__ int zeros[100000]; __global__ void f() { __shared__ volatile int s[9999]; s[1] = zeros[2]; }";
    for (major, architecture) in [(12, "sm_70"), (13, "sm_90"), (13, "sm_120")] {
        double().with("KVIKIO_NVRTC_LIBRARY", &nvrtc(major)).run(|| {
            let cubin = Source { architecture, ..Source::new(source) }.compile().unwrap().image;
            Module::load(&cubin).unwrap();
            for size in (4..cubin.len()).step_by(7) {
                fails(Module::load(&cubin[..size]), INVALID, &["cubin", "cut short"]);
            }
        });
    }
}
