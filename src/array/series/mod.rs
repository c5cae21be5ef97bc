//! A simulation's output: steps of named fields, of which each rank has a block.
//!
//! A put is a snapshot, which goes through the `queue` to the rank's `writer`. The ranks of a `run` talk through files.
//! They agree on a `plan`, whose `layout` gives each shard one owner. Rank 0 commits a step once all have finished it.

mod field;
mod layout;
mod netcdf;
mod plan;
mod queue;
mod run;
mod transfer;
mod writer;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

pub(crate) use self::field::{Block, FieldSpec};
use self::netcdf::NetCdfSeries;
use self::plan::Declaration;
use self::queue::{Put, Queue};
use self::run::{Run, SHORT_WAIT};
use self::transfer::SeriesFiles;
use self::writer::Writer;
use super::description::{Description, Format};
use super::format::{NodePath, driver_of, likely_format};
use super::handle::with_address;
use super::selection::Selection;
use super::series_store::{SeriesAttributes, SeriesStore};
use crate::engine::{
    self, ClosedAtExit, Context, CopyOrder, FileOptions, Future, JobHold, RequestOrder,
    RequestTracker, Snapshot,
};
use crate::error::{Error, Kind, Result};
use crate::logging::print_warning;
use crate::process::{Generation, stay_loaded, without_signals};
use crate::storage::{Direction, Piece};
use crate::sync::lock;

const MAX_RANKS: usize = 1 << 20;

/// How a series is opened.
pub(crate) struct SeriesOptions {
    pub context: Option<Arc<Context>>,
    pub rank: usize,
    pub ranks: usize,
    pub keep_last: u64,
    pub timeout: Duration,
    pub attributes: SeriesAttributes,
}

impl Default for SeriesOptions {
    fn default() -> Self {
        Self {
            context: None,
            rank: 0,
            ranks: 1,
            keep_last: u64::MAX,
            timeout: Duration::from_secs(600),
            attributes: SeriesAttributes::default(),
        }
    }
}

/// An open series. Any thread may use it.
pub(crate) struct Series {
    name: String,
    files: SeriesFiles,
    /// The fields that the series had at the open.
    stored: Vec<(String, Description)>,
    keep_last: u64,
    /// None in mode r.
    queue: Option<Arc<Queue>>,
    /// The tracker of the puts that have returned a future.
    puts: Arc<RequestTracker>,
    generation: Generation,
    steps: Mutex<Progress>,
}

/// What the application has done so far.
#[derive(Default)]
struct Progress {
    fields: Vec<FieldSpec>,
    /// For each field, whether the current step has it.
    has_put: Vec<bool>,
    /// The times of the stored steps, and of those that have been ended since.
    times: Vec<f64>,
    /// How many steps this run has ended.
    ended: u64,
    has_begun: bool,
    is_rewound: bool,
    is_closed: bool,
}

/// Joins the other ranks, and returns the store once rank 0 has prepared it.
fn join(
    at: &NodePath,
    mode: &str,
    options: &SeriesOptions,
    file_options: &FileOptions,
) -> Result<(Arc<dyn SeriesStore>, Run)> {
    let SeriesOptions { rank, ranks, keep_last, timeout, .. } = *options;
    let path = at
        .path
        .local()
        .ok_or_else(|| Error::invalid("a series needs a file system, and cannot have a URL"))?;
    let (format, writes) = (likely_format(at.path), mode != "r");
    if !["r", "w", "a"].contains(&mode) {
        return Err(Error::invalid(format!("the mode {mode:?} is none of r, w and a")));
    } else if ranks > MAX_RANKS {
        return Err(Error::invalid(format!(
            "a series has at most {MAX_RANKS} ranks, and not {ranks}"
        )));
    } else if rank >= ranks {
        return Err(Error::invalid(format!("there is no rank {rank} among {ranks}")));
    } else if format == Format::NetCdf4 && writes && (ranks > 1 || keep_last < u64::MAX) {
        return Err(Error::invalid("a series in NetCDF-4 has one writer, and keeps all its steps")
            .with_remedy("use Zarr"));
    }
    let run = match format {
        _ if !writes => Run::of_reader(),
        Format::NetCdf4 => Run::beside(path, timeout)?,
        _ if !format.is_zarr() => {
            return Err(Error::invalid(format!(
                "a series is in Zarr or NetCDF-4, and not in {}",
                format.name()
            )));
        }
        _ if rank == 0 => Run::begin(path, ranks, timeout)?,
        _ => Run::join(path, rank, ranks, timeout)?,
    };
    let open = || {
        let store = match format {
            Format::NetCdf4 => Arc::new(NetCdfSeries::new(path, file_options, writes)),
            _ => driver_of(format)?.series(at, &run.folder, keep_last)?,
        };
        if writes && rank == 0 {
            // Only a rank that has joined can learn of a failure.
            run.wait_for_all(timeout)?;
            store.prepare(mode == "w", &options.attributes).and_then(|()| run.admit_all())?;
        }
        Ok(store)
    };
    let store = open().inspect_err(|error| {
        if writes && rank == 0 {
            run.refuse_all(error)
        }
    })?;
    Ok((store, run))
}

impl Series {
    /// Opens a series with the mode "r", "w" or "a". In the last two, this waits until all ranks have called it.
    pub fn open(path: &Path, mode: &str, options: &SeriesOptions) -> Result<Arc<Self>> {
        let file_options =
            FileOptions { context: options.context.clone(), ..FileOptions::default() };
        with_address("open the series", (path, ""), &file_options, |at, context| {
            let (store, run) = join(at, mode, options, &file_options)?;
            let (times, stored) =
                store.contents().inspect_err(|error| run.report_failure(error))?;
            let files = SeriesFiles { path: at.path.clone(), store, context: context.clone() };
            let queue = (mode != "r").then(Arc::<Queue>::default);
            if let Some(queue) = &queue {
                queue.update(|state| state.timeout = options.timeout);
                let (writer, thread) =
                    (Writer::new(files.clone(), run, queue.clone()), std::thread::Builder::new());
                stay_loaded();
                without_signals(|| {
                    thread.name("kvikio-series".into()).spawn(move || writer.run())
                })?;
            }
            let (name, steps) = (
                format!("\"{}\"", path.display()),
                Mutex::new(Progress { times, ..Progress::default() }),
            );
            let (keep_last, generation) = (options.keep_last, Generation::current());
            let series = Arc::new(Self {
                puts: RequestTracker::new(&name),
                name,
                files,
                stored,
                keep_last,
                queue,
                generation,
                steps,
            });
            engine::close_at_exit(Arc::downgrade(&series) as _);
            Ok(series)
        })
    }

    /// Runs a call while no other thread has the series, and names it in any error.
    fn call<T>(
        &self,
        what: impl Fn() -> String,
        action: impl FnOnce(&mut Progress) -> Result<T>,
    ) -> Result<T> {
        let run = || {
            if !self.generation.is_current() {
                return Err(Error::unavailable(
                    "the series belongs to the process from which this one was forked",
                ));
            }
            let mut steps = lock(&self.steps);
            (!steps.is_closed)
                .then_some(())
                .ok_or_else(|| Error::invalid("the series is closed"))?;
            self.queue
                .as_ref()
                .map_or(Ok(()), |queue| queue.check())
                .and_then(|()| action(&mut steps))
        };
        run().map_err(|error| error.during(format!("{} the series {}", what(), self.name)))
    }

    fn queue(&self) -> Result<&Arc<Queue>> {
        self.queue.as_ref().ok_or_else(|| {
            Error::invalid("it is open for reading only").with_remedy("open it with mode a")
        })
    }

    /// Gives the writer the declarations, unless that has been done.
    fn begin(&self, steps: &mut Progress) -> Result<&Arc<Queue>> {
        let queue = self.queue()?;
        if !std::mem::replace(&mut steps.has_begun, true) {
            let declaration = Declaration {
                fields: steps.fields.clone(),
                steps: steps.times.len() as u64,
                keep_last: self.keep_last,
            };
            queue.tell(|state| state.declaration = Some(declaration));
        }
        Ok(queue)
    }

    /// Declares a field, and this rank's block of it.
    pub fn add_field(&self, field: FieldSpec) -> Result<()> {
        self.call(
            || format!("add the field {:?} to", field.name),
            |steps| {
                steps.check_not_begun().and_then(|()| field.check())?;
                if steps.index_of(&field.name).is_ok() {
                    return Err(Error::new(Kind::Exists, "it has been added already"));
                }
                match self.stored.iter().find(|(name, _)| *name == field.name) {
                    Some((_, stored)) => field.check_matches(stored)?,
                    None if self.queue.is_none() => {
                        return Err(Error::new(Kind::NotFound, "the series has no such field"));
                    }
                    None => self.files.store.check_field(&field.array_spec(1, None, None))?,
                }
                steps.fields.push(field.clone());
                steps.has_put.push(false);
                Ok(())
            },
        )
    }

    /// Returns the number of steps, with those that have been ended and are not durable yet.
    pub fn step_count(&self) -> Result<u64> {
        self.call(|| "count the steps of".into(), |steps| Ok(steps.times.len() as u64))
    }

    /// Returns the time of a step. A negative index counts from the end.
    pub fn time_of(&self, step: i64) -> Result<f64> {
        self.call(|| "get a time of".into(), |steps| steps.find(step).map(|(_, time)| time))
    }

    /// Drops the steps that are later than `time`, once all ranks have begun their first step, a sync or the close.
    pub fn rewind(&self, time: f64) -> Result<()> {
        self.call(
            || "rewind".into(),
            |steps| {
                self.queue().and(steps.check_not_begun())?;
                (!time.is_nan()).then_some(()).ok_or_else(|| Error::invalid("the time is NaN"))?;
                steps.times.truncate(steps.times.partition_point(|&it| it <= time));
                steps.is_rewound = true;
                Ok(())
            },
        )
    }

    /// Reads this rank's block of a step.
    ///
    /// # Safety
    /// The buffer is valid, and otherwise unused, during the call.
    pub unsafe fn get(
        &self,
        name: &str,
        step: i64,
        buffer: Piece,
        layout: &Selection,
    ) -> Result<()> {
        self.call(
            || format!("get the field {name:?} from"),
            |steps| {
                let (field, step) = (&steps.fields[steps.index_of(name)?], steps.find(step)?);
                let memory = field.block_in(Direction::Read, buffer, layout)?;
                // SAFETY: the caller's promise.
                self.wait_for_commit(steps)
                    .and_then(|()| unsafe { self.files.read(field, step, &memory) })
            },
        )
    }

    /// Returns a future that completes once its hold has been dropped.
    pub fn future_of_put(&self) -> Result<(Future, JobHold)> {
        engine::held_job(&self.files.context, &self.puts, "put in", || Ok(()))
    }

    /// Copies this rank's block of the current step, and has it written in the background. Any hold lasts for as
    /// long as the buffer is needed.
    ///
    /// # Safety
    /// The buffer is valid, and is not written, until the call returns or its stream has passed it.
    pub unsafe fn put(
        &self,
        name: &str,
        (buffer, layout): (Piece, &Selection),
        order: RequestOrder,
        hold: Option<JobHold>,
    ) -> Result<()> {
        self.call(
            || format!("put the field {name:?} in"),
            |steps| {
                let field = self.queue().and(steps.index_of(name))?;
                if steps.has_put[field] {
                    return Err(Error::invalid("this step has it already")
                        .with_remedy("end the step first"));
                }
                let check = || steps.fields[field].block_in(Direction::Write, buffer, layout);
                // SAFETY: the caller keeps the stream alive.
                let (block, order) = unsafe {
                    CopyOrder::new(order, check, |it| std::slice::from_ref(&it.location))
                }?;
                order
                    .stream()?
                    .map(|stream| stream.refuse_capture("and a put cannot be replayed"))
                    .transpose()?;
                let (queue, step) = (self.begin(steps)?.clone(), steps.ended);
                engine::prepare_exit(block.location.context.is_some());
                let snapshot = Snapshot::reserve(&self.files.context, vec![block.clone()]);
                steps.has_put[field] = true;
                if let Some(snapshot) = snapshot {
                    let (block, _memory) = (
                        snapshot.sources[0].clone(),
                        (Some(snapshot.lease() as _), queue.begin_put()),
                    );
                    let for_later = queue.clone();
                    // SAFETY: the caller's promise holds for the copy, and the put owns the snapshot.
                    unsafe {
                        snapshot.copy(&order, move |copied| {
                            for_later.deliver(Put { field, step, block, _memory }, copied);
                            drop(hold);
                        })
                    };
                    return Ok(());
                }
                // Without a copy, the buffer is needed until the block is written.
                let (is_empty, is_ready) =
                    (steps.fields[field].block.elements() == 0, order.wait([block.location]));
                let put = Put { field, step, block, _memory: (None, queue.begin_put()) };
                // SAFETY: this call waits until the put is dropped, unless the block has no elements.
                unsafe { queue.deliver(put, is_ready) };
                drop(queue.wait(None, |state| is_empty || state.pending_puts == 0));
                queue.check()
            },
        )
    }

    /// Ends the current step, which has all fields, without any wait.
    pub fn end_step(&self, time: f64) -> Result<()> {
        self.call(
            || "end a step of".into(),
            |steps| {
                self.queue()?;
                let lacking =
                    steps.fields.iter().zip(&steps.has_put).find(|(_, has_put)| !**has_put);
                match (lacking, steps.times.last()) {
                    (Some((field, _)), _) => {
                        return Err(Error::invalid(format!(
                            "the field {:?} has not been put",
                            field.name
                        )));
                    }
                    _ if !time.is_finite() => {
                        return Err(Error::invalid(format!("the time is {time}")));
                    }
                    (_, Some(&last)) if time <= last => {
                        return Err(Error::invalid(format!(
                            "the time {time} is not later than the last step's, {last}"
                        ))
                        .with_remedy("to write steps again after a restart, rewind the series"));
                    }
                    _ => self.begin(steps)?.tell(|state| state.times.push(time)),
                }
                steps.times.push(time);
                steps
                    .times
                    .drain(..(steps.times.len() as u64).saturating_sub(self.keep_last) as usize);
                steps.has_put.fill(false);
                steps.ended += 1;
                Ok(())
            },
        )
    }

    fn wait_for_commit(&self, steps: &Progress) -> Result<()> {
        let Some(queue) = &self.queue else { return Ok(()) };
        let awaits_plan = steps.is_rewound && steps.has_begun;
        queue.tell(|state| state.waiters += 1);
        queue
            .wait(None, |state| {
                (state.committed == steps.ended && (state.has_plan || !awaits_plan))
                    || state.outcome.is_some()
            })
            .waiters -= 1;
        queue.check()
    }

    /// Waits until the steps that have been ended are durable on all ranks, and visible.
    pub fn sync(&self) -> Result<()> {
        self.call(
            || "sync".into(),
            |steps| {
                steps.is_rewound.then(|| self.begin(steps)).transpose()?;
                self.wait_for_commit(steps)
            },
        )
    }

    /// Does what [`Self::sync`] does, and leaves the run. The series is closed whatever the result.
    pub fn close(&self) -> Result<()> {
        if self.generation.is_current() { self.close_with(lock(&self.steps)) } else { Ok(()) }
    }

    /// Closes the series as a rank that has failed, which becomes an error on the others.
    pub fn abort(&self) {
        let (Some(queue), true) = (&self.queue, self.generation.is_current()) else { return };
        queue.tell(|state| state.timeout = state.timeout.min(SHORT_WAIT));
        let mut steps = lock(&self.steps);
        if !std::mem::replace(&mut steps.is_closed, true) {
            let _ = self.wait_for_commit(&steps);
            let cause = Error::new(Kind::Cancelled, "its program has aborted the series");
            queue.tell(|state| state.failure = Some(cause));
            drop(queue.wait(None, |state| state.outcome.is_some() && state.pending_puts == 0));
        }
    }

    fn close_with(&self, mut steps: MutexGuard<Progress>) -> Result<()> {
        let (Some(queue), false) = (&self.queue, std::mem::replace(&mut steps.is_closed, true))
        else {
            return Ok(());
        };
        steps.is_rewound.then(|| self.begin(&mut steps)).transpose()?;
        queue.tell(|state| state.is_closing = true);
        drop(queue.wait(None, |state| state.outcome.is_some() && state.pending_puts == 0));
        let discarded =
            Error::new(Kind::Cancelled, "its last step was not ended, and is discarded");
        let closed =
            queue.check().and((!steps.has_put.contains(&true)).then_some(()).ok_or(discarded));
        closed.map_err(|error| error.during(format!("close the series {}", self.name)))
    }
}

impl ClosedAtExit for Series {
    fn close_at_exit(&self) {
        // A rank that exits without a close has probably failed, and the others may be waiting for it elsewhere.
        const PATIENCE: Duration = Duration::from_secs(15);
        self.queue
            .iter()
            .for_each(|queue| queue.tell(|state| state.timeout = state.timeout.min(PATIENCE)));
        // The thread that has the series may be this one.
        let start = Instant::now();
        let attempts = std::iter::repeat_with(|| {
            self.steps.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(1)))
        });
        let steps = attempts.take_while(|_| start.elapsed() < PATIENCE).flatten().next();
        steps
            .map_or(Ok(()), |steps| self.close_with(steps))
            .unwrap_or_else(|error| print_warning(error.to_string()));
    }
}

impl Progress {
    fn check_not_begun(&self) -> Result<()> {
        (!self.has_begun)
            .then_some(())
            .ok_or_else(|| Error::invalid("that must come before the first put"))
    }

    fn index_of(&self, name: &str) -> Result<usize> {
        let missing =
            || Error::invalid("this handle has no such field").with_remedy("add it first");
        self.fields.iter().position(|field| field.name == name).ok_or_else(missing)
    }

    /// Returns the index and the time of a step.
    fn find(&self, step: i64) -> Result<(u64, f64)> {
        let index = if step < 0 {
            (self.times.len() as u64).checked_add_signed(step)
        } else {
            Some(step as u64)
        };
        let missing =
            || Error::invalid(format!("there is no step {step} among {}", self.times.len()));
        index.and_then(|index| Some((index, *self.times.get(index as usize)?))).ok_or_else(missing)
    }
}
