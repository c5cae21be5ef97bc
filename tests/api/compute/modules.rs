//! Loading modules, and finding their functions and variables.

use std::ptr::null_mut;

use crate::support::compute::*;
use crate::support::kernel::*;
use crate::support::*;

/// A module with the variable `table`, an empty kernel, and the kernel `store`, which does `*to =
/// word`.
pub const PTX: &[u8] = b".version 7.0
    .target sm_70
    .address_size 64
    .visible .global .align 4 .b8 table[40];
    .visible .entry nothing() { ret; }
    .visible .entry store(.param .u64 to, .param .u32 word, .param .align 8 .b8 padding[24]) {
        .reg .b64 %to;
        .reg .b32 %word;
        ld.param.u64 %to, [to];
        ld.param.u32 %word, [word];
        st.global.u32 [%to], %word;
        ret;
    }";

const FATBIN: &[u8] = include_bytes!("../../../src/cuda/kernels/kernels.fatbin");

fn load_file(path: &str) -> Result<Module> {
    let path = c_string(path);
    out_value(null_mut(), |out| unsafe { kvikio_module_load_file(path.as_ptr(), CURRENT, out) })
        .map(Module)
}

#[test]
fn a_module_has_functions_with_attributes_and_variables_that_files_can_fill() {
    any_driver().run(|| unsafe {
        std::fs::write("code.ptx", PTX).unwrap();
        let (module, bytes) = (load_file("code.ptx").unwrap(), random_file("data", 40));
        assert_eq!(module.image(), PTX);
        let table = module.global("table", CURRENT).unwrap();
        assert_eq!(open("data", "r").read(table, 0), Ok(40));
        let back = Buffer::pageable(40);
        copy(back, table, &blocking()).unwrap();
        assert_eq!(back.bytes(), bytes);
        assert_ne!(Module::load(PTX).unwrap().global("table", 0).unwrap().address, table.address);

        let function = module.function("store").unwrap();
        assert_eq!(function.attribute(KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK), Ok(1024));
        assert!(function.attribute(KVIKIO_FUNCTION_REGISTERS).unwrap() > 0);
        fails(function.attribute(-5), INVALID, &["attribute -5"]);
        let result = module.function("Store");
        fails(result, KVIKIO_ERROR_NOT_FOUND, &["no kernel \"Store\"", "extern \"C\""]);
        fails(module.global("store", 0), KVIKIO_ERROR_NOT_FOUND, &["no variable \"store\""]);

        let raw = out_value(null_mut(), |out| kvikio_module_handle(module.0, 0, out)).unwrap();
        cuda::use_device(0);
        let found =
            cuda::driver_output("cuModuleGetFunction", &[raw as usize, c"store".as_ptr() as usize]);
        let actual = out_value(null_mut(), |out| kvikio_function_handle(function.0 as _, 0, out));
        assert_eq!(actual, Ok(found as _));
        Module::load(FATBIN).unwrap().function("kvikio_copy").unwrap();
    });
}

#[test]
fn a_bad_image_is_refused_with_what_is_wrong() {
    any_driver().run(|| {
        for size in [4, 15, 16, FATBIN.len() - 1] {
            fails(Module::load(&FATBIN[..size]), INVALID, &["fatbin", "cut short"]);
        }
        for image in [&b""[..], b"__global__ void f() {}"] {
            fails(Module::load(image), INVALID, &["neither PTX", "kvikio_module_compile"]);
        }
        fails(load_file("/proc/self/exe"), INVALID, &["/proc/self/exe", "for a CPU"]);
        fails(load_file("missing.cubin"), KVIKIO_ERROR_NOT_FOUND, &["missing.cubin"]);
        fails(load_file("."), INVALID, &["not a file"]);
        std::fs::File::create("huge").unwrap().set_len(3 << 30).unwrap();
        fails(load_file("huge"), INVALID, &["may have 2147483648"]);
        fails(Module::load(&[PTX, b" nonsense"].concat()), KVIKIO_ERROR_COMPILE, &["nonsense"]);
    });
    double().run(|| {
        fault::always("cuModuleLoadDataEx", 209);
        fails(Module::load(FATBIN), KVIKIO_ERROR_CUDA, &["needs code for sm_90"]);
    });
}

#[test]
fn code_is_loaded_once_on_each_device_and_unloaded_with_its_last_handle() {
    double().run(|| {
        let module = Module::load(PTX).unwrap();
        let function = module.function("nothing").unwrap();
        assert_ne!(
            module.global("table", 0).unwrap().address,
            module.global("table", 1).unwrap().address
        );
        module.free();
        for stream in [Stream::new(1, 0), Stream::new(0, 0), Stream::new(1, 0)] {
            function
                .launch(geometry(1, 1), &[], stream)
                .and_then(|()| stream.synchronize())
                .unwrap();
        }
        let actual = ["cuModuleLoadDataEx", "cuModuleUnload", "running kernel"].map(fault::calls);
        assert_eq!(actual, [2, 0, 3]);
        function.free();
        assert_eq!(fault::calls("cuModuleUnload"), 2);
    });
}

#[test]
fn a_function_is_loaded_again_after_a_device_reset() {
    any_driver().run(|| {
        let function = Module::load(PTX).unwrap().function("nothing").unwrap();
        for _ in 0..2 {
            cuda::driver("cuDevicePrimaryCtxReset_v2", &[0]);
            function.launch(geometry(1, 1), &[], Stream::DEFAULT).unwrap();
            Stream::DEFAULT.synchronize().unwrap();
        }
        function.free();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn compiled_templates_and_variables_work_and_so_does_their_cubin() {
    const SOURCE: &str = "
        namespace space { __constant__ float factors[2]; }
        template <class T, int N> __global__ void scale(T* x) { x[threadIdx.x] *= N * space::factors[1]; }";
    real_driver().run(|| {
        select(0);
        let compiled = Module::compile(SOURCE, &["scale<double, 3>", "&space::factors"]);
        let cubin = Module::load(&compiled.image()).unwrap();
        let mangled = ["_Z5scaleIdLi3EEvPT_", "_ZN5space7factorsE"];
        for (module, [function, variable]) in
            [(compiled, ["scale<double,3>", "space::factors"]), (cubin, mangled)]
        {
            let factors = module.global(variable, CURRENT).unwrap();
            let x = buffer_of(Memory::Device, &[1.0, 2.5]);
            copy(factors, buffer_of(Memory::Pageable, &[0.0_f32, 2.0]), &blocking()).unwrap();
            let function = module.function(function).unwrap();
            function.launch(geometry(1, 2), &[array::<f64>(x)], Stream::DEFAULT).unwrap();
            assert_eq!(elements_of::<f64>(x), [6.0, 15.0]);
        }
    });
}
