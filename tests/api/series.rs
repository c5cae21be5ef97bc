//! Series, with threads as their ranks. tests/mpi has real ranks, and tests/python other readers.

use std::ptr::{null, null_mut};

use crate::support::cuda::{keep_busy, synchronize};
use crate::support::series::*;
use crate::support::*;

const SHAPE: [u64; 2] = [37, 23];

fn on_ranks<T: Send>(ranks: usize, body: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let body = &body;
        let threads = Vec::from_iter((0..ranks).map(|rank| scope.spawn(move || body(rank))));
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// Returns a field as any reader of arrays sees it.
fn stored(path: &str, name: &str) -> Vec<u8> {
    let array = Array::open(path, name, "r").unwrap();
    let bytes = if array.info().shape[0] == 0 { Vec::new() } else { array.contents().unwrap() };
    array.close().map(|()| bytes).unwrap()
}

/// Asserts that a small series has exactly these steps.
#[track_caller]
fn assert_steps(path: &str, times: impl IntoIterator<Item = u8>) {
    let times = Vec::from_iter(times);
    assert_eq!(stored(path, "u"), Vec::from_iter(times.iter().flat_map(|&it| [it; 2])));
    assert_eq!(stored(path, "time"), bytes_of(&Vec::from_iter(times.into_iter().map(f64::from))));
}

/// One rank's block of `SHAPE`, with a halo of 1 and 2.
struct Tile {
    start: [u64; 2],
    count: [u64; 2],
}

impl Tile {
    /// Cuts the field at random places, so that some tiles are empty.
    fn split(random: &mut fastrand::Rng) -> Vec<Self> {
        let [rows, columns] = SHAPE.map(|length| {
            let mut edges = Vec::from_iter(
                (0..random.usize(..3)).map(|_| random.u64(..=length)).chain([0, length]),
            );
            edges.sort();
            edges
        });
        let in_row =
            |row: &[u64]| {
                Vec::from_iter(columns.windows(2).map(|it| Self {
                    start: [row[0], it[0]],
                    count: [row[1] - row[0], it[1] - it[0]],
                }))
            };
        rows.windows(2).flat_map(in_row).collect()
    }

    fn spec(&self) -> kvikio_field_spec {
        kvikio_field_spec {
            start: leak_slice(&self.start),
            count: leak_slice(&self.count),
            halo: leak_slice(&[1, 2]),
            ..whole(&SHAPE)
        }
    }

    fn with_halo(&self, field: &[u8]) -> Vec<u8> {
        let ([top, left], [rows, columns]) =
            (self.start.map(|it| it as usize), self.count.map(|it| it as usize));
        let mut bytes = vec![0xee; (rows + 2) * (columns + 4)];
        for row in 0..rows {
            bytes[(row + 1) * (columns + 4) + 2..][..columns]
                .copy_from_slice(&field[(top + row) * SHAPE[1] as usize + left..][..columns]);
        }
        bytes
    }
}

#[test]
fn any_ranks_go_on_where_any_others_have_stopped() {
    for (seed, keep_last) in [(1, 0), (2, 0), (3, 1), (4, 3)] {
        any_driver().with("KVIKIO_SNAPSHOT_DEVICE_BUDGET", ["0", "1M"][seed % 2]).run(|| {
            let (mut random, mut steps) = (fastrand::Rng::with_seed(seed as u64), 0);
            let field =
                |name: &str, step: u64| random_bytes(37 * 23, step * 2 + u64::from(name == "u"));
            for _ in 0..5 {
                let (tiles, end) = (Tile::split(&mut random), steps + random.u64(..6));
                on_ranks(tiles.len(), |rank| {
                    let (tile, stream) = (&tiles[rank], prepared_stream());
                    let series = Series::open(
                        "out",
                        "a",
                        &kvikio_series_options { keep_last, ..as_rank(rank, tiles.len()) },
                    )
                    .unwrap();
                    let blank = tile.with_halo(&[0; 37 * 23]);
                    let buffer = Buffer::with_bytes(Memory::ALL[(rank + seed) % 5], &blank);
                    let compressed = kvikio_field_spec {
                        compression: KVIKIO_COMPRESSION_ZSTD,
                        chunk_shape: leak_slice(&[5, 7]),
                        ..tile.spec()
                    };
                    series.add("u", &tile.spec()).and(series.add("v", &compressed)).unwrap();
                    if steps > 0 {
                        assert_eq!(series.times().last(), Some(&(steps as f64 - 1.0)));
                        assert_same(
                            &series.get("v", -1, buffer).unwrap(),
                            &tile.with_halo(&field("v", steps - 1)),
                        );
                    }
                    for step in steps..end {
                        for name in [["u", "v"], ["v", "u"]][rank % 2] {
                            buffer.fill(&tile.with_halo(&field(name, step)));
                            series
                                .put(name, buffer, &as_snapshot((step % 2 == 0).then_some(stream)))
                                .unwrap();
                            synchronize(stream);
                        }
                        series.end(step as f64).unwrap();
                    }
                    series.close().unwrap();
                });
                steps = end;
                let kept = if keep_last == 0 { 0 } else { steps.saturating_sub(keep_last) }..steps;
                for name in ["u", "v"].into_iter().filter(|_| steps > 0) {
                    assert_same(
                        &stored("out", name),
                        &Vec::from_iter(kept.clone().flat_map(|step| field(name, step))),
                    );
                }
                assert!(!std::fs::exists("out/.kvikio-series").unwrap());
            }
        });
    }
}

#[test]
fn a_step_waits_for_nothing_and_appears_once_all_ranks_have_it() {
    any_driver().run(|| {
        let half = |rank| kvikio_field_spec {
            start: leak_slice(&[rank as u64]),
            count: leak_slice(&[1]),
            ..whole(&[2])
        };
        let ranks = on_ranks(2, |rank| {
            Series::open("out", "w", &as_rank(rank, 2))
                .inspect(|it| it.add("u", &half(rank)).unwrap())
                .unwrap()
        });
        let (stream, from) = (prepared_stream(), Buffer::with_bytes(Memory::Device, &[1]));
        let busy = keep_busy(stream);
        ranks[0].put("u", Buffer::on_host(&[1]), null()).and(ranks[0].end(1.0)).unwrap();
        ranks[1].put("u", from, &on_stream(stream)).and(ranks[1].end(1.0)).unwrap();
        eventually(|| std::fs::exists("out/u/zarr.json").unwrap());
        pause();
        assert_steps("out", []);
        let disk = fault::hold("fsync", 0);
        drop(busy);
        disk.until_stalled(1);
        pause();
        assert_steps("out", []);
        drop(disk);
        ranks[1].sync().unwrap();
        assert_steps("out", [1]);
        let closer = ranks[1];
        let closed = std::thread::spawn(move || closer.close());
        assert_eq!((ranks[0].close(), closed.join().unwrap()), (Ok(()), Ok(())));
    });
}

#[test]
fn a_series_is_continued_rewound_read_and_replaced_in_both_formats() {
    no_driver().run(|| {
        for path in ["out.zarr", "out.nc"] {
            let run = |mode, rewound: Option<f64>, times: &[u8]| {
                let series = Series::small(path, mode, null());
                rewound.inspect(|&time| series.rewind(time).unwrap());
                times.iter().try_for_each(|&time| series.step(time)).and(series.close()).unwrap();
            };
            run("a", None, &[1, 2]);
            run("a", None, &[3, 4]);
            assert_steps(path, 1..=4);
            run("a", Some(2.5), &[7]);
            assert_steps(path, [1, 2, 7]);
            let reader = Series::small(path, "r", null());
            assert_eq!(
                (reader.times(), reader.get("u", 1, Buffer::on_host(&[0; 2]))),
                (vec![1.0, 2.0, 7.0], Ok(vec![2, 2]))
            );
            fails(reader.step(8), INVALID, &["reading only"]);
            run("a", Some(1.0), &[]);
            assert_steps(path, [1]);
            run("w", None, &[5, 6]);
            assert_steps(path, [5, 6]);
            reader.get("u", 1, Buffer::on_host(&[0; 2])).unwrap_err();
            assert_eq!(reader.close(), Ok(()));
        }
    });
}

#[test]
fn times_fill_more_than_one_chunk() {
    no_driver().run(|| {
        for path in ["out.zarr", "out.nc"] {
            for (rewound, steps) in [(f64::MAX, 0..520), (511.0, 512..515), (499.0, 500..1030)] {
                let series = Series::small(path, "a", null());
                series.rewind(rewound).unwrap();
                for step in steps.clone() {
                    series
                        .put("u", Buffer::on_host(&u16::to_le_bytes(step)), null())
                        .and(series.end(step.into()))
                        .unwrap();
                }
                series.close().unwrap();
                assert_same(&stored(path, "u"), &bytes_of(&Vec::from_iter(0..steps.end)));
                assert_same(
                    &stored(path, "time"),
                    &bytes_of(&Vec::from_iter((0..steps.end).map(f64::from))),
                );
            }
        }
    });
}

#[test]
fn a_checkpoint_keeps_the_files_of_its_last_steps_only() {
    fn files(folder: &std::path::Path) -> usize {
        folder.read_dir().map_or(1, |entries| entries.map(|it| files(&it.unwrap().path())).sum())
    }
    no_driver().run(|| {
        let series = Series::small("out", "a", &kvikio_series_options { keep_last: 2, ..sized() });
        for time in 1..8_u8 {
            series.step(time).and(series.sync()).unwrap();
            assert_steps("out", time.max(2) - 1..=time);
            assert_eq!(series.get("u", -1, Buffer::on_host(&[0; 2])), Ok(vec![time; 2]));
        }
        (8..40).try_for_each(|time| series.step(time)).and(series.close()).unwrap();
        assert_steps("out", [38, 39]);
        assert_eq!(files("out".as_ref()), 3 + 2 + 1);
    });
}

#[test]
fn a_failure_of_any_call_to_the_disk_loses_no_step_and_shows_no_part_of_one() {
    for (path, keep_last) in [("out.zarr", 0), ("out.zarr", 2), ("out.nc", 0)] {
        no_driver().run(|| {
            let options = kvikio_series_options { keep_last, ..sized() };
            for function in ["pwrite", "fsync", "rename"] {
                for calls in 0.. {
                    let series = Series::small(path, "w", &options);
                    (1..=2).try_for_each(|time| series.step(time)).and(series.sync()).unwrap();
                    let before = fault::calls(function);
                    fault::once(function, calls, libc::ENOSPC);
                    let outcome = series.step(3).and(series.close());
                    fault::clear(function);
                    if fault::calls(function) <= before + calls {
                        assert!(outcome.is_ok() && (calls > 0 || path == "out.nc"));
                        break;
                    }
                    let series = Series::small(path, "a", &options);
                    let last = *series.times().last().unwrap() as u8;
                    if last != 3 {
                        assert_eq!(last, 2);
                        fails(outcome, KVIKIO_ERROR_NO_SPACE, &[path]);
                    }
                    series.step(9).and(series.close()).unwrap();
                    assert_steps(path, (if keep_last == 0 { 1 } else { last }..=last).chain([9]));
                }
            }
        });
    }
}

#[test]
fn a_rank_that_is_missing_or_differs_is_an_error_on_the_others() {
    no_driver().run(|| {
        let hasty =
            |rank, ranks| kvikio_series_options { timeout_ns: 300_000_000, ..as_rank(rank, ranks) };
        for failure in on_ranks(2, |rank| Series::open("a", "w", &hasty(rank, 3))) {
            fails(failure, KVIKIO_ERROR_IO, &["rank 2 of 3 has not opened"]);
        }
        fails(Series::open("b", "w", &hasty(1, 2)), KVIKIO_ERROR_IO, &["rank 0 has not opened"]);
        for failure in on_ranks(2, |rank| Series::open("c", "w", &as_rank(rank, 2 + rank))) {
            assert_mentions(&failure.unwrap_err().message, &["rank 1 says that there are 3"]);
        }
        for outcome in on_ranks(2, |rank| {
            let series = Series::open("d", "w", &as_rank(rank, 2))?;
            let size = 2 + rank;
            series.add("u", &whole(&[size as u64]))?;
            series
                .put("u", Buffer::on_host(&[1; 3][..size]), null())
                .and(series.end(1.0))
                .and(series.close())
        }) {
            assert_mentions(&outcome.unwrap_err().message, &["u (2) of uint8", "u (3) of uint8"]);
        }
        for lazy in 0..2 {
            let path = format!("e{lazy}");
            let outcomes = on_ranks(2, |rank| {
                let series = Series::small(&path, "w", &as_rank(rank, 2));
                (1..if rank == lazy { 2 } else { 3 })
                    .try_for_each(|time| series.step(time))
                    .and(series.close())
            });
            assert_mentions(
                &outcomes[1 - lazy].as_ref().unwrap_err().message,
                &[&format!("rank {lazy} has closed")],
            );
        }
        let ranks = on_ranks(2, |rank| Series::small("f", "w", &hasty(rank, 2)));
        fails(ranks[0].step(1).and(ranks[0].sync()), KVIKIO_ERROR_IO, &["rank 1 has not begun"]);
        fails(ranks[1].step(1).and(ranks[1].close()), KVIKIO_ERROR_IO, &["rank 0 has failed"]);
    });
}

#[test]
fn a_mistake_is_named_and_leaves_the_series_usable() {
    no_driver().run(|| {
        let series = Series::small("out", "w", null());
        let outside =
            kvikio_field_spec { start: leak_slice(&[1]), count: leak_slice(&[2]), ..whole(&[2]) };
        fails(series.add("v", &outside), INVALID, &["does not fit"]);
        fails(series.add("u", &whole(&[2])), KVIKIO_ERROR_EXISTS, &["already"]);
        for name in ["time", "", "a/b", "..", "zarr.json"] {
            fails(series.add(name, &whole(&[2])), INVALID, &["name"]);
        }
        fails(series.put("v", Buffer::on_host(&[1; 2]), null()), INVALID, &["no such field"]);
        fails(
            series.put("u", Buffer::on_host(&[1; 3]), null()),
            INVALID,
            &["2 bytes, and the buffer has 3"],
        );
        fails(series.end(1.0), INVALID, &["\"u\" has not been put"]);
        series.step(1).and(series.put("u", Buffer::on_host(&[2; 2]), null())).unwrap();
        fails(series.put("u", Buffer::on_host(&[7; 2]), null()), INVALID, &["has it already"]);
        fails(series.end(1.0), INVALID, &["not later", "rewind"]);
        fails(series.end(f64::NAN), INVALID, &["NaN"]);
        fails(series.add("v", &whole(&[2])), INVALID, &["before the first put"]);
        fails(series.get("u", 1, Buffer::on_host(&[0; 2])), INVALID, &["no step 1"]);
        series.end(2.0).and(series.put("u", Buffer::on_host(&[3; 2]), null())).unwrap();
        fails(series.close(), KVIKIO_ERROR_CANCELLED, &["not ended"]);
        assert_steps("out", [1, 2]);
        fails(
            Series::open("out", "a", null()).unwrap().add("u", &whole(&[3])),
            INVALID,
            &["(2) of uint8"],
        );
        fails(Series::open("out", "x", null()), INVALID, &["mode"]);
        fails(Series::open("absent", "r", null()), KVIKIO_ERROR_NOT_FOUND, &["absent"]);
        fails(Series::open("out.nc", "w", &as_rank(0, 2)), INVALID, &["one writer"]);
        fails(Series::open("http://127.0.0.1:1/a", "w", null()), INVALID, &["URL"]);
    });
}

#[test]
fn nothing_but_a_series_is_replaced() {
    no_driver().run(|| {
        store_array("arrays", "a", &spec(KVIKIO_TYPE_UINT8, &[1], &[]), &[7]);
        std::fs::create_dir("notes").and_then(|()| std::fs::write("notes/a", [7])).unwrap();
        for path in ["arrays", "notes"] {
            fails(Series::open(path, "w", null()), KVIKIO_ERROR_EXISTS, &[path]);
            assert!(!std::fs::exists(format!("{path}/.kvikio-series")).unwrap());
        }
        assert_eq!(stored("arrays", "a"), [7]);
        assert_file("notes/a", &[7]);
    });
}

#[test]
fn blocks_that_exceed_the_budget_are_written_in_the_put() {
    any_driver().with("KVIKIO_SNAPSHOT_BUDGET", "0").run(|| {
        let (series, from) = (Series::small("out", "w", null()), Buffer::device(2));
        for time in 1..4 {
            from.fill(&[time; 2]);
            series.put("u", from, null()).unwrap();
            from.fill(&[0; 2]);
            series.end(time.into()).unwrap();
        }
        series.close().unwrap();
        assert_steps("out", 1..4);
    });
}

#[test]
fn exit_commits_the_steps_that_were_ended() {
    let body = || {
        let (series, stream) = (Series::small("out", "w", null()), prepared_stream());
        fault::hold("pwrite", 0).release_soon();
        series
            .put("u", Buffer::with_bytes(Memory::Device, &[7; 2]), &on_stream(stream))
            .and(series.end(1.0))
            .unwrap();
    };
    any_driver().run_then(body, |machine, stderr| {
        assert_eq!((stored(&machine.path("out"), "u"), stderr), (vec![7; 2], ""));
    });
}

#[test]
fn a_buffer_may_have_any_layout_and_its_future_tells_when_it_is_free() {
    any_driver().run(|| {
        let (series, stream) = (Series::open("out", "w", null()).unwrap(), prepared_stream());
        series
            .add("u", &kvikio_field_spec { halo: leak_slice(&[1, 1]), ..whole(&[2, 3]) })
            .unwrap();
        let from = Buffer::with_bytes(Memory::Device, &Vec::from_iter(0..20));
        let start = |first, count: &[u64], strides: &[i64], element_type| {
            let (count, rank, memory_stride) =
                (leak_slice(count), count.len(), leak_slice(strides));
            let layout = kvikio_selection { rank, count, memory_stride, element_type, ..sized() };
            let (address, options) = (from.address + first, on_stream(stream));
            out_value(null_mut(), |out| unsafe {
                kvikio_series_start_put(
                    series.0,
                    leak_str("u"),
                    address as _,
                    20,
                    &layout,
                    &options,
                    out,
                )
            })
            .map(Future)
        };
        fails(start(0, &[3, 2], &[], 0), INVALID, &["(2, 3), or with its halo (4, 5)"]);
        fails(start(0, &[2, 3], &[], KVIKIO_TYPE_INT8), INVALID, &["uint8, and the buffer int8"]);
        fails(start(0, &[2, 3], &[20, 1], 0), INVALID, &["span 23 bytes"]);
        let busy = keep_busy(stream);
        let layouts = [
            (0, [2, 3], &[1, 2][..]),
            (19, [4, 5], &[-5, -1]),
            (0, [2, 3], &[]),
            (7, [2, 3], &[0, 0]),
        ];
        let futures = layouts.map(|(first, count, strides)| {
            start(first, &count, strides, 0)
                .inspect(|_| series.end(series.times().len() as f64).unwrap())
                .unwrap()
        });
        futures[0].cancel();
        pause();
        assert!(futures.iter().all(|it| it.is_pending()));
        drop(busy);
        assert_eq!((futures[3].finish(), series.close()), (Ok(0), Ok(())));
        let expected = [[0, 2, 4, 1, 3, 5], [13, 12, 11, 8, 7, 6], [0, 1, 2, 3, 4, 5], [7; 6]];
        assert_eq!(stored("out", "u"), expected.concat());
    });
}

#[test]
fn an_abort_keeps_the_ended_steps_and_waits_for_no_close() {
    no_driver().run(|| {
        for failing in 0..2 {
            let ranks = on_ranks(2, |rank| Series::small("out", "w", &as_rank(rank, 2)));
            ranks.iter().try_for_each(|it| it.step(1)).unwrap();
            ranks[1 - failing].sync().unwrap();
            unsafe { kvikio_series_abort(ranks[failing].0) };
            let other = ranks[1 - failing];
            fails(
                other.step(2).and(other.close()),
                KVIKIO_ERROR_IO,
                &[&format!("rank {failing} has failed"), "aborted"],
            );
            assert_steps("out", [1]);
        }
    });
}

#[test]
fn a_late_step_makes_the_calls_and_moves_the_bytes_of_an_early_one() {
    no_driver().run(|| {
        let bytes_so_far = || {
            let counts = std::fs::read_to_string("/proc/self/io").unwrap();
            counts
                .split_whitespace()
                .filter_map(|it| it.parse::<usize>().ok())
                .take(2)
                .sum::<usize>()
        };
        fault::sweep(true);
        for (path, keep_last) in [("all", 0), ("last", 3)] {
            let series = Series::small(path, "w", &kvikio_series_options { keep_last, ..sized() });
            let (from, mut costs) = (Buffer::on_host(&[1; 2]), Vec::new());
            for time in 0..2100 {
                let is_measured = [10, 2090].contains(&time);
                let so_far = || {
                    series
                        .sync()
                        .map(|()| [bytes_so_far(), fault::all_calls().values().sum()])
                        .unwrap()
                };
                let before = is_measured.then(so_far);
                series.put("u", from, null()).and(series.end(time.into())).unwrap();
                costs.extend(
                    before
                        .map(|before| (so_far(), before))
                        .map(|(now, before)| [0, 1].map(|at| now[at] - before[at])),
                );
            }
            assert!(
                (0..2).all(|at| (1..costs[0][at] * 11 / 10).contains(&costs[1][at])),
                "{costs:?}"
            );
            series.close().unwrap();
        }
    });
}

#[test]
fn a_second_job_cannot_open_a_series_and_a_sync_carries_out_a_rewind() {
    no_driver().run(|| {
        for path in ["out.zarr", "out.nc"] {
            let first = Series::small(path, "a", null());
            let hasty = kvikio_series_options { timeout_ns: 1, ..sized() };
            fails(Series::open(path, "a", &hasty), KVIKIO_ERROR_IO, &["another process"]);
            first.step(1).and(first.step(2)).and(first.close()).unwrap();
            let second = Series::small(path, "a", &hasty);
            second.rewind(1.0).and(second.sync()).unwrap();
            assert_steps(path, [1]);
            second.close().unwrap();
        }
    });
}

#[test]
fn a_late_rank_learns_why_the_open_has_failed() {
    no_driver().with_file("notes/a", "").run(|| {
        for failure in on_ranks(3, |rank| {
            (0..rank).for_each(|_| pause());
            Series::open("notes", "a", &as_rank(rank, 3))
        }) {
            assert_mentions(&failure.unwrap_err().message, &["not empty"]);
        }
        assert_eq!(std::fs::read_dir("notes").unwrap().count(), 1);
    });
}

#[test]
fn blocks_that_overlap_are_refused() {
    no_driver().run(|| {
        for outcome in on_ranks(2, |rank| {
            let series = Series::open("out", "w", &as_rank(rank, 2))?;
            series.add(
                "u",
                &kvikio_field_spec {
                    start: leak_slice(&[rank as u64]),
                    count: leak_slice(&[2]),
                    ..whole(&[3])
                },
            )?;
            series.step(1).and(series.close())
        }) {
            assert_mentions(&outcome.unwrap_err().message, &["ranks 0 and 1 overlap"]);
        }
    });
}

#[test]
fn large_shards_are_stored_with_their_own_size() {
    no_driver().run(|| {
        let (series, bytes) = (
            Series::open("out", "w", null()).unwrap(),
            [random_bytes(9 * MIB, 1), vec![0; 9 * MIB]].concat(),
        );
        // The plain chunks are no whole pages.
        let chunk_shape = leak_slice(&[1_000_003]);
        for (name, compression) in [("u", 0), ("v", KVIKIO_COMPRESSION_ZSTD)] {
            series
                .add(name, &kvikio_field_spec { compression, chunk_shape, ..whole(&[18 << 20]) })
                .unwrap();
        }
        ["u", "v"]
            .into_iter()
            .try_for_each(|name| series.put(name, Buffer::on_host(&bytes), null()))
            .unwrap();
        series.end(0.0).and(series.close()).unwrap();
        ["u", "v"].into_iter().for_each(|name| assert_same(&stored("out", name), &bytes));
    });
}
