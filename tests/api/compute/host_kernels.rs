//! Kernels' parameter lists and argument checks, as seen through host functions.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::support::compute::*;
use crate::support::kernel::*;
use crate::support::*;

/// Returns a kernel whose host function fills the last array with the first argument's first
/// element.
pub fn broadcast_kernel(inputs: &str, outputs: &str) -> Kernel {
    unsafe extern "C" fn spread(
        count: *mut c_void,
        arguments: *const kvikio_argument,
        length: usize,
    ) -> i32 {
        unsafe {
            let (from, to) = (&*arguments, &*arguments.add(count as usize - 1));
            if from.element_type != to.element_type {
                return -3;
            }
            let (size, to) = (size_of_type(to.element_type), to.data as *mut u8);
            (0..length).for_each(|index| to.add(index * size).copy_from(from.data.cast(), size));
        }
        0
    }
    let user = (inputs.split(',').count() + outputs.split(',').count()) as _;
    let options = kvikio_kernel_options {
        name: c"spread".as_ptr(),
        host_function: Some(spread),
        user,
        ..sized()
    };
    Kernel::with(&[inputs, outputs, "y = z = x"], &options).unwrap()
}

fn zeroed_host_array<T: Element + Default>(length: usize) -> Buffer {
    buffer_of(Memory::Pageable, &vec![T::default(); length])
}

fn convert_scalar<From: Element, To: Element + Default>(scalar: From) -> Result<To> {
    let out = zeroed_host_array::<To>(3);
    broadcast_kernel("T x", "T y")
        .run(&[value(&scalar), array::<To>(out)])
        .map(|()| elements_of(out)[2])
}

#[test]
fn a_scalar_is_converted_if_it_fits_and_refused_if_not() {
    fn refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
        fails(result, INVALID, &["launch spread: `arguments[0]` (x)", words]);
    }
    no_driver().run(|| {
        assert_eq!(convert_scalar(255_i64), Ok(255_u8));
        assert_eq!(convert_scalar(-2.0), Ok(-2_i8));
        assert_eq!(convert_scalar(u64::MAX), Ok(u64::MAX));
        assert_eq!(convert_scalar(0.1), Ok(0.1_f32));
        assert_eq!(convert_scalar(f64::NEG_INFINITY), Ok(f32::NEG_INFINITY));
        assert_eq!(convert_scalar(65504), Ok(half::f16::MAX));
        assert_eq!(convert_scalar(3_u8), Ok([3.0_f32, 0.0]));
        assert_eq!(convert_scalar([2.5, 0.0]), Ok(2.5));
        assert_eq!(convert_scalar(1), Ok(true));
        assert!(convert_scalar::<_, f32>(f64::NAN).unwrap().is_nan());

        refused(convert_scalar::<_, u8>(256), "256 does not fit uint8");
        refused(convert_scalar::<_, u64>(-1), "-1 does not fit uint64");
        refused(convert_scalar::<_, i32>(1_i64 << 31), "2147483648 does not fit int32");
        refused(convert_scalar::<_, i64>(2_f64.powi(63)), "does not fit int64");
        refused(convert_scalar::<_, i32>(2.5), "2.5 does not fit int32");
        refused(convert_scalar::<_, i32>(f32::NAN), "NaN does not fit");
        refused(convert_scalar::<_, i64>(f32::INFINITY), "inf does not fit");
        refused(convert_scalar::<_, f32>(1e39), "1e39 does not fit float32");
        refused(convert_scalar::<_, f32>(1e-60), "1e-60 does not fit float32");
        refused(convert_scalar::<_, half::f16>(70000), "does not fit float16");
        refused(convert_scalar::<_, f64>([1.0, -2.0]), "1.0-2.0i does not fit float64");
        refused(convert_scalar::<_, bool>(2), "2 does not fit bool");
    });
}

#[test]
fn arguments_are_checked_against_the_declarations() {
    no_driver().run(|| {
        let kernel = broadcast_kernel("T x, raw int32 table, float32 z", "T y");
        let [x, table, z, y] = [8, 3, 8, 8].map(zeroed_host_array::<f32>);
        let good = || [array::<f32>(x), array::<i32>(table), array::<f32>(z), array::<f32>(y)];
        let refused = |index: usize, wrong, words: &[&str]| {
            let mut arguments = good();
            arguments[index] = wrong;
            fails(kernel.run(&arguments), INVALID, words);
        };
        refused(
            2,
            array::<f64>(z),
            &["`arguments[2]` (z)", "array of float64", "declared as float32"],
        );
        refused(
            3,
            array::<i32>(y),
            &["`arguments[3]` (y)", "`arguments[0]` (x) has made T float32"],
        );
        refused(2, array::<f32>(z.part(0, 28)), &["`arguments[2]` (z)", "is 7", "(x) is 8"]);
        refused(1, value(&1), &["`arguments[1]` (table)", "needs an array"]);
        refused(3, value(&1_f32), &["`arguments[3]` (y)", "needs an array"]);
        refused(2, kvikio_argument { count: 8, ..value(&1_f32) }, &["one element, not 8"]);
        refused(
            3,
            array::<f32>(Buffer { address: x.address + 4, ..x }),
            &["(y): it overlaps `arguments[0]` (x)"],
        );
        fails(kernel.run(&good()[..3]), INVALID, &["`arguments[3]` is missing"]);
        assert_eq!(DEFAULT_CONTEXT.counter("launch.host_functions"), 0);

        kernel.run(&[array::<f32>(x), array::<i32>(x), value(&2), array::<f32>(x)]).unwrap();
        assert_eq!(DEFAULT_CONTEXT.counter("launch.host_functions"), 1);
        let result =
            broadcast_kernel("T x", "T y, T z").run(&[value(&1), array::<f32>(y), array::<f32>(y)]);
        fails(result, INVALID, &["(z): it overlaps"]);
        let result = broadcast_kernel("T x", "raw T y").run(&[value(&1), array::<f32>(y)]);
        fails(result, INVALID, &["number of elements"]);
        let result = broadcast_kernel("T x", "T y, raw T z").run(&[
            value(&1),
            array::<f32>(y),
            array::<f32>(y),
        ]);
        fails(result, INVALID, &["(z): it overlaps"]);
        let sum = Kernel::new(&["T x", "T y", "", "a + b", "", "0"]);
        let result = sum.run(&[array::<f32>(x), array::<f32>(y)]);
        fails(result, INVALID, &["(y)", "one element, not 8"]);
    });
}

#[test]
fn a_parameter_list_may_have_any_spacing_and_its_mistakes_are_named() {
    no_driver().run(|| {
        let kernel = broadcast_kernel("\n double\tx_1 ,raw  size_t k ", "float64 y\r\n");
        let (out, table) = (zeroed_host_array::<f64>(1), zeroed_host_array::<u64>(0));
        kernel.run(&[value(&4), array::<u64>(table), array::<f64>(out)]).unwrap();
        assert_eq!(elements_of::<f64>(out), [4.0]);

        let many = (0..128).map(|index| format!("T p{index}")).collect::<Vec<_>>().join(",");
        let wrong = [
            ("float32", "not a type and a name"),
            ("float *x", "raw float32 x"),
            ("const float x", "not a type and a name"),
            ("raw x", "not a type and a name"),
            ("T x,", "\"\" in `inputs`"),
            ("Float32 x", "no type \"Float32\""),
            ("T 2x", "no digit first"),
            ("T x);evil(", "only ASCII letters"),
            ("T größe", "only ASCII letters"),
            ("T i", "itself uses i, n"),
            ("T _x", "start with _"),
            ("T y", "\"T y\" in `outputs`: another parameter"),
            ("int8 T", "both a parameter and a type"),
            (&many, "may have 128 parameters"),
        ];
        for (inputs, words) in wrong {
            fails(Kernel::with(&[inputs, "T y", "y = 0"], &sized()), INVALID, &[words]);
        }
        let wrong: [(&[&str], _); 8] = [
            (&["T x", "T y", "", "a + b", "sqrt(a)", "0"], "`post` never names the output y"),
            (&["T x", " ", "x"], "`outputs` is empty"),
            (&["", "raw T y", "y"], "every parameter is raw"),
            (&["", "T y", " "], "`operation` is empty"),
            (&["T a", "T y", "", "a + b", "", "0"], "uses i, n, a, b"),
            (&["T x", "raw T y", "", "a + b", "", "0"], "cannot be raw"),
            (&["", "T y", "i", "a + b", "", "0"], "needs an input"),
            (&["T x", "T y", "", "a + b", "", ""], "`identity` is empty"),
        ];
        for (texts, words) in wrong {
            fails(Kernel::with(texts, &sized()), INVALID, &[words]);
        }
        let named = kvikio_kernel_options { name: c"my kernel".as_ptr(), ..sized() };
        let result = Kernel::with(&["", "T y", "y = 0"], &named);
        fails(result, INVALID, &["\"my kernel\" is not a C identifier"]);
        let without = |out| unsafe {
            kvikio_kernel_create_elementwise(null_mut(), null_mut(), c"x".as_ptr(), null_mut(), out)
        };
        fails(out_value(null_mut(), without), INVALID, &["`outputs` is NULL"]);
    });
}

#[test]
fn a_failed_or_missing_host_function_is_an_error() {
    no_driver().run(|| {
        let arguments = [value(&1), array::<f32>(zeroed_host_array::<f32>(1))];
        let result = broadcast_kernel("int8 x", "T y").run(&arguments);
        fails(result, KVIKIO_ERROR_CALLBACK, &["spread", "returned -3"]);
        let without = Kernel::new(&["T x", "T y", "y = x"]);
        fails(without.run(&arguments), UNAVAILABLE, &["no host function", "no NVIDIA driver"]);
        without.run(&[value(&1), array::<f32>(zeroed_host_array::<f32>(0))]).unwrap();
    });
}

#[test]
fn a_host_function_runs_after_the_stream_and_only_if_all_arrays_are_on_the_host() {
    any_driver().run(|| {
        let (kernel, stream) = (broadcast_kernel("T x", "T y"), Stream::non_blocking());
        let [pinned, device, out] =
            [Memory::Pinned, Memory::Device, Memory::Pageable].map(|memory| Buffer::new(memory, 4));
        stream.delay();
        fill(pinned, &[6], &stream.memory_options()).unwrap();
        kernel.launch(&[array::<u8>(pinned), array::<u8>(out)], stream).unwrap();
        assert_eq!(out.bytes(), [6; 4]);

        let mixed = kernel.launch(&[array::<u8>(device), array::<u8>(out)], stream);
        match reaches_pageable_memory() {
            true => mixed.unwrap(),
            false => drop(fails(mixed, INVALID, &["`arguments[1]` (y)", "pageable host memory"])),
        }
        stream.capture(|| {
            drop(fails(
                kernel.launch(&[value(&1), array::<u8>(out)], stream),
                INVALID,
                &["cannot be captured"],
            ))
        });
    });
}
