//! Collecting and checking a batch's items.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::call::BatchCall;
use super::files::BatchFiles;
use super::layout::{BatchLayout, Item};
use super::paths::PathRules;
use crate::cuda::{Location, Locator};
use crate::engine::checks::{locate, refuse_appending};
use crate::engine::context::Context;
use crate::engine::file::File;
use crate::engine::options::{FileOptions, IoOptions, RequestOrder};
use crate::engine::plan::TaskSizes;
use crate::error::{Error, Result, try_with_capacity};
use crate::storage::remote::{as_url, display_path};
use crate::storage::{Direction, OpenMode, Piece};

pub const MOST_ITEMS: usize = 1 << 25;

pub struct BatchBuilder {
    direction: Direction,
    items: Vec<Item>,
    locator: Locator,
    locations: Vec<Location>,
    /// None for a batch of open files.
    rules: Option<PathRules>,
    /// For each source.
    files: Vec<Arc<File>>,
    modes: Vec<OpenMode>,
    by_handle: HashMap<*const File, u32>,
    paths: Vec<Box<Path>>,
    by_path: HashMap<OsString, u32>,
}

impl BatchBuilder {
    pub fn of_files(direction: Direction, count: usize) -> Result<Self> {
        if count > MOST_ITEMS {
            return Err(Error::invalid(format!(
                "{count} items are more than the limit of {MOST_ITEMS}"
            ))
            .with_remedy("split them into several batches"));
        }
        let (locator, locations, files, modes, by_handle, paths, by_path) = Default::default();
        Ok(Self {
            direction,
            items: try_with_capacity(count)?,
            locator,
            locations,
            rules: None,
            files,
            modes,
            by_handle,
            paths,
            by_path,
        })
    }

    pub fn of_paths(
        direction: Direction,
        count: usize,
        mode: &str,
        options: &FileOptions,
    ) -> Result<Self> {
        let rules = PathRules::new(mode, options)?;
        refuse_appending(direction, rules.mode)?;
        if direction == Direction::Write && !rules.mode.writes() {
            return Err(Error::invalid(format!("the mode {mode:?} is for reading only"))
                .with_remedy("use r+ or w"));
        }
        Ok(Self { rules: Some(rules), ..Self::of_files(direction, count)? })
    }

    #[inline]
    pub fn add_file(&mut self, file: &Arc<File>, piece: Piece) -> Result<()> {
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

    pub fn add_path(&mut self, path: &Path, piece: Piece) -> Result<()> {
        let rules = self.rules.as_ref().expect("it is a batch of paths");
        let (mode, next) = (rules.mode, self.paths.len() as u32);
        let last = self
            .items
            .last()
            .map(|item| item.source)
            .filter(|&source| self.paths[source as usize].as_os_str() == path);
        let source = last.unwrap_or_else(|| *self.by_path.entry(rules.key(path)).or_insert(next));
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
        self.items.push(Item { piece, source, location: location as u32 });
        Ok(())
    }

    pub(super) fn finish(self, options: IoOptions) -> Result<BatchCall> {
        // With one remote file, all of it runs on the workers for those.
        let (context, files) = match self.rules {
            Some(rules) => {
                let is_remote = self.paths.iter().any(|path| as_url(path).is_some());
                let context =
                    if is_remote { rules.context.for_remote_files() } else { &rules.context };
                (context.clone(), BatchFiles::Paths(self.paths.into(), Arc::new(rules)))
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
        let sizes = TaskSizes::of(
            &settings,
            self.direction,
            matches!(options.order, RequestOrder::OnStream(_)),
        );
        let facts = files.facts(self.direction)?;
        let layout =
            BatchLayout::new(self.direction, self.items, self.locations, facts, sizes, &settings)?;
        Ok(BatchCall { context, settings, layout: Arc::new(layout), files })
    }
}
