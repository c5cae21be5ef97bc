//! Sequential writes, as the parts of an object that appears only when it is whole.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{MultipartId, PutMode, PutPayload};
use tokio::task::AbortHandle;

use super::bridge::from_store;
use super::cloud::Uploads;
use super::object::Object;
use super::retry::{RetryControl, joined};
use crate::error::{Error, Kind, Result};
use crate::process::Generation;
use crate::storage::OpenMode;
use crate::sync::lock;

/// The most bytes in the parts that are on their way, unless one alone has more.
const IN_FLIGHT: usize = 128 << 20;

/// A store takes 10,000 parts, and these sizes reach its largest object with those.
fn part_size(index: usize) -> usize {
    (8 << 20) << (index / 1000).min(9)
}

pub struct Upload {
    target: Target,
    born_in: Generation,
    size: AtomicU64,
    state: Mutex<State>,
}

#[derive(Clone)]
struct Target {
    object: Arc<Object>,
    path: Path,
    /// The parts' own, since they wait_with_callbacks the writes that fill them.
    retry: RetryControl,
}

#[derive(Default)]
struct State {
    filling: Vec<u8>,
    /// With a condition, the object goes in one request: not every store has those for parts.
    mode: PutMode,
    id: Option<MultipartId>,
    stored: Vec<PartId>,
    on_their_way: VecDeque<Part>,
    /// Why it takes no more bytes.
    end: Option<Error>,
}

struct Part {
    size: usize,
    task: AbortHandle,
    result: Shared<BoxFuture<'static, Result<PartId>>>,
}

impl Target {
    async fn call<'a, T, F>(
        &'a self,
        operation: impl Fn(&'a dyn Uploads, &'a Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let (store, _permit) = (self.object.cloud()?.uploads(), self.retry.permit().await);
        let attempt = || async { operation(store, &self.path).await.map_err(from_store) };
        self.object.with_fresh_credentials(attempt).await
    }
}

impl Upload {
    pub fn new(object: &Arc<Object>, mode: OpenMode, retry: &RetryControl) -> Result<Self> {
        let Some((_, key)) = object.bucket.as_ref().filter(|_| object.url.query().is_none()) else {
            return Err(Error::invalid(format!(
                "a file of {} can only be read",
                object.endpoint.name()
            ))
            .with_remedy("write to s3://, gs:// or az://"));
        };
        if mode.reads() || mode.is_exclusive() || !mode.truncates() {
            return Err(Error::invalid("an object can only be read, or replaced as a whole")
                .with_remedy("use mode r or w, without KVIKIO_OPEN_NO_TRUNCATE"));
        }
        let path = Path::parse(key).ok().filter(|path| path.as_ref() == key && !key.is_empty());
        let path = path.ok_or_else(|| {
            Error::invalid("a key that is written must have text around each slash")
        })?;
        let target = Target { object: object.clone(), path, retry: retry.detached() };
        Ok(Self { target, born_in: Generation::current(), size: 0.into(), state: Mutex::default() })
    }

    pub fn is_own(&self) -> bool {
        self.born_in.is_current()
    }

    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    /// After one failure, every later step gives that.
    fn step(&self, action: impl FnOnce(&mut State) -> Result<()>) -> Result<()> {
        let mut state = self.own_state()?;
        state.end.clone().map_or(Ok(()), Err)?;
        action(&mut state).inspect_err(|error| state.end = Some(error.clone()))
    }

    fn own_state(&self) -> Result<MutexGuard<'_, State>> {
        let refusal =
            || Error::unavailable("the upload is that of the process that forked this one");
        self.is_own().then(|| lock(&self.state)).ok_or_else(refusal)
    }

    /// Comes before the first write.
    pub fn set_mode(&self, mode: PutMode) -> Result<()> {
        self.own_state().map(|mut state| state.mode = mode)
    }

    pub fn write(&self, offset: u64, mut bytes: &[u8], retry: &RetryControl) -> Result<()> {
        self.step(|state| {
            if offset != self.size() {
                let next = self.size();
                return Err(Error::invalid(format!(
                    "an object is written in order: the next offset is {next}, not {offset}"
                )));
            }
            while !bytes.is_empty() {
                let is_in_parts = state.mode == PutMode::Overwrite;
                let full = if is_in_parts {
                    part_size(state.stored.len() + state.on_their_way.len())
                } else {
                    usize::MAX
                };
                if state.filling.len() == full {
                    self.send_part(state, retry)?;
                    state.filling.reserve_exact(full);
                    continue;
                }
                let now;
                (now, bytes) = bytes.split_at(bytes.len().min(full - state.filling.len()));
                state
                    .filling
                    .try_reserve(now.len())
                    .map_err(|_| Error::from_errno(libc::ENOMEM))?;
                state.filling.extend_from_slice(now);
                self.size.fetch_add(now.len() as u64, Relaxed);
            }
            Ok(())
        })
    }

    /// Waits, under `retry`, until at most `bytes` are on their way.
    fn wait_for_parts(&self, state: &mut State, bytes: usize, retry: &RetryControl) -> Result<()> {
        while let Some(part) = state.on_their_way.front() {
            let total: usize = state.on_their_way.iter().map(|part| part.size).sum();
            if total <= bytes && !part.task.is_finished() {
                break;
            }
            // After an interruption it stays listed, for the abort to wait for.
            let (stored, number) = (retry.block_on(part.result.clone()), state.stored.len() + 1);
            state
                .stored
                .push(stored.map_err(|error| error.during(format!("upload part {number}")))?);
            state.on_their_way.pop_front();
        }
        Ok(())
    }

    fn send_part(&self, state: &mut State, retry: &RetryControl) -> Result<()> {
        let (target, size) = (self.target.clone(), state.filling.len());
        if state.id.is_none() {
            let target = target.clone();
            let begun = retry.block_on(async move {
                target.call(|store, path| store.create_multipart(path)).await
            });
            state.id = Some(begun.map_err(|error| error.during("begin the upload"))?);
        }
        self.wait_for_parts(state, IN_FLIGHT.saturating_sub(size), retry)?;
        let (id, index) =
            (state.id.clone().unwrap_or_default(), state.stored.len() + state.on_their_way.len());
        let bytes = PutPayload::from(std::mem::take(&mut state.filling));
        let part = async move {
            target.call(|store, path| store.put_part(path, &id, index, bytes.clone())).await
        };
        let running = self.target.retry.spawn(part)?;
        let (task, result) = (running.abort_handle(), running.map(joined).boxed().shared());
        state.on_their_way.push_back(Part { size, task, result });
        Ok(())
    }

    pub fn settle(&self) -> Result<()> {
        self.step(|state| self.wait_for_parts(state, 0, &self.target.retry))
    }

    fn complete(&self, state: &mut State, retry: &RetryControl) -> Result<()> {
        let target = self.target.clone();
        let Some(id) = state.id.clone() else {
            let (bytes, mode) =
                (PutPayload::from(std::mem::take(&mut state.filling)), state.mode.clone());
            return retry.block_on(async move {
                target
                    .call(|store, path| store.put_opts(path, bytes.clone(), mode.clone().into()))
                    .await
                    .map(drop)
            });
        };
        self.send_part(state, retry)?;
        self.wait_for_parts(state, 0, retry)?;
        let parts = std::mem::take(&mut state.stored);
        let completed = retry.block_on(async move {
            target.call(|store, path| store.complete_multipart(path, &id, parts.clone())).await
        });
        completed.map_err(|error| match error.during("complete the upload") {
            gone if gone.kind == Kind::NotFound => {
                gone.with_remedy("an attempt whose reply was lost may have completed it")
            }
            error => error,
        })?;
        state.id = None;
        Ok(())
    }

    pub fn finish(&self, is_wanted: bool, retry: &RetryControl) -> Result<()> {
        if !is_wanted && !self.is_own() {
            return Ok(());
        }
        let completed =
            if is_wanted { self.step(|state| self.complete(state, retry)) } else { Ok(()) };
        let ended = Error::new(Kind::Cancelled, "the upload has ended");
        self.target.retry.interrupt(&ended);
        let State { id, on_their_way, .. } = std::mem::replace(
            &mut *self.own_state()?,
            State { end: Some(ended), ..State::default() },
        );
        let Some(id) = id else { return completed };
        let target = Target { retry: self.target.retry.detached(), ..self.target.clone() };
        let aborted = target.retry.clone().block_on(async move {
            // A part that arrived after the abort would stay, and be paid for.
            join_all(on_their_way.into_iter().map(|part| part.result)).await;
            target.call(|store, path| store.abort_multipart(path, &id)).await
        });
        aborted.unwrap_or_else(|error| {
            log::warn!("parts of {} remain: {error}", self.target.object.name)
        });
        completed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_that_s3_allows_hold_its_largest_object() {
        assert!((0..10_000).map(part_size).sum::<usize>() >= 5 << 40);
        assert!((0..20_000).map(part_size).all(|size| (5 << 20..=5 << 30).contains(&size)));
    }
}
