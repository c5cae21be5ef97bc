//! Collecting and checking a batch's items.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::call::BatchCall;
use super::files::BatchFiles;
use super::layout::{BatchLayout, Item};
use super::paths::PathOptions;
use crate::cuda::{Location, Locator};
use crate::engine::checks::{locate, refuse_appending};
use crate::engine::context::Context;
use crate::engine::file::File;
use crate::engine::options::{FileOptions, IoOptions, RequestOrder};
use crate::engine::plan::TaskSizes;
use crate::error::{Error, Result, try_with_capacity};
use crate::storage::remote::{as_url, display_path};
use crate::storage::{Direction, OpenMode, Piece};

/// The most items in one batch.
pub(crate) const MAX_ITEMS: usize = 1 << 25;

/// Collects and checks a batch's items, and numbers their files. A file's number is its `source`.
#[derive(Default)]
pub(crate) struct BatchBuilder {
    direction: Direction,
    items: Vec<Item>,
    locator: Locator,
    locations: Vec<Location>,
    /// Memory that is known to be of the same kind as the last item's.
    known: Range<usize>,
    /// None for a batch of open files.
    path_options: Option<PathOptions>,
    /// The open files, by source. A batch of paths has `paths` instead.
    files: Vec<Arc<File>>,
    modes: Vec<OpenMode>,
    by_handle: HashMap<*const File, u32>,
    paths: Vec<Box<Path>>,
    by_path: HashMap<OsString, u32>,
}

impl BatchBuilder {
    /// Starts a batch of `count` items on open files.
    pub fn of_files(direction: Direction, count: usize) -> Result<Self> {
        if count > MAX_ITEMS {
            let problem = format!("{count} items are more than the limit of {MAX_ITEMS}");
            return Err(Error::invalid(problem).with_remedy("split them into several batches"));
        }
        Ok(Self { direction, items: try_with_capacity(count)?, ..Self::default() })
    }

    /// Starts a batch of `count` items on paths, which the workers will open with `mode`.
    pub fn of_paths(
        direction: Direction,
        count: usize,
        mode: &str,
        options: &FileOptions,
    ) -> Result<Self> {
        let path_options = PathOptions::new(mode, options)?;
        refuse_appending(direction, path_options.mode)?;
        if direction == Direction::Write && !path_options.mode.writes() {
            return Err(Error::invalid(format!("the mode {mode:?} is for reading only"))
                .with_remedy("use r+ or w"));
        }
        Ok(Self { path_options: Some(path_options), ..Self::of_files(direction, count)? })
    }

    /// Checks and adds an item of a batch of open files.
    #[inline(always)]
    pub fn add_file(&mut self, file: &Arc<File>, piece: Piece) -> Result<()> {
        // Most items pass all checks for the same reasons as the one before.
        let Range { start, end } = self.known;
        if let Some(&last) = self.items.last()
            && Arc::ptr_eq(&self.files[last.source as usize], file)
            && (start.max(1)..end).contains(&piece.address)
            && (1..=end - piece.address).contains(&piece.size)
            && (piece.offset | piece.size as u64) < 1 << 62
        {
            self.items.push(Item { piece, ..last });
            return Ok(());
        }
        self.add_other_file(file, piece)
    }

    #[inline(never)]
    fn add_other_file(&mut self, file: &Arc<File>, piece: Piece) -> Result<()> {
        let last = self.items.last().map(|item| item.source);
        let last = last.filter(|&source| Arc::ptr_eq(&self.files[source as usize], file));
        let mut add = || {
            let source = last.or_else(|| self.by_handle.get(&Arc::as_ptr(file)).copied());
            let source = source.map_or_else(|| self.new_source(file), Ok)?;
            self.add(source, self.modes[source as usize], piece)
        };
        add()
            .map_err(|error| error.during(format!("item {}, of {}", self.items.len(), file.name())))
    }

    fn new_source(&mut self, file: &Arc<File>) -> Result<u32> {
        let (source, mode) = (self.files.len() as u32, file.storage()?.mode());
        refuse_appending(self.direction, mode)?;
        self.files.push(file.clone());
        self.modes.push(mode);
        self.by_handle.insert(Arc::as_ptr(file), source);
        Ok(source)
    }

    /// Checks and adds an item of a batch of paths.
    pub fn add_path(&mut self, path: &Path, piece: Piece) -> Result<()> {
        let path_options = self.path_options.as_ref().expect("it is a batch of paths");
        let (mode, next) = (path_options.mode, self.paths.len() as u32);
        let last = self.items.last().map(|item| item.source);
        let last = last.filter(|&source| self.paths[source as usize].as_os_str() == path);
        let source =
            last.unwrap_or_else(|| *self.by_path.entry(path_options.key(path)).or_insert(next));
        if source == next {
            self.paths.push(path.into());
        }
        self.add(source, mode, piece).map_err(|error| {
            error.during(format!("item {}, of {}", self.items.len(), display_path(path)))
        })
    }

    #[inline(always)]
    fn add(&mut self, source: u32, mode: OpenMode, piece: Piece) -> Result<()> {
        let found = locate(&mut self.locator, self.direction, mode, piece)?;
        let location =
            self.locations.iter().position(|known| *known == found).unwrap_or_else(|| {
                self.locations.push(found);
                self.locations.len() - 1
            });
        self.known = if piece.size > 0 { self.locator.known() } else { 0..0 };
        self.items.push(Item { piece, source, location: location as u32 });
        Ok(())
    }

    /// Sorts the items, checks them for overlap, and groups them into tasks.
    pub(super) fn finish(self, options: IoOptions) -> Result<BatchCall> {
        // If any file is remote, the whole batch runs on the workers for remote files.
        let (context, files) = match self.path_options {
            Some(path_options) => {
                let is_remote = self.paths.iter().any(|path| as_url(path).is_some());
                let context = if is_remote {
                    path_options.context.for_remote_files()
                } else {
                    &path_options.context
                };
                (context.clone(), BatchFiles::Paths(self.paths.into(), Arc::new(path_options)))
            }
            None => {
                let remote = self.files.iter().find(|file| file.context.settings().is_remote);
                let first = remote.or(self.files.first());
                let context =
                    if let Some(file) = first { &file.context } else { Context::global()? };
                (context.clone(), BatchFiles::Files(self.files))
            }
        };
        let settings = options.settings(&context);
        let on_stream = matches!(options.order, RequestOrder::OnStream(_));
        let sizes = TaskSizes::of(&settings, self.direction, on_stream);
        let facts = files.facts(self.direction)?;
        let layout =
            BatchLayout::new(self.direction, self.items, self.locations, facts, sizes, &settings)?;
        Ok(BatchCall { context, settings, layout: Arc::new(layout), files })
    }
}
