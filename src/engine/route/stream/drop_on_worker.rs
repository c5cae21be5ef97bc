//! Sharing a value whose drop calls CUDA with threads that must not.

use std::ops::Deref;
use std::sync::Arc;

use crate::engine::request::WorkerPool;

/// A shared reference. If it is the last one, a worker drops the value.
pub(crate) struct DropOnWorker<T: Send + Sync + 'static> {
    value: Option<Arc<T>>,
    workers: Arc<WorkerPool>,
}

impl<T: Send + Sync> DropOnWorker<T> {
    /// Wraps a reference whose value `workers` may have to drop.
    pub fn new(value: Arc<T>, workers: &Arc<WorkerPool>) -> Self {
        Self { value: Some(value), workers: workers.clone() }
    }

    /// Returns a plain reference, which must be dropped before some `DropOnWorker` of the value is.
    pub fn share(&self) -> Arc<T> {
        self.value.clone().expect("held until dropped")
    }
}

impl<T: Send + Sync> Clone for DropOnWorker<T> {
    fn clone(&self) -> Self {
        Self::new(self.share(), &self.workers)
    }
}

impl<T: Send + Sync> Deref for DropOnWorker<T> {
    type Target = T;
    fn deref(&self) -> &T {
        self.value.as_ref().expect("held until dropped")
    }
}

impl<T: Send + Sync> Drop for DropOnWorker<T> {
    fn drop(&mut self) {
        if let Some(last) = self.value.take().and_then(Arc::into_inner) {
            self.workers.run(move || drop(last));
        }
    }
}
