//! Streams, events and callbacks.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::mpsc::channel;

use crate::support::compute::*;
use crate::support::cuda::{driver_output, keep_busy, new_stream, use_device};
use crate::support::*;

fn new_event(device: i32, flags: u64) -> *mut c_void {
    let options = kvikio_event_options { flags, ..sized() };
    out_value(null_mut(), |out| unsafe { kvikio_event_create(device, &options, out) }).unwrap()
}

fn record(event: *mut c_void, stream: Stream) -> Result<()> {
    checked(unsafe { kvikio_event_record(event, stream.raw()) })
}

fn seconds(start: *mut c_void, end: *mut c_void) -> Result<f64> {
    out_value(-1.0, |out| unsafe { kvikio_event_elapsed_seconds(start, end, out) })
}

#[test]
fn a_stream_waits_for_an_event_whether_the_library_or_the_driver_made_them() {
    any_driver().run(|| unsafe {
        use_device(0);
        let ours = (
            Stream::non_blocking(),
            new_event(CURRENT, KVIKIO_EVENT_NO_TIMING | KVIKIO_EVENT_BLOCKING_SYNC) as usize,
        );
        let theirs = (Stream(new_stream(false)), driver_output("cuEventCreate", &[0]));
        for ((first, event), (second, _)) in [(ours, theirs), (theirs, ours)] {
            let busy = keep_busy(first.0);
            on_another_thread(|| {
                let event = event as *mut c_void;
                assert_eq!(kvikio_event_query(event), KVIKIO_OK);
                record(event, first).unwrap();
                checked(kvikio_stream_wait_event(second.raw(), event)).unwrap();
                pause();
                assert_eq!([kvikio_event_query(event), second.query()], [KVIKIO_NOT_READY; 2]);
                drop(busy);
                checked(kvikio_event_synchronize(event))
                    .and_then(|()| second.synchronize())
                    .unwrap();
                assert_eq!([kvikio_event_query(event), second.query()], [KVIKIO_OK; 2]);
            });
        }
        let free_event = |event| checked(kvikio_event_free(event as _));
        ours.0.free().and_then(|()| free_event(ours.1)).unwrap();
        for (stream, event) in [ours, theirs] {
            fails(stream.free(), INVALID, &["not from kvikio_stream_create"]);
            fails(free_event(event), INVALID, &["not from kvikio_event_create"]);
        }
        theirs.0.synchronize().unwrap();
    });
}

#[test]
fn the_time_between_events_is_known_once_both_have_happened() {
    any_driver().run(|| {
        select(0);
        let stream = Stream::non_blocking();
        let [start, end] = [(); 2].map(|()| new_event(CURRENT, 0));
        fails(seconds(start, end), INVALID, &["have been recorded"]);
        record(start, stream).unwrap();
        stream.delay();
        let busy = keep_busy(stream.0);
        record(end, stream).unwrap();
        fails(seconds(start, end), KVIKIO_NOT_READY, &["not completed"]);
        drop(busy);
        stream.synchronize().unwrap();
        // The stream has paused for 50 ms. The wide range only checks that the unit is seconds.
        assert!((0.04..40.0).contains(&seconds(start, end).unwrap()));

        let untimed = new_event(CURRENT, KVIKIO_EVENT_NO_TIMING);
        record(untimed, stream).and_then(|()| stream.synchronize()).unwrap();
        fails(seconds(start, untimed), INVALID, &["keep time"]);
        fails(seconds(start, null_mut()), INVALID, &["`end` is NULL"]);
    });
    double().run(|| {
        drop(fails(record(new_event(0, 0), Stream::new(1, 0)), INVALID, &["event's device"]))
    });
}

#[test]
fn callbacks_run_in_stream_order_even_after_the_stream_is_freed() {
    any_driver().run(|| {
        let (stream, (sender, receiver)) = (Stream::non_blocking(), channel());
        let pinned = alloc(PINNED, 1, &blocking()).unwrap();
        stream.delay();
        for byte in 1..=3 {
            fill(pinned, &[byte], &stream.memory_options()).unwrap();
            let sender = sender.clone();
            stream.notify(move || sender.send(unsafe { *(pinned.address as *const u8) }).unwrap());
        }
        stream.free().unwrap();
        assert_eq!(receiver.iter().take(3).collect::<Vec<_>>(), [1, 2, 3]);
    });
}

#[test]
fn without_a_driver_the_default_stream_is_always_idle() {
    no_driver().run(|| {
        let (sender, receiver) = channel();
        Stream::DEFAULT.notify(move || sender.send(()).unwrap());
        assert_eq!(receiver.try_recv(), Ok(()));
        assert_eq!((Stream::DEFAULT.query(), Stream::DEFAULT.synchronize()), (KVIKIO_OK, Ok(())));
        Stream::DEFAULT.free().unwrap();
        let create = |out| unsafe { kvikio_stream_create(CURRENT, std::ptr::null(), out) };
        fails(out_value(null_mut(), create), UNAVAILABLE, &["no NVIDIA driver"]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_stream_has_the_flags_and_the_priority_that_were_asked_for() {
    real_driver().run(|| {
        let options =
            kvikio_stream_options { flags: KVIKIO_STREAM_NON_BLOCKING, priority: -1, ..sized() };
        let urgent =
            out_value(null_mut(), |out| unsafe { kvikio_stream_create(0, &options, out) }).unwrap();
        for (stream, expected) in [(urgent as usize, [1, -1]), (Stream::new(0, 0).0, [0, 0])] {
            let ask = |call| {
                let mut answer = 9;
                cuda::driver(call, &[stream, &raw mut answer as usize]);
                answer
            };
            assert_eq!(["cuStreamGetFlags", "cuStreamGetPriority"].map(ask), expected);
        }
    });
}
