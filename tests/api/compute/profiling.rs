//! The NVTX ranges that a profiler sees.

use super::host_kernels::broadcast_kernel;
use super::modules::PTX;
use crate::support::compute::*;
use crate::support::kernel::*;
use crate::support::*;

fn work() {
    random_file("data", 8 * MIB);
    let (file, device) = (open("data", "r"), Buffer::device(8 * MIB));
    assert_eq!(file.read(device.part(0, 10), 0), Ok(10));
    assert_eq!(batch(Read, &[(file, device, 0)]).unwrap().finish(), Ok(8 * MIB));
    let host = Buffer::pageable(16);
    copy(device, host, &blocking()).unwrap();
    let function = Module::load(PTX).unwrap().function("nothing").unwrap();
    function.launch(geometry(1, 1), &[], Stream::DEFAULT).unwrap();
    assert!(broadcast_kernel("T x", "T y").run(&[]).is_err());
}

#[test]
fn a_profiler_sees_a_range_for_each_transfer_and_launch() {
    any_driver().with_profiler().run_then(work, |_, ranges| {
        let expected = [
            "start 0 read of 10 bytes at offset 0 of data",
            "end 0",
            "start 1 batched read of 1 items",
            "end 1",
            "push copy 16 bytes",
            "pop",
            "push launch nothing",
            "pop",
            "push launch spread",
            "pop",
        ];
        let actual = ranges.lines().collect::<Vec<_>>();
        assert_eq!(actual, expected.map(|line| format!("kvikio: {line}")));
    });
}

#[test]
fn a_profiler_that_cannot_be_loaded_is_ignored() {
    for path in ["missing.so", "libm.so.6"] {
        double()
            .with("NVTX_INJECTION64_PATH", path)
            .run_then(work, |_, ranges| assert_eq!(ranges, ""));
    }
}
