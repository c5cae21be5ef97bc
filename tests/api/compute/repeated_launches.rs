//! Launches that are repeated often enough to go through a graph of their own.

use super::modules::PTX;
use crate::support::compute::*;
use crate::support::cuda::keep_busy;
use crate::support::kernel::*;
use crate::support::*;

fn empty_function() -> Function {
    let module = Module::load(PTX).unwrap();
    let function = module.function("nothing").unwrap();
    module.free();
    function
}

/// Launches `rounds` times on each stream, and returns how many launches went through a graph.
fn count_graph_launches(function: Function, streams: &[Stream], rounds: usize) -> usize {
    let calls = || ["cuGraphLaunch", "running kernel"].map(fault::calls);
    let before = calls();
    for &stream in streams.iter().cycle().take(rounds * streams.len()) {
        function.launch(geometry(1, 1), &[], stream).unwrap();
    }
    streams.iter().for_each(|stream| stream.synchronize().unwrap());
    assert_eq!(calls()[1] - before[1], rounds * streams.len());
    calls()[0] - before[0]
}

#[test]
fn up_to_16_streams_get_a_launch_graph_and_an_unused_graph_is_evicted() {
    double().run(|| {
        let (function, streams) = (empty_function(), [(); 18].map(|()| Stream::non_blocking()));
        assert_eq!(count_graph_launches(function, &streams, 40), 16 * 8);
        assert_eq!(fault::calls("cuGraphCreate"), 16);
        assert!(count_graph_launches(function, &streams[17..], 1100) > 0);
        assert!(fault::calls("cuGraphDestroy") > 0);
        function.free();
        // The double counts an executable graph too.
        assert_eq!(fault::calls("cuGraphDestroy"), 2 * 17);
    });
}

#[test]
fn a_process_has_at_most_128_launch_graphs() {
    double().run(|| {
        let (functions, stream) = ([(); 130].map(|()| empty_function()), [Stream::non_blocking()]);
        assert_eq!(
            functions
                .iter()
                .map(|&function| count_graph_launches(function, &stream, 33))
                .sum::<usize>(),
            128
        );
        functions[0].free();
        assert_eq!(count_graph_launches(empty_function(), &stream, 33), 1);
    });
}

#[test]
fn launches_use_no_graph_when_turned_off_debugged_profiled_or_unsupported() {
    let plain = || assert_eq!(count_graph_launches(empty_function(), &[Stream::DEFAULT], 50), 0);
    for (variable, value) in [
        ("KVIKIO_GRAPH_LAUNCH", "off"),
        ("KVIKIO_CUDA_DEBUG", "on"),
        ("DOUBLE_DRIVER_VERSION", "12040"),
    ] {
        double().with(variable, value).run(plain);
    }
    double().with_profiler().run(plain);
    for call in [
        "cuGraphAddKernelNode_v2",
        "cuGraphInstantiateWithFlags",
        "cuGraphExecKernelNodeSetParams_v2",
    ] {
        double().run(|| {
            fault::always(call, fault::NOT_SUPPORTED);
            plain();
            assert_eq!(fault::calls(call), 1);
        });
    }
}

#[test]
fn a_busy_stream_does_not_hold_up_the_same_function_on_another_nor_in_a_capture() {
    any_driver().run(|| {
        select(0);
        let function = empty_function();
        let [held, other] = [(); 2].map(|()| Stream::non_blocking());
        let launch =
            |stream| (0..50).for_each(|_| function.launch(geometry(1, 1), &[], stream).unwrap());
        [held, other].into_iter().for_each(launch);
        let _busy = keep_busy(held.0);
        [held, other].into_iter().for_each(launch);
        other.capture(|| launch(other)).run(other);
        assert_eq!(held.query(), KVIKIO_NOT_READY);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn launches_in_flight_keep_their_own_arguments_and_geometry_and_their_order() {
    const SOURCE: &str = r#"extern "C" __global__ void note(unsigned* chain, int place, unsigned salt) {
        unsigned shared;
        asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
        if (blockIdx.x + threadIdx.x == 0) chain[place + 1] = chain[place] * 31 + salt + gridDim.x + 1000 * blockDim.x + shared;
    }"#;
    const LAUNCHES: usize = 3000;
    real_driver().run(|| {
        let function = Module::compile(SOURCE, &[]).function("note").unwrap();
        let work = move |stream: Stream| {
            let chain = alloc(DEVICE, 4 * LAUNCHES + 4, &blocking()).unwrap();
            fill(chain, &[0], &stream.memory_options()).unwrap();
            let mut random = fastrand::Rng::with_seed(stream.0.min(3) as u64);
            let mut expected = vec![0_u32];
            stream.delay();
            for place in 0..LAUNCHES as i32 {
                let (salt, blocks, threads, shared) =
                    (random.u32(..999), random.u32(1..3), 33, 1024 * 59 * random.u32(..2));
                let geometry =
                    kvikio_geometry { shared_bytes: shared as usize, ..geometry(blocks, threads) };
                function
                    .launch(geometry, &[array::<u32>(chain), value(&place), value(&salt)], stream)
                    .unwrap();
                expected.push(
                    expected[place as usize]
                        .wrapping_mul(31)
                        .wrapping_add(salt + blocks + 1000 * threads + shared),
                );
            }
            stream.synchronize().unwrap();
            cuda::use_device(0);
            assert!(elements_of::<u32>(chain) == expected);
        };
        let (per_thread, shared) = (Stream(cuda::PER_THREAD_STREAM), Stream::non_blocking());
        let streams = [Stream::DEFAULT, per_thread, per_thread, shared, shared, Stream::new(0, 0)];
        work(shared);
        streams
            .map(|stream| std::thread::spawn(move || work(stream)))
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}
