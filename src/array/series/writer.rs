//! The background thread of a series. It never blocks on another rank.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::layout::Duties;
use super::plan::Declaration;
use super::queue::{Put, Queue};
use super::run::{Run, Status, pause_after, too_late};
use super::transfer::{SeriesFiles, parts_path};
use crate::error::{Error, Kind, Result, catch_panic};

/// Something that another rank has yet to do. The numbers are steps of this run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Awaited {
    Begun,
    Put(u64),
    Finished(u64),
    Committed(u64),
    Closed,
}

/// A wait for another rank.
struct Wait {
    rank: usize,
    what: Awaited,
    /// Whether anything is held up meanwhile. If not, only the timeout matters.
    is_urgent: bool,
}

impl std::fmt::Display for Wait {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "rank {} has not ", self.rank)?;
        match self.what {
            Awaited::Begun => write!(out, "begun its first step"),
            Awaited::Put(step) => write!(out, "put the fields of this run's step {step}"),
            Awaited::Finished(step) => write!(out, "finished this run's step {step}"),
            Awaited::Committed(step) => write!(out, "committed this run's step {step}"),
            Awaited::Closed => write!(out, "closed the series"),
        }
    }
}

/// One rank's work for a series.
pub(super) struct Writer {
    files: SeriesFiles,
    run: Run,
    queue: Arc<Queue>,
    declaration: Option<Declaration>,
    /// The declarations that rank 0 has got so far, or the rank's own once it has posted that.
    declared: Vec<Value>,
    duties: Option<Vec<Duties>>,
    /// The puts whose pieces are not posted yet, and then those whose shards are not written.
    unsent: Vec<Put>,
    unwritten: Vec<Put>,
    /// The pieces that other ranks may still need, each with its step.
    posted: Vec<(u64, PathBuf)>,
    /// For each step from `finished` on, how many of its fields are written.
    written: HashMap<u64, usize>,
    /// The times of the steps from `committed` on that the application has ended.
    times: VecDeque<f64>,
    /// The steps whose part is durable here, and those that are committed.
    finished: u64,
    committed: u64,
    /// For rank 0, the last status of each rank.
    statuses: Vec<Status>,
    reported: Status,
    is_closing: bool,
    has_waiters: bool,
    waits: Vec<Wait>,
}

fn parse(text: String) -> Result<Value> {
    serde_json::from_str(&text).map_err(|_| Error::damaged("a file of another rank is damaged"))
}

impl Writer {
    /// Makes the state of a rank that has joined its run.
    pub fn new(files: SeriesFiles, run: Run, queue: Arc<Queue>) -> Self {
        let statuses = vec![Status::default(); if run.rank == 0 { run.ranks } else { 0 }];
        let (
            declaration,
            declared,
            duties,
            unsent,
            unwritten,
            posted,
            written,
            times,
            reported,
            waits,
        ) = Default::default();
        Self {
            files,
            run,
            queue,
            declaration,
            declared,
            duties,
            unsent,
            unwritten,
            posted,
            written,
            times,
            finished: 0,
            committed: 0,
            statuses,
            reported,
            is_closing: false,
            has_waiters: false,
            waits,
        }
    }

    /// Works until the series is closed or has failed.
    pub fn run(mut self) {
        let outcome = catch_panic(|| self.work());
        outcome.as_ref().unwrap_or_else(|error| {
            log::error!("{error}");
            self.run.report_failure(error);
            &()
        });
        // After a failure, the other ranks have yet to read of it.
        if self.run.rank == 0 && (outcome.is_ok() || self.run.ranks == 1) {
            self.run.remove();
        }
        let queue = self.queue.clone();
        drop(self);
        let left = queue.update(|state| {
            state.outcome = Some(outcome);
            std::mem::take(&mut state.puts)
        });
        drop(left);
    }

    fn work(&mut self) -> Result<()> {
        let (mut wake_at, mut since) = (None, HashMap::<_, Instant>::new());
        loop {
            let timeout = self.receive(wake_at)?;
            self.waits.clear();
            self.run.check()?;
            let is_busy = self.plan()? && self.write()?;
            self.follow_steps()?;
            if self.is_closing && self.close()? {
                return Ok(());
            }
            let now = Instant::now();
            since = self
                .waits
                .iter()
                .map(|it| ((it.rank, it.what), *since.get(&(it.rank, it.what)).unwrap_or(&now)))
                .collect();
            let next_look = |wait: &Wait| {
                // Rank 0 gets twice the time, since it can tell which rank it waits for in turn.
                let (waited, limit) = (
                    now - since[&(wait.rank, wait.what)],
                    timeout.saturating_mul(1 + u32::from(wait.rank == 0)),
                );
                let left =
                    limit.checked_sub(waited).ok_or_else(|| too_late(&wait.to_string(), limit))?;
                Ok(if wait.is_urgent { pause_after(waited) } else { left })
            };
            let pauses = self.waits.iter().map(next_look).collect::<Result<Vec<_>>>()?;
            wake_at = pauses
                .into_iter()
                .chain(is_busy.then_some(Duration::ZERO))
                .min()
                .and_then(|it| now.checked_add(it));
        }
    }

    /// Waits for news from the application, takes it, and returns the timeout.
    fn receive(&mut self, deadline: Option<Instant>) -> Result<Duration> {
        let mut state = self.queue.wait(deadline, |state| std::mem::take(&mut state.has_news));
        self.declaration = self.declaration.take().or(state.declaration.take());
        self.unsent.append(&mut state.puts);
        self.times.extend(state.times.drain(..));
        (self.is_closing, self.has_waiters) = (state.is_closing, state.waiters > 0);
        state.failure.take().map_or(Ok(state.timeout), Err)
    }

    fn wait_for(&mut self, rank: usize, what: Awaited) {
        self.waits.push(Wait { rank, what, is_urgent: true });
    }

    /// Fails if a rank is closing the series although it has ended no more than so many steps.
    fn check_goes_past(&self, rank: usize, steps: u64) -> Result<()> {
        let status = self.run.status_of(rank)?.filter(|it| it.is_final && it.steps <= steps);
        status.map_or(Ok(()), |it| {
            Err(Error::new(
                Kind::Io,
                format!(
                    "rank {rank} has closed the series after {} steps, and rank {} has more",
                    it.steps, self.run.rank
                ),
            ))
        })
    }

    /// Takes the next steps towards the plan, and returns whether there is one.
    fn plan(&mut self) -> Result<bool> {
        let (run, Some(own), None) = (&self.run, &self.declaration, &self.duties) else {
            return Ok(self.duties.is_some());
        };
        let path = run.folder.join("plan");
        if self.declared.is_empty() {
            self.declared.push(own.to_json());
            (run.rank > 0)
                .then(|| run.post(&run.path_of(run.rank, "fields"), &self.declared[0].to_string()))
                .transpose()?;
        }
        while run.rank == 0
            && self.declared.len() < run.ranks
            && let Some(text) = run.read(&run.path_of(self.declared.len(), "fields"))?
        {
            self.declared.push(parse(text)?);
        }
        let plan = match run.rank {
            0 if self.declared.len() < run.ranks => None,
            0 => {
                let plan =
                    own.carry_out(&std::mem::take(&mut self.declared), &*self.files.store)?;
                (run.ranks > 1).then(|| run.post(&path, &plan.to_string())).transpose()?;
                Some(plan)
            }
            _ => run.read(&path)?.map(parse).transpose()?,
        };
        self.duties = plan.map(|plan| own.duties(run.rank, &plan));
        self.queue.update(|state| state.has_plan = self.duties.is_some());
        if self.duties.is_none() {
            let awaited = if run.rank == 0 { self.declared.len() } else { 0 };
            if run.status_of(awaited)?.is_some_and(|it| it.is_final)
                && !run.has(&path)?
                && !run.has(&run.path_of(awaited, "fields"))?
            {
                self.check_goes_past(awaited, 0)?;
            }
            self.wait_for(awaited, Awaited::Begun);
        }
        Ok(self.duties.is_some())
    }

    /// Posts the pieces of new puts, and writes some puts that have all theirs. Returns whether it has written any.
    fn write(&mut self) -> Result<bool> {
        // Small puts go together, so that their syncs do. A large one gives its memory back sooner on its own.
        const BATCH_BYTES: u64 = 64 << 20;
        const BATCH_PUTS: usize = 256;
        let (run, Some(Declaration { fields, .. }), Some(duties)) =
            (&self.run, &self.declaration, &self.duties)
        else {
            return Ok(false);
        };
        for put in std::mem::take(&mut self.unsent) {
            let (field, duties) = (&fields[put.field], &duties[put.field]);
            if !duties.sent.is_empty() {
                self.files.send_parts(run, field, duties, &put)?;
                self.posted.push((put.step, parts_path(run, run.rank, field, put.step)));
            }
            self.unwritten.push(put);
        }
        let (mut batch, mut bytes, mut lacking) = (Vec::new(), 0, None);
        for (at, put) in self.unwritten.iter().enumerate() {
            // A neighbour that lacks an earlier step lacks this one too.
            if bytes >= BATCH_BYTES
                || batch.len() == BATCH_PUTS
                || lacking.is_some_and(|(_, step)| step < put.step)
            {
                break;
            }
            let (field, senders) = (&fields[put.field], duties[put.field].received.keys());
            let is_missing = |&rank: &usize| {
                run.has(&parts_path(run, rank, field, put.step))
                    .map(|has| (!has).then_some(rank))
                    .transpose()
            };
            match senders.filter_map(is_missing).next().transpose()? {
                Some(rank) => _ = lacking.get_or_insert((rank, put.step)),
                None => {
                    batch.push(at);
                    bytes += duties[put.field].elements() * field.element.size() as u64;
                }
            }
        }
        let puts = batch.iter().map(|&at| &self.unwritten[at]);
        self.files
            .write_shards(run, puts.map(|put| (&fields[put.field], &duties[put.field], put)))?;
        batch
            .iter()
            .rev()
            .for_each(|&at| *self.written.entry(self.unwritten.remove(at).step).or_default() += 1);
        // The rest of a step that is never ended does not matter.
        if let Some((rank, step)) =
            lacking.filter(|&(_, step)| !self.is_closing || step < self.ended())
        {
            (step < self.ended()).then(|| self.check_goes_past(rank, step)).transpose()?;
            self.wait_for(rank, Awaited::Put(step));
        }
        Ok(!batch.is_empty())
    }

    fn ended(&self) -> u64 {
        self.committed + self.times.len() as u64
    }

    /// Notes the steps that are finished here, and commits them or learns of their commit.
    fn follow_steps(&mut self) -> Result<()> {
        let fields = self.declaration.as_ref().map_or(0, |it| it.fields.len());
        while self.duties.is_some()
            && self.finished < self.ended()
            && *self.written.get(&self.finished).unwrap_or(&0) == fields
        {
            self.written.remove(&self.finished);
            self.finished += 1;
        }
        if self.run.rank > 0 {
            self.report(false)?;
        }
        let committed = match self.run.rank {
            _ if self.committed == self.finished => return Ok(()),
            0 => self.commit()?,
            _ => self
                .run
                .status_of(0)?
                .map_or(self.committed, |status| status.steps.clamp(self.committed, self.finished)),
        };
        self.times.drain(..(committed - self.committed) as usize);
        self.committed = committed;
        self.report(false)?;
        self.queue.update(|state| state.committed = committed);
        self.posted
            .extract_if(.., |(step, _)| *step < committed)
            .for_each(|(_, path)| _ = std::fs::remove_file(path));
        if self.run.rank > 0 && committed < self.finished {
            self.check_goes_past(0, committed)?;
            self.waits.push(Wait {
                rank: 0,
                what: Awaited::Committed(committed),
                is_urgent: self.has_waiters || self.is_closing,
            });
        }
        Ok(())
    }

    /// As rank 0, commits the steps that all ranks have finished, and returns their number in all.
    fn commit(&mut self) -> Result<u64> {
        let mut whole = self.finished;
        for rank in 1..self.run.ranks {
            if self.statuses[rank].steps < whole {
                self.statuses[rank] = self.run.status_of(rank)?.unwrap_or(self.statuses[rank]);
            }
            let steps = self.statuses[rank].steps;
            if steps < whole {
                whole = steps;
                self.waits.retain(|wait| !matches!(wait.what, Awaited::Finished(_)));
                self.wait_for(rank, Awaited::Finished(steps));
            }
            if whole == self.committed {
                return self.check_goes_past(rank, steps).map(|()| whole);
            }
        }
        let times = &self.times.make_contiguous()[..(whole - self.committed) as usize];
        let fields = self.declaration.iter().flat_map(|it| &it.fields).map(|field| &*field.name);
        self.files.store.commit(self.committed, times, &Vec::from_iter(fields)).map(|()| whole)
    }

    fn report(&mut self, has_left: bool) -> Result<()> {
        let steps = if self.run.rank == 0 { self.committed } else { self.finished };
        let status = Status { steps, is_final: self.is_closing && steps == self.ended(), has_left };
        if std::mem::replace(&mut self.reported, status) == status {
            Ok(())
        } else {
            self.run.report(status)
        }
    }

    /// Leaves the run once its steps are committed, and returns whether it has. Rank 0 is the last to leave.
    fn close(&mut self) -> Result<bool> {
        let is_done =
            self.committed == self.ended() && self.declaration.is_some() == self.duties.is_some();
        self.report(is_done && self.run.rank > 0)?;
        for rank in (1..self.statuses.len()).filter(|_| is_done) {
            if !self.statuses[rank].has_left {
                self.statuses[rank] = self.run.status_of(rank)?.unwrap_or(self.statuses[rank]);
            }
            if !self.statuses[rank].has_left {
                self.wait_for(rank, Awaited::Closed);
                return Ok(false);
            }
        }
        Ok(is_done)
    }
}
