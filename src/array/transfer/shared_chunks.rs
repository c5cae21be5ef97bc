//! Chunks that several tasks have a slice of, and that turn out to need decoding as a whole.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use crate::array::description::Shape;
use crate::error::Result;
use crate::storage::Store;
use crate::sync::lock;

/// A chunk's tasks follow each other, so only the latest chunks are needed again.
const KEPT: usize = 2;

type LazyChunk = OnceLock<Result<Arc<Store>>>;

/// The latest such chunks of one request, each with its source's id and its position.
#[derive(Default)]
pub(crate) struct SharedChunks(Mutex<VecDeque<(u64, Shape, Arc<LazyChunk>)>>);

impl SharedChunks {
    /// Returns a decoded chunk. Only the first task to ask for it calls `decode`.
    pub fn get(
        &self,
        source: u64,
        chunk: &Shape,
        decode: impl FnOnce() -> Result<Arc<Store>>,
    ) -> Result<Arc<Store>> {
        let mut latest = lock(&self.0);
        let found =
            latest.iter().find(|it| (it.0, &it.1) == (source, chunk)).map(|it| it.2.clone());
        let lazy = found.unwrap_or_else(|| {
            latest.truncate(KEPT - 1);
            latest.push_front((source, chunk.clone(), Arc::default()));
            latest[0].2.clone()
        });
        drop(latest);
        lazy.get_or_init(decode).clone()
    }
}
