//! Monitors and their summaries.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use crate::support::*;

fn start(options: *const kvikio_monitor_options) -> Result<*mut kvikio_monitor> {
    out_value(null_mut(), |out| unsafe { kvikio_monitor_create(options, out) })
}

fn summary(monitor: *mut kvikio_monitor) -> kvikio_summary {
    out_value(sized(), |out| unsafe { kvikio_monitor_get_summary(monitor, out) }).unwrap()
}

fn since(later: &kvikio_summary, earlier: &kvikio_summary) -> Result<[u64; 2]> {
    let between = out_value(sized(), |out| unsafe { kvikio_summary_since(later, earlier, out) });
    between.map(|between: kvikio_summary| [between.all.requests, between.all.bytes])
}

#[test]
fn a_monitor_sees_each_kind_of_request_start_and_finish_once() {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    unsafe extern "C" fn record(_: *mut c_void, seen: *const kvikio_observation) {
        let kvikio_observation { id, offset, size, done, status, is_write, is_on_device, .. } =
            unsafe { &*seen };
        let (source, has_ended) =
            unsafe { (from_c_str((*seen).path), (*seen).end_ns >= (*seen).start_ns) };
        SEEN.lock().unwrap().push(format!(
            "{id} {source} {offset}+{size} w{is_write} d{is_on_device} {has_ended} {done} {status}"
        ));
        fails(start(null()), INVALID, &["cannot start or stop"]);
    }
    any_driver().run(|| {
        let (file, device) = (open("data", "w+"), Buffer::device(9 * MIB));
        let monitor = start(&kvikio_monitor_options {
            on_start: Some(record),
            on_finish: Some(record),
            ..sized()
        })
        .unwrap();
        file.write(device, 3).unwrap();
        file.read(Buffer::pageable(10), 9 * MIB).unwrap();
        batch(Read, &[(file, device.part(0, 5), 0), (file, device.part(5, 6), 9)])
            .unwrap()
            .finish()
            .unwrap();
        fault::always("pread", libc::EIO);
        file.start(Read, device.part(0, 4), 1, &on_stream(0)).unwrap().finish().unwrap_err();
        unsafe { kvikio_monitor_free(monitor) };
        file.write(device, 0).unwrap();
        let requests = [
            ("1 data 3+9437184 w1 d1", "9437184 0"),
            ("2 data 9437184+10 w0 d0", "3 0"),
            ("3 data 0+11 w0 d1", "11 0"),
            ("4 data 1+4 w0 d1", "0 7"),
        ];
        let expected = requests.map(|(request, end)| {
            [format!("{request} false 0 0"), format!("{request} true {end}")]
        });
        assert_eq!(*SEEN.lock().unwrap(), expected.as_flattened());
    });
}

#[test]
fn totals_cover_what_started_after_the_monitor_and_ended_before_its_stop() {
    no_driver().run(|| unsafe {
        let (file, buffer) = (open("data", "w+"), Buffer::pageable(MIB));
        file.write(buffer, 0).unwrap();
        let hold = fault::hold("pread", 0);
        let (earlier, monitor) = (file.pread(buffer, 0), start(null()).unwrap());
        let overlapping = [(); 3].map(|()| file.pread(buffer, 1));
        pause();
        let during = summary(monitor);
        assert!(during.all.busy_ns > 0 && during.all.requests == 0);
        drop(hold);
        overlapping.into_iter().chain([earlier]).for_each(|future| _ = future.finish().unwrap());
        file.write(buffer.part(0, 10), 0).unwrap();
        checked(kvikio_monitor_stop(monitor)).unwrap();
        file.write(buffer, 0).unwrap();

        let (end, read) = (summary(monitor), 3 * (MIB as u64 - 1));
        let kvikio_totals {
            reads,
            writes,
            bytes_requested,
            bytes_read,
            bytes_written,
            busy_ns,
            duration_ns,
            ..
        } = end.all;
        let actual = [reads, writes, bytes_requested, bytes_read, bytes_written];
        assert_eq!(actual, [3, 1, read + 13, read, 10]);
        assert!(busy_ns < duration_ns && busy_ns as i64 <= end.end_ns - end.start_ns);
        assert_eq!((end.backends[0].requests, summary(monitor).end_ns), (4, end.end_ns));
        assert_eq!(since(&end, &during), Ok([4, read + 10]));
        fails(since(&during, &end), INVALID, &["earlier reading"]);
        checked(kvikio_monitor_reset(monitor)).unwrap();
        fails(since(&summary(monitor), &end), INVALID, &["no reset"]);
    });
}

#[test]
fn any_summary_fits_the_stated_buffer_and_its_json_parses() {
    let mut largest = [u64::MAX; size_of::<kvikio_summary>() / 8];
    largest[0] = size_of::<kvikio_summary>() as u64;
    for flags in 0..8 {
        let mut text = [0; 4096];
        checked(unsafe {
            kvikio_summary_format(
                largest.as_ptr().cast(),
                flags,
                text.as_mut_ptr(),
                4096,
                null_mut(),
            )
        })
        .unwrap();
        let parsed = serde_json::from_str::<serde_json::Value>(&from_c_str(text.as_ptr()));
        assert_eq!(parsed.is_ok(), flags & KVIKIO_REPORT_JSON != 0);
    }
}

#[test]
fn a_monitor_counts_just_those_reads_of_a_loop_that_start_after_it() {
    any_driver().run(|| {
        random_file("data", MIB);
        let (file, device) = (open("data", "r"), Buffer::device(8 * MIB));
        let read = |index: usize| file.pread(device.part(index * 32 * KIB, 32 * KIB), 0);
        let stall = fault::hold("pread", 0);
        let mut futures: Vec<_> = (0..150).map(read).collect();
        let monitor = start(null()).unwrap();
        futures.extend((150..250).map(read));
        drop(stall);
        futures.into_iter().for_each(|future| assert_eq!(future.finish(), Ok(32 * KIB)));
        assert_eq!(summary(monitor).all.requests, 100);
    });
}

#[test]
fn a_forked_child_can_free_a_monitor_whose_function_was_running() {
    static BARRIER: std::sync::Barrier = std::sync::Barrier::new(2);
    unsafe extern "C" fn block_at_barrier(_: *mut c_void, _: *const kvikio_observation) {
        BARRIER.wait();
        BARRIER.wait();
    }
    no_driver().run(|| {
        let monitor =
            start(&kvikio_monitor_options { on_start: Some(block_at_barrier), ..sized() }).unwrap();
        let write = || open("data", "w").write(Buffer::pageable(1), 0).unwrap();
        let writer = std::thread::spawn(write);
        BARRIER.wait();
        in_forked_child(|| {
            let read =
                out_value(sized(), |out| unsafe { kvikio_monitor_get_summary(monitor, out) });
            fails(read.map(drop), UNAVAILABLE, &["forked"]);
            unsafe { kvikio_monitor_free(monitor) };
        });
        BARRIER.wait();
        assert_eq!(writer.join().unwrap(), 1);
    });
}
