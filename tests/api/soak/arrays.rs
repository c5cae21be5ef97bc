//! Arrays that are read in many selections, written and resized, beside series that are restarted.

use fastrand::Rng;

use super::{THREADS, operations, seeded, shuffle_settings};
use crate::support::series::*;
use crate::support::*;

const COLUMNS: u64 = 96;
const MAX_ROWS: u64 = 40;
/// The size of each buffer, which holds any selection with its gaps.
const ROOM: usize = 2 * (MAX_ROWS * COLUMNS) as usize;

/// One thread's array and series, with what they must hold.
struct Output {
    random: Rng,
    context: Context,
    paths: [String; 2],
    array: Array,
    model: Vec<u8>,
    series: Series,
    steps: Vec<Vec<u8>>,
    buffers: [Buffer; 3],
    stream: usize,
}

fn open_series(context: Context, path: &str) -> Series {
    let options = kvikio_series_options { context: context.0, ..sized() };
    Series::open(path, "a", &options)
        .inspect(|it| it.add("u", &whole(&[ROOM as u64])).unwrap())
        .unwrap()
}

impl Output {
    fn new(thread: usize, context: Context) -> Self {
        let extension = ["zarr", "zarr", "nc"][thread % 3];
        let paths = ["array", "series"].map(|name| format!("{name}{thread}.{extension}"));
        let spec = kvikio_array_spec {
            unlimited_dimensions: 1,
            fill_value: leak_slice(&[0_u8]).cast(),
            compression: [KVIKIO_COMPRESSION_ZSTD, 0, KVIKIO_COMPRESSION_GZIP][thread % 3],
            shard_shape: leak_slice(if thread < 2 { &[14, 64] } else { &[] }),
            ..spec(KVIKIO_TYPE_UINT8, &[1, COLUMNS], &[7, 32])
        };
        let model = vec![1; COLUMNS as usize];
        store_array(&paths[0], "a", &spec, &model);
        Self {
            random: seeded(thread),
            array: context.open_array(&paths[0], "a", "r+").unwrap(),
            series: open_series(context, &paths[1]),
            buffers: [Memory::Pageable, Memory::Pinned, Memory::Device]
                .map(|it| Buffer::new(it, ROOM)),
            stream: cuda::new_stream(false),
            steps: Vec::new(),
            context,
            paths,
            model,
        }
    }

    /// Fills any of the buffers with bytes that compress, and returns both.
    fn new_bytes(&mut self) -> (Buffer, Vec<u8>) {
        let bytes = Vec::from_iter((0..ROOM).map(|_| self.random.u8(1..5)));
        let buffer = self.buffers[self.random.usize(..3)];
        buffer.fill(&bytes);
        (buffer, bytes)
    }

    fn selection(&mut self) -> RandomSelection {
        RandomSelection::random(&mut self.random, &[self.model.len() as u64 / COLUMNS, COLUMNS], 1)
    }

    /// Runs `write` with a snapshot's stream, and then spoils the buffer.
    fn with_snapshot(&mut self, buffer: Buffer, write: impl FnOnce(Option<usize>)) {
        let stream = self.random.bool().then_some(self.stream);
        write(stream);
        stream.into_iter().for_each(cuda::synchronize);
        buffer.fill(&[0xEE; ROOM]);
    }

    fn read(&mut self) {
        let reads = self.buffers.map(|buffer| (buffer, buffer.bytes(), self.selection()));
        let items = reads
            .each_ref()
            .map(|(buffer, _, it)| (self.array, it.at_origin(*buffer, 1), &it.selection));
        read_many(&items).unwrap().finish().unwrap();
        for (buffer, mut expected, selection) in reads {
            selection.apply(Read, &mut self.model, &mut expected, 1);
            assert_same(&buffer.bytes(), &expected);
        }
    }

    fn write(&mut self) {
        let ((buffer, mut bytes), chosen, array) = (self.new_bytes(), self.selection(), self.array);
        chosen.apply(Write, &mut self.model, &mut bytes, 1);
        self.with_snapshot(buffer, |stream| {
            let from = chosen.at_origin(buffer, 1);
            array.start(Write, from, &chosen.selection, &as_snapshot(stream)).unwrap().detach()
        });
    }

    fn resize_and_append(&mut self) {
        let (rows, added) = (self.random.u64(1..MAX_ROWS - 9), self.random.u64(1..9));
        let ((buffer, bytes), array, size) =
            (self.new_bytes(), self.array, (added * COLUMNS) as usize);
        array.resize(&[rows, COLUMNS]).unwrap();
        self.model.resize((rows * COLUMNS) as usize, 0);
        self.model.extend(&bytes[..size]);
        self.with_snapshot(buffer, |stream| {
            array.pappend(0, added, buffer.part(0, size), stream).unwrap().detach()
        });
    }

    fn save_step(&mut self) {
        let ((buffer, bytes), series) = (self.new_bytes(), self.series);
        self.with_snapshot(buffer, |stream| series.put("u", buffer, &as_snapshot(stream)).unwrap());
        series.end(self.steps.len() as f64).unwrap();
        self.steps.push(bytes);
    }

    /// Opens both again, checks the series, and drops its later steps.
    fn restart(&mut self) {
        self.array.close().and(self.series.close()).unwrap();
        self.array = self.context.open_array(&self.paths[0], "a", "r+").unwrap();
        self.series = open_series(self.context, &self.paths[1]);
        assert_eq!(self.series.times().len(), self.steps.len());
        for (step, bytes) in (0..).zip(&self.steps) {
            assert_same(
                &self.series.get("u", step, self.buffers[step as usize % 3]).unwrap(),
                bytes,
            );
        }
        self.steps.truncate(self.random.usize(..4));
        self.series.rewind(self.steps.len() as f64 - 0.5).unwrap();
    }
}

fn soak(thread: usize, context: Context) {
    cuda::use_device(0);
    let mut output = Output::new(thread, context);
    for _ in 0..operations(15) {
        match output.random.u8(..100) {
            0..4 => shuffle_settings(context, &mut output.random),
            4..6 => context.trim(),
            6..10 => output.restart(),
            10..25 => output.save_step(),
            25..40 => output.resize_and_append(),
            40..65 => output.write(),
            _ => output.read(),
        }
    }
    output.restart();
    assert_same(&output.array.contents().unwrap(), &output.model);
    output.array.close().and(output.series.close()).unwrap();
}

#[test]
fn every_element_and_every_step_matches_the_model_under_mixed_load() {
    any_driver().run(|| {
        let context = Context::create().unwrap();
        std::thread::scope(|scope| {
            (0..THREADS).for_each(|thread| drop(scope.spawn(move || soak(thread, context))));
        });
        assert_eq!(context.counter("queue.depth"), 0);
        context.free();
    });
}
