//! What a compile gives, and how it fails.

use std::ptr::{null, null_mut};

use super::source::symbol;
use super::*;

const SCALE: &str = "template <class T> __global__ void scale(T *x, T by) { x[threadIdx.x] *= by; }
    extern \"C\" __global__ void clear(int *x) { *x = 0; }
    namespace space { __device__ int total; }";

#[test]
fn both_releases_make_ptx_and_cubins_without_a_driver() {
    for major in [12, 13] {
        with_nvrtc(major).run(|| {
            let version = out_value(0, |out| unsafe { kvikio_nvrtc_version(null(), out) });
            assert_eq!(version, Ok(1000 * major as i32));
            let compile =
                |architecture| Source { architecture, ..Source::new(SCALE) }.compile().unwrap();
            let ptx = compile("compute_86");
            assert_mentions(
                ptx.ptx(),
                &[".target sm_86", ".entry clear", &format!("release {major}.0")],
            );
            assert!(!ptx.image.contains(&0) && ptx.log.is_empty());
            let cubin = compile("9.0").image;
            assert!(cubin.starts_with(b"\x7fELF") && cubin != compile("sm_80").image);
        });
    }
}

#[test]
fn instances_are_instantiated_and_have_their_symbols() {
    with_nvrtc(13).run(|| {
        let instances = vec!["scale<float>", "scale<unsigned int>", "&space::total", "clear"];
        let source = Source { instances, ..Source::new(SCALE) };
        let compiled = source.compile().unwrap();
        let symbols = ["_Z5scaleIfEvPT_S0_", "_Z5scaleIjEvPT_S0_", "_ZN5space5totalE", "clear"];
        assert_eq!(compiled.symbols, symbols);
        assert_mentions(compiled.ptx(), &symbols);

        let module = source.module().unwrap();
        assert_eq!(symbol(module, " scale< float >").unwrap(), symbols[0]);
        let result = symbol(module, "scale<double>");
        fails(result, KVIKIO_ERROR_NOT_FOUND, &["scale<double>", "instances"]);
        let unknown = Source { instances: vec!["scale<flaot>"], ..source };
        fails(unknown.compile(), KVIKIO_ERROR_COMPILE, &["\"flaot\" is undefined"]);
    });
}

#[test]
fn an_error_carries_the_whole_log_and_is_not_cached() {
    for major in [12, 13] {
        with_nvrtc(major).run(|| {
            let text: String =
                (0..90).map(|n| format!("__device__ int a{n} = wrong{n};\n")).collect();
            let source = Source { file_name: "solver.cu", ..Source::new(&text) };
            for _ in 0..2 {
                let failure = fails(
                    source.compile(),
                    KVIKIO_ERROR_COMPILE,
                    &["compile solver.cu for compute_80"],
                );
                assert_eq!(failure.native, (KVIKIO_SOURCE_NVRTC, 6));
                for n in 0..90 {
                    let line = format!("solver.cu({}): error: identifier \"wrong{n}\"", n + 1);
                    assert_mentions(&failure.message, &[&line]);
                }
            }
            assert_eq!((compile_counts(), files_in("cache").len()), ([2, 0, 0], 0));
            fails(File::open("missing", "r"), KVIKIO_ERROR_NOT_FOUND, &["missing"]);
        });
    }
}

#[test]
fn warnings_are_in_the_modules_log() {
    with_nvrtc(13).run(|| {
        let compiled = Source::new("__global__ void idle() { int spare; }").compile().unwrap();
        assert_mentions(&compiled.log, &["kernel.cu(1): warning", "spare"]);
    });
}

#[test]
fn the_toolkits_headers_are_found_and_cached() {
    with_nvrtc(13).run(|| {
        let source = Source::new(
            "#include <cuda_fp16.h>
             #include <cooperative_groups.h>
             #include <cuda/std/complex>
             #include <cub/block/block_reduce.cuh>
             __global__ void sum(const __half *x, float *total) {
               __shared__ cub::BlockReduce<float, 64>::TempStorage scratch;
               *total = cub::BlockReduce<float, 64>(scratch).Sum(x[threadIdx.x]);
             }",
        );
        assert_eq!(source.compile().unwrap(), source.compile().unwrap());
        assert_eq!(compile_counts(), [1, 1, 0]);
    });
}

#[test]
fn an_unsupported_architecture_option_or_header_is_named() {
    with_nvrtc(13).run(|| {
        let source = Source::new(SCALE);
        let at = |architecture| Source { architecture, ..source.clone() };
        fails(at("sm_70").compile(), INVALID, &["NVRTC 13.0 has no sm_70", "75, 80"]);
        fails(at("hopper").compile(), INVALID, &["\"hopper\"", "sm_90"]);
        let with = |arguments| at("sm_80").with(arguments).compile();
        fails(with(&["--fast"]), INVALID, &["unrecognized option --fast"]);
        fails(with(&["-dlto"]), INVALID, &["neither a cubin nor PTX"]);
        fails(with(&["-arch=sm_90"]), INVALID, &["-arch=sm_90", "`architecture`"]);
        fails(with(&["-DA", "-I"]), INVALID, &["\"-I\" needs a path"]);
        fails(Source::new("#include <stdio.h>").compile(), KVIKIO_ERROR_COMPILE, &["stdio.h"]);
    });
    with_nvrtc(12).run(|| {
        let half = Source::new("#include <cuda_fp16.h>").compile();
        fails(half, KVIKIO_ERROR_COMPILE, &["no CUDA headers beside NVRTC", "cuda_fp16.h"]);
    });
}

#[test]
fn wrong_options_are_refused_before_nvrtc_is_loaded() {
    with_nvrtc(13).run(|| unsafe {
        let source = Source::new(SCALE);
        for instance in [" ", "clear\n#include \"other.h\""] {
            let instances = vec!["clear", instance];
            fails(Source { instances, ..source.clone() }.compile(), INVALID, &["instance 1"]);
        }
        let headers = vec![("a.h", ""), ("a.h", "")];
        fails(Source { headers, ..source.clone() }.compile(), INVALID, &["two headers", "a.h"]);
        fails(Source { flags: KVIKIO_IO_UNORDERED, ..source }.compile(), INVALID, &["flag"]);

        let compile =
            |text, options| out_value(null_mut(), |out| kvikio_module_compile(text, options, out));
        let options = || kvikio_compile_options {
            struct_size: size_of::<kvikio_compile_options>(),
            architecture: c"sm_80".as_ptr(),
            ..std::mem::zeroed()
        };
        fails(compile(null(), null()), INVALID, &["`source` is NULL"]);
        let reasons = ["no architecture is named", "no NVIDIA driver"];
        fails(compile(c"".as_ptr(), null()), UNAVAILABLE, &reasons);
        let arguments = [c"-G".as_ptr(), null()];
        let header = kvikio_compile_header { name: c"a".as_ptr(), text: null() };
        let wrong = [
            (kvikio_compile_options { instance_count: 1, ..options() }, "`instances` is NULL"),
            (kvikio_compile_options { header_count: usize::MAX, ..options() }, "may have 65536"),
            (
                kvikio_compile_options {
                    arguments: arguments.as_ptr(),
                    argument_count: 2,
                    ..options()
                },
                "`arguments[1]` is NULL",
            ),
            (
                kvikio_compile_options { headers: &header, header_count: 1, ..options() },
                "`headers[0].text` is NULL",
            ),
        ];
        for (options, cause) in &wrong {
            fails(compile(c"".as_ptr(), options), INVALID, &[cause]);
        }
        fails(out_value(null(), |out| kvikio_module_log(null(), out)), INVALID, &["`module`"]);
        kvikio_module_free(null_mut());
        assert!(!is_loaded("libnvrtc"));
    });
}
