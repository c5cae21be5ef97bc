//! Sweeps of a simulation's output. A failure must be reported, and must harm nothing that was saved before.

use std::cell::Cell;
use std::ptr::null;
use std::rc::Rc;

use super::files::{machine, replace_job, with_file};
use super::{Job, sweep};
use crate::support::series::*;
use crate::support::*;

#[test]
fn a_snapshot_whose_future_is_dropped_fails_cleanly() {
    for (device_budget, call) in [("0", "cuMemHostRegister_v2"), ("1M", "cuMemAlloc_v2")] {
        let prepare = || {
            let options = as_snapshot(Some(prepared_stream()));
            replace_job(Memory::Device, move |context, buffer| {
                with_file(context, "data", "w", KVIKIO_OPEN_ATOMIC, |file| {
                    file.start(Write, buffer, 0, &options)?.detach();
                    file.publish()
                })
            })
        };
        let machine = machine().with("KVIKIO_SNAPSHOT_DEVICE_BUDGET", device_budget);
        machine.run(|| sweep(&[call, "fsync"], prepare));
    }
}

/// Returns a job that cuts an array within a chunk, lengthens it, and appends to it.
fn growth_job(path: &'static str) -> Job {
    let bytes = Vec::from_iter(random_bytes(600, 1).iter().map(|byte| byte | 1));
    let spec = kvikio_array_spec {
        unlimited_dimensions: 1,
        compression: KVIKIO_COMPRESSION_GZIP,
        ..spec(KVIKIO_TYPE_UINT8, &[600], &[200])
    };
    store_array(path, "a", &spec, &bytes);
    let more = Buffer::on_host(&[2; 50]);
    let act = move |context: Context| {
        let array = context.open_array(path, "a", "r+")?;
        let resized = array.resize(&[300]).and_then(|()| array.resize(&[500]));
        let appended = resized.and_then(|()| array.append(0, 50, more));
        appended.and_then(|()| array.update_attributes(r#"{"units": "K"}"#)).and(array.close())
    };
    let check = move |is_ok: bool| {
        let array = Array::open(path, "a", "r").unwrap();
        let found = array.contents().unwrap();
        assert_same(&found[..300], &bytes[..300]);
        // A failed shrink may stop between the two shapes. What it has cut off never comes back.
        match found.len() {
            400 | 600 => assert_same(&found, &bytes[..found.len()]),
            _ => assert!(found[300..].iter().all(|byte| byte % 2 == 0)),
        }
        let whole = [&bytes[..300], &[0; 200], &[2; 50]].concat();
        assert!(!is_ok || (found == whole && array.attributes().contains("units")));
        array.close().unwrap();
    };
    Job(Box::new(act), Box::new(check))
}

#[test]
fn growing_an_array_fails_cleanly() {
    for path in STORES {
        machine().run(|| sweep(&["pwrite"], || growth_job(path)));
    }
}

/// Returns a job that adds two steps to a series of two.
fn series_job(path: &'static str, keep_last: u64) -> Job {
    let options = kvikio_series_options { keep_last, ..sized() };
    let earlier = Series::small(path, "w", &options);
    earlier.step(1).and(earlier.step(2)).and(earlier.close()).unwrap();
    let synced = Rc::new(Cell::new(2));
    let (durable, buffer) = (synced.clone(), Buffer::pageable(2));
    let act = move |context: Context| {
        let series =
            Series::open(path, "a", &kvikio_series_options { context: context.0, ..options })?;
        let save = |time: u8| {
            buffer.fill(&[time; 2]);
            series.put("u", buffer, null()).and_then(|()| series.end(time.into()))?;
            series.sync().map(|()| synced.set(time))
        };
        series.add("u", &whole(&[2])).and_then(|()| (3..5).try_for_each(save)).and(series.close())
    };
    let check = move |_| {
        let series = Series::open(path, "r", null()).unwrap();
        series.add("u", &whole(&[2])).unwrap();
        let times = series.times();
        assert!(times.last() >= Some(&durable.get().into()), "{times:?}");
        assert!(
            times.windows(2).all(|pair| pair[1] == pair[0] + 1.0)
                && (keep_last > 0 || times[0] == 1.0)
        );
        for (step, time) in (0..).zip(times) {
            assert_eq!(series.get("u", step, Buffer::pageable(2)), Ok(vec![time as u8; 2]));
        }
        series.close().unwrap();
    };
    Job(Box::new(act), Box::new(check))
}

#[test]
fn a_series_fails_cleanly() {
    for (path, keep_last) in [("a.zarr", 0), ("a.zarr", 2), ("a.nc", 0)] {
        machine().run(|| sweep(&[], || series_job(path, keep_last)));
    }
}
