//! Elementwise and reduction kernels on a GPU, against the same work on the host.

use half::{bf16, f16};

use super::allocators::Arena;
use crate::support::compute::*;
use crate::support::kernel::*;
use crate::support::*;

/// Lengths around the sizes of a warp, a block, each tile, and a reduction's whole grid.
const LENGTHS: [usize; 15] =
    [0, 1, 31, 255, 256, 257, 1023, 1024, 1025, 2047, 2048, 2049, 70_001, 8_388_608, 9_000_001];

fn on_device<T: Element>(elements: &[T]) -> Buffer {
    buffer_of(Memory::Device, elements)
}

fn random_integers(length: usize) -> Vec<i32> {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| random.i32(-1_000_000..1_000_000)).collect()
}

fn mapped<From: Element, To: Element + Default>(kernel: Kernel, from: &[From]) -> Vec<To> {
    let out = on_device(&vec![To::default(); from.len()]);
    kernel.run(&[array::<From>(on_device(from)), array::<To>(out)]).unwrap();
    elements_of(out)
}

fn reduced<From: Element, To: Element + Default>(kernel: Kernel, from: &[From]) -> To {
    let out = on_device(&[To::default()]);
    kernel.run(&[array::<From>(on_device(from)), array::<To>(out)]).unwrap();
    elements_of(out)[0]
}

#[test]
#[ignore = "needs a GPU"]
fn an_elementwise_kernel_touches_each_element_once_and_no_other() {
    real_driver().run(|| {
        let operation = "y += x * factor + i % 7; if (x < 0) continue; flag = n - i";
        let kernel = Kernel::new(&["int32 x, T factor", "T y, uint8 flag", operation]);
        for length in LENGTHS {
            let x = random_integers(length);
            let y = on_device(&vec![5_i64; length + 2]);
            let flag = on_device(&vec![9_u8; length + 2]);
            let arguments = [
                array::<i32>(on_device(&x)),
                value(&3_u8),
                array::<i64>(y.part(8, 8 * length)),
                array::<u8>(flag.part(1, length)),
            ];
            kernel.run(&arguments).unwrap();
            let sums = x.iter().zip(0..).map(|(&x, i)| 5 + i64::from(x) * 3 + i % 7);
            let flags =
                x.iter().enumerate().map(|(i, &x)| if x < 0 { 9 } else { (length - i) as u8 });
            assert!(
                elements_of::<i64>(y).into_iter().eq([5].into_iter().chain(sums).chain([5])),
                "{length}"
            );
            assert!(
                flag.bytes().into_iter().eq([9].into_iter().chain(flags).chain([9])),
                "{length}"
            );
        }
        assert_eq!(DEFAULT_CONTEXT.counter("compile.runs"), 1);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_reduction_takes_each_element_once_and_always_in_the_same_order() {
    real_driver().run(|| {
        let weighted = Kernel::new(&["int32 x", "int64 y", "x * (i % 5) + 1", "a + b", "", "0"]);
        let sum = Kernel::new(&["T x", "T y", "", "a + b", "", "0"]);
        for length in LENGTHS {
            let x = random_integers(length);
            let expected = x.iter().zip(0..).map(|(&x, i)| i64::from(x) * (i % 5) + 1).sum::<i64>();
            assert_eq!(reduced::<_, i64>(weighted, &x), expected, "{length}");
            let reals: Vec<_> = x.iter().map(|&x| x.abs() as f32 / 7.0).collect();
            let (exact, near) =
                (reals.iter().map(|&x| f64::from(x)).sum::<f64>(), reduced::<_, f32>(sum, &reals));
            assert!(
                (f64::from(near) - exact).abs() <= 1e-6 * exact
                    && near == reduced::<_, f32>(sum, &reals),
                "{length}"
            );
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_reduction_may_have_a_struct_several_outputs_and_scalars() {
    let preamble = c"struct Best { T value; int64 index; };
        __device__ Best better(Best p, Best q) { return p.value > q.value || (p.value == q.value && p.index < q.index) ? p : q; }";
    real_driver().run(|| {
        let options = kvikio_kernel_options {
            preamble: preamble.as_ptr(),
            accumulator: c"Best".as_ptr(),
            ..sized()
        };
        let post = "most = a.value - shift; place += a.index + n";
        let kernel = Kernel::with(
            &[
                "T x, T shift",
                "T most, int64 place",
                "{x + shift, i}",
                "better(a, b)",
                post,
                "{lowest<T>(), -1}",
            ],
            &options,
        )
        .unwrap();
        for length in [5, 3_000_000] {
            let (x, most, place) =
                (random_integers(length), buffer_of(Memory::Pinned, &[0]), on_device(&[100_i64]));
            kernel
                .run(&[
                    array::<i32>(on_device(&x)),
                    value(&4.0),
                    array::<i32>(most),
                    array::<i64>(place),
                ])
                .unwrap();
            let expected = *x.iter().max().unwrap();
            let index = x.iter().position(|&x| x == expected).unwrap();
            let actual = (elements_of::<i32>(most)[0], elements_of::<i64>(place)[0]);
            assert_eq!(actual, (expected, (100 + index + length) as i64));
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn every_type_has_its_arithmetic_and_its_limits() {
    real_driver().run(|| {
        let twice = Kernel::new(&["T x", "T y", "y = x > 0 ? x + x : 0"]);
        let [least, most] = [("min(a, b)", "highest<T>()"), ("max(a, b)", "lowest<T>()")]
            .map(|(reduce, identity)| Kernel::new(&["T x", "T y", "", reduce, "", identity]));
        macro_rules! check {
            ($($type:ty: $from:expr, $lowest:expr, $highest:expr;)*) => {$(
                assert_eq!(mapped::<$type, $type>(twice, &[$from(21_u8), $from(0_u8)]), [$from(42_u8), $from(0_u8)]);
                assert_eq!([most, least].map(|kernel| reduced::<$type, $type>(kernel, &[])), [$lowest, $highest]);
            )*};
        }
        check! {
            i8: |n: u8| n as i8, i8::MIN, i8::MAX;
            i16: i16::from, i16::MIN, i16::MAX;
            i64: i64::from, i64::MIN, i64::MAX;
            u8: |n: u8| n, 0, u8::MAX;
            u16: u16::from, 0, u16::MAX;
            u32: u32::from, 0, u32::MAX;
            u64: u64::from, 0, u64::MAX;
            f16: f16::from, f16::NEG_INFINITY, f16::INFINITY;
            bf16: bf16::from, bf16::NEG_INFINITY, bf16::INFINITY;
            f64: f64::from, f64::NEG_INFINITY, f64::INFINITY;
        }
        assert!(reduced::<_, bool>(Kernel::new(&["T x", "bool y", "x > 2", "a || b", "", "false"]), &[1, 3]));

        let convert = Kernel::new(&["T x", "U y", "y = x"]);
        let mut random = fastrand::Rng::with_seed(4);
        let reals: Vec<_> = (0..100_000).map(|_| f32::from_bits(random.u32(..) & !0x7fff)).filter(|x| !x.is_nan()).collect();
        assert!(mapped::<_, f16>(convert, &reals).into_iter().eq(reals.iter().map(|&x| f16::from_f32(x))));
        assert!(mapped::<_, bf16>(convert, &reals).into_iter().eq(reals.iter().map(|&x| bf16::from_f32(x))));
        assert_eq!(reduced::<_, f16>(Kernel::new(&["T x", "T y", "", "a + b", "y = a / n", "0"]), &[f16::ONE; 99_999]), f16::ONE);

        let complex = Kernel::new(&["complex64 x", "complex128 y", "y = conj(x) * x / complex64(0, 2) + abs(x) - exp(0 * x)"]);
        assert_eq!(mapped::<_, [f64; 2]>(complex, &[[3.0_f32, 4.0]]), [[4.0, -12.5]]);
        let quotient = Kernel::new(&["T x", "T y", "y = complex64(3e38f, 3e38f) / x * complex128(1)"]);
        let divisors = [[1.0_f32, 1.0], [f32::INFINITY, 0.0], [0.0, 2.0]];
        let expected = [[3e38, 0.0], [0.0, 0.0], [1.5e38, -1.5e38]];
assert_eq!(mapped::<_, [f32; 2]>(quotient, &divisors), expected);
        let roots = Kernel::new(&["T x", "complex128 y", "y = sqrt(x) * (1.0 / 3) + max(-0.5f, 0) * pow(2, i)"]);
        let third = 1.0 / 3.0;
        assert_eq!(mapped::<_, [f64; 2]>(roots, &[[-3.0_f32, -4.0], [3.0, 4.0], [0.0, 0.0]]), [[third, -2.0 * third], [2.0 * third, third], [0.0, 0.0]]);
        let product = Kernel::new(&["T x", "T y", "", "a * b", "", "1"]);
        assert_eq!(reduced::<_, [f64; 2]>(product, &[[0.0, 1.0]; 4003]), [0.0, -1.0]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn raw_arrays_are_indexed_by_the_expression_and_an_output_may_be_its_input() {
    real_driver().run(|| {
        let x = random_integers(100_000);
        let (device, counts) = (on_device(&x), on_device(&[0_u64; 2]));
        let reversed = Kernel::new(&["raw T x", "T y", "y = x[n - 1 - i]"]);
        assert!(mapped::<_, i32>(reversed, &x).iter().eq(x.iter().rev()));
        let kernel =
            Kernel::new(&["T x", "T y, raw uint64 counts", "y = -x; atomicAdd(&counts[x < 0], 1)"]);
        kernel
            .run(&[array::<i32>(device), array::<i32>(device), array::<u64>(counts.part(0, 0))])
            .unwrap();
        assert!(elements_of::<i32>(device).into_iter().eq(x.iter().map(|x| -x)));
        let negative = x.iter().filter(|&&x| x < 0).count() as u64;
        assert_eq!(elements_of::<u64>(counts), [100_000 - negative, negative]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn arrays_may_have_more_than_2_to_the_32_elements() {
    const LENGTH: usize = (1 << 32) + 1001;
    real_driver().run(|| {
        let (bytes, total) = (alloc(DEVICE, LENGTH, &blocking()).unwrap(), on_device(&[0_u64]));
        Kernel::new(&["", "uint8 y", "y = 1 + (i >> 32)"]).run(&[array::<u8>(bytes)]).unwrap();
        let sum = Kernel::new(&["uint8 x", "uint64 y", "", "a + b", "", "0"]);
        sum.run(&[array::<u8>(bytes), array::<u64>(total)]).unwrap();
        assert_eq!(elements_of::<u64>(total), [LENGTH as u64 + 1001]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn threads_share_kernels_on_their_own_streams_and_in_graphs() {
    const LENGTH: usize = 1_000_003;
    real_driver().run(|| {
        let [spread, sum] =
            [&["T x", "T y", "y = x"][..], &["T x", "T y", "", "a + b", "", "0"]].map(Kernel::new);
        let work = move |number: i64| {
            let (stream, total) = (Stream::non_blocking(), alloc(PINNED, 8, &blocking()).unwrap());
            let queue = |number: i64| {
                let buffer = alloc(DEVICE, 8 * LENGTH, &stream.memory_options()).unwrap();
                spread.launch(&[value(&number), array::<i64>(buffer)], stream).unwrap();
                sum.launch(&[array::<i64>(buffer), array::<i64>(total)], stream).unwrap();
                free(buffer, &stream.memory_options()).unwrap();
            };
            let check = |number: i64| {
                assert_eq!(unsafe { *(total.address as *const i64) }, number * LENGTH as i64)
            };
            let graph = stream.capture(|| queue(-number));
            for round in 0..20 {
                queue(number + round);
                stream.synchronize().unwrap();
                check(number + round);
                graph.run(stream);
                check(-number);
            }
        };
        [100, 200, 300, 400]
            .map(|number| std::thread::spawn(move || work(number)))
            .into_iter()
            .for_each(|thread| thread.join().unwrap());

        let arena = Arena::install(DEVICE, Buffer::device(MIB));
        assert_eq!(reduced::<_, i32>(sum, &vec![1; LENGTH]), LENGTH as i32);
        let stream = Stream::non_blocking();
        let [x, y] = [LENGTH, 1].map(|n| on_device(&vec![1; n]));
        stream
            .capture(|| sum.launch(&[array::<i32>(x), array::<i32>(y)], stream).unwrap())
            .run(stream);
        assert_eq!(
            (elements_of::<i32>(y)[0], arena.calls.lock().unwrap().len()),
            (LENGTH as i32, 2)
        );
    });
}
