//! Turns sequential writes into the parts of an object that appears only when it is complete.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{MultipartId, PutMode, PutPayload, PutResult};
use tokio::task::AbortHandle;

use super::adapter::from_store_error;
use super::cloud::CloudClient;
use super::object::RemoteObject;
use super::part_sizes::PartSizes;
use super::retry::{RetryControl, task_result};
use crate::error::{Error, Kind, Native, Result};
use crate::process::Generation;
use crate::storage::OpenMode;
use crate::sync::lock;

/// The limit on the bytes of all parts in flight, unless one part alone has more.
const MAX_IN_FLIGHT: usize = 128 << 20;

/// An object that is being written: in one PUT if it is small, and otherwise in parts.
pub(crate) struct Upload {
    target: Target,
    part_sizes: PartSizes,
    generation: Generation,
    size: AtomicU64,
    state: Mutex<State>,
}

#[derive(Clone)]
struct Target {
    object: Arc<RemoteObject>,
    path: Path,
    /// The parts' own control, since parts outlive the writes that fill them.
    retry: RetryControl,
}

#[derive(Default)]
struct State {
    /// The bytes of the next part.
    buffer: Vec<u8>,
    /// A conditional write goes in one request, since not every store has conditions for parts.
    mode: PutMode,
    id: Option<MultipartId>,
    stored: Vec<PartId>,
    in_flight: VecDeque<Part>,
    /// Why the upload takes no more bytes.
    end: Option<Error>,
}

impl State {
    fn next_part(&self) -> usize {
        self.stored.len() + self.in_flight.len()
    }
}

struct Part {
    size: usize,
    task: AbortHandle,
    result: Shared<BoxFuture<'static, Result<PartId>>>,
}

impl Target {
    async fn call<T, F>(&self, operation: impl Fn(Arc<CloudClient>) -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let _permit = self.retry.permit().await;
        let attempt = || async { operation(self.object.cloud()?).await.map_err(from_store_error) };
        self.object.call(attempt).await
    }

    async fn begin(self) -> Result<MultipartId> {
        let path = &self.path;
        self.call(|cloud| async move { cloud.client().create_multipart(path).await }).await
    }

    async fn put_part(self, id: MultipartId, index: usize, bytes: PutPayload) -> Result<PartId> {
        let (path, id, bytes) = (&self.path, &id, &bytes);
        self.call(
            |cloud| async move { cloud.client().put_part(path, id, index, bytes.clone()).await },
        )
        .await
    }

    async fn put(self, bytes: PutPayload, mode: PutMode) -> Result<PutResult> {
        let (path, bytes, mode) = (&self.path, &bytes, &mode);
        self.call(|cloud| async move {
            cloud.client().put_opts(path, bytes.clone(), mode.clone().into()).await
        })
        .await
    }

    async fn complete(self, id: MultipartId, parts: Vec<PartId>) -> Result<PutResult> {
        let (path, id, parts) = (&self.path, &id, &parts);
        self.call(|cloud| async move {
            cloud.client().complete_multipart(path, id, parts.clone()).await
        })
        .await
    }

    async fn abort(self, id: MultipartId) -> Result<()> {
        let (path, id) = (&self.path, &id);
        self.call(|cloud| async move { cloud.client().abort_multipart(path, id).await }).await
    }
}

impl Upload {
    /// Prepares an upload, without any request. Fails unless `mode` replaces a whole object in a store.
    pub fn new(object: &Arc<RemoteObject>, mode: OpenMode, retry: &RetryControl) -> Result<Self> {
        let Some(key) = object.key().filter(|_| object.url().query().is_none()) else {
            let problem = format!("a file of {} can only be read", object.endpoint.name());
            return Err(Error::invalid(problem).with_remedy("write to s3://, gs:// or az://"));
        };
        if mode.reads() || mode.is_exclusive() || !mode.truncates() {
            return Err(Error::invalid("an object can only be read, or replaced as a whole")
                .with_remedy("use mode r or w, without KVIKIO_OPEN_NO_TRUNCATE"));
        }
        let path = Path::parse(key).ok().filter(|path| path.as_ref() == key && !key.is_empty());
        let problem = "a key that is written must have text around each slash";
        let path = path.ok_or_else(|| Error::invalid(problem))?;
        let target = Target { object: object.clone(), path, retry: retry.detached() };
        Ok(Self {
            target,
            part_sizes: PartSizes::choose(object, retry.settings())?,
            generation: Generation::current(),
            size: 0.into(),
            state: Mutex::default(),
        })
    }

    /// Returns false in a child that was forked after the upload began.
    pub fn is_own(&self) -> bool {
        self.generation.is_current()
    }

    /// Returns the number of bytes written so far.
    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    /// Runs `action` under the lock. After one step has failed, every later step gives the same error.
    fn step(&self, action: impl FnOnce(&mut State) -> Result<()>) -> Result<()> {
        let mut state = self.lock_state()?;
        state.end.clone().map_or(Ok(()), Err)?;
        action(&mut state).inspect_err(|error| state.end = Some(error.clone()))
    }

    fn lock_state(&self) -> Result<MutexGuard<'_, State>> {
        let refusal =
            || Error::unavailable("the upload is that of the process that forked this one");
        self.is_own().then(|| lock(&self.state)).ok_or_else(refusal)
    }

    /// Sets the condition for storing the object. Call this before the first write.
    pub fn set_mode(&self, mode: PutMode) -> Result<()> {
        self.lock_state().map(|mut state| state.mode = mode)
    }

    /// Appends `bytes`, and sends each part that is full. `offset` must be the size so far.
    pub fn write(&self, offset: u64, mut bytes: &[u8], retry: &RetryControl) -> Result<()> {
        self.step(|state| {
            let next = self.size();
            if offset != next {
                return Err(Error::invalid(format!(
                    "an object is written in order: the next offset is {next}, not {offset}"
                )));
            }
            let no_memory = |_| Error::from_errno(libc::ENOMEM);
            while !bytes.is_empty() {
                let is_in_parts = state.mode == PutMode::Overwrite;
                let full = if is_in_parts {
                    self.part_sizes.of_part(state.next_part())?
                } else {
                    usize::MAX
                };
                if state.buffer.len() == full {
                    self.send_part(state, retry)?;
                    state.buffer.try_reserve_exact(full).map_err(no_memory)?;
                    continue;
                }
                let now;
                (now, bytes) = bytes.split_at(bytes.len().min(full - state.buffer.len()));
                state.buffer.try_reserve(now.len()).map_err(no_memory)?;
                state.buffer.extend_from_slice(now);
                self.size.fetch_add(now.len() as u64, Relaxed);
            }
            Ok(())
        })
    }

    /// Waits until at most `bytes` are in flight. Interrupting `retry` ends the wait, but not the parts.
    fn wait_for_parts(&self, state: &mut State, bytes: usize, retry: &RetryControl) -> Result<()> {
        while let Some(part) = state.in_flight.front() {
            let total: usize = state.in_flight.iter().map(|part| part.size).sum();
            if total <= bytes && !part.task.is_finished() {
                break;
            }
            // After an interruption the part stays listed, so that the abort waits for it.
            let (result, number) = (retry.block_on(part.result.clone()), state.stored.len() + 1);
            let stored = result.map_err(|error| error.during(format!("upload part {number}")))?;
            state.stored.push(stored);
            state.in_flight.pop_front();
        }
        Ok(())
    }

    fn send_part(&self, state: &mut State, retry: &RetryControl) -> Result<()> {
        let (target, size) = (self.target.clone(), state.buffer.len());
        if state.id.is_none() {
            let begun = retry.block_on(target.clone().begin());
            state.id = Some(begun.map_err(|error| error.during("begin the upload"))?);
        }
        self.wait_for_parts(state, MAX_IN_FLIGHT.saturating_sub(size), retry)?;
        let (id, index) = (state.id.clone().unwrap_or_default(), state.next_part());
        let bytes = PutPayload::from(std::mem::take(&mut state.buffer));
        let running = self.target.retry.spawn(target.put_part(id, index, bytes))?;
        let (task, result) = (running.abort_handle(), running.map(task_result).boxed().shared());
        state.in_flight.push_back(Part { size, task, result });
        Ok(())
    }

    /// Waits until every part that has been sent is stored.
    pub fn flush(&self) -> Result<()> {
        self.step(|state| self.wait_for_parts(state, 0, &self.target.retry))
    }

    fn complete(&self, state: &mut State, retry: &RetryControl) -> Result<()> {
        let target = self.target.clone();
        let Some(id) = state.id.clone() else {
            let bytes = PutPayload::from(std::mem::take(&mut state.buffer));
            return retry.block_on(target.put(bytes, state.mode.clone())).map(drop);
        };
        self.send_part(state, retry)?;
        self.wait_for_parts(state, 0, retry)?;
        let parts = std::mem::take(&mut state.stored);
        let (is_equal, completed) =
            (self.part_sizes.are_equal(parts.len()), retry.block_on(target.complete(id, parts)));
        completed.map_err(|error| match error.during("complete the upload") {
            gone if gone.kind == Kind::NotFound => {
                gone.with_remedy("an attempt whose reply was lost may have completed it")
            }
            refusal if !is_equal && refusal.native == Native::Http(400) => refusal
                .with_remedy("for a store that needs equal parts, set KVIKIO_UPLOAD_PART_SIZE"),
            error => error,
        })?;
        state.id = None;
        Ok(())
    }

    /// Completes the object if `is_wanted`. Otherwise, or after a failure, aborts the upload.
    pub fn finish(&self, is_wanted: bool, retry: &RetryControl) -> Result<()> {
        if !is_wanted && !self.is_own() {
            return Ok(());
        }
        let completed =
            if is_wanted { self.step(|state| self.complete(state, retry)) } else { Ok(()) };
        let ended = Error::new(Kind::Cancelled, "the upload has ended");
        self.target.retry.interrupt(&ended);
        let closed = State { end: Some(ended), ..State::default() };
        let State { id, in_flight, .. } = std::mem::replace(&mut *self.lock_state()?, closed);
        let Some(id) = id else { return completed };
        let target = Target { retry: self.target.retry.detached(), ..self.target.clone() };
        let aborted = target.retry.clone().block_on(async move {
            // A part that arrived after the abort would stay, and be paid for.
            join_all(in_flight.into_iter().map(|part| part.result)).await;
            target.abort(id).await
        });
        aborted.unwrap_or_else(|error| {
            log::warn!("parts of {} remain: {error}", self.target.object.name)
        });
        completed
    }
}
