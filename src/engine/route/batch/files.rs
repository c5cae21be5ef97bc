//! A batch's files: open ones, or paths that the workers open and close as they get to them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::layout::{BatchLayout, FileFacts};
use super::paths::{PathFiles, PathOptions};
use crate::engine::file::File;
use crate::engine::route::cufile::may_use_cufile;
use crate::error::Result;
use crate::storage::{Direction, PosixFile, Store};

/// A batch's files, as the caller named them.
pub(crate) enum BatchFiles {
    Files(Vec<Arc<File>>),
    Paths(Arc<[Box<Path>]>, Arc<PathOptions>),
}

/// A batch's files, as one run of the batch uses them.
pub(crate) enum BatchStores {
    Open(Vec<Arc<Store>>),
    ByPath(PathFiles),
}

impl BatchFiles {
    /// Returns what the batch's layout must know of the files.
    pub fn facts(&self, direction: Direction) -> Result<FileFacts> {
        let is_write = direction == Direction::Write;
        let identities = if is_write { self.distinct_files()? } else { Vec::new() };
        let names = match self {
            Self::Files(files) => files.iter().map(|file| Path::new(file.name()).into()).collect(),
            Self::Paths(paths, _) => paths.clone(),
        };
        Ok(FileFacts { names, identities, are_paths: matches!(self, Self::Paths(..)) })
    }

    /// Returns the open files, of which a batch of paths has none.
    pub fn handles(&self) -> &[Arc<File>] {
        if let Self::Files(files) = self { files } else { &[] }
    }

    /// Returns, for each source, the first source that is known to be the same file.
    fn distinct_files(&self) -> Result<Vec<u32>> {
        let mut first = HashMap::new();
        match self {
            Self::Files(files) => (files.iter().zip(0..))
                .map(|(file, source)| {
                    let identity = file.storage()?.local().map(PosixFile::identity);
                    Ok(identity.map_or(source, |identity| *first.entry(identity).or_insert(source)))
                })
                .collect(),
            Self::Paths(paths, _) => Ok((0..paths.len() as u32).collect()),
        }
    }

    /// Returns the files for one run, and whether any of them may go through cuFile.
    pub fn stores(
        &self,
        layout: &BatchLayout,
        wants_cufile: bool,
        on_stream: bool,
    ) -> Result<(BatchStores, bool)> {
        match self {
            Self::Files(files) => {
                let store = |file: &Arc<File>| file.storage().map_err(|it| it.during(file.name()));
                let open = files.iter().map(store).collect::<Result<Vec<_>>>()?;
                let uses_cufile =
                    wants_cufile && open.iter().any(|file| file.device_route().cufile.is_some());
                Ok((BatchStores::Open(open), uses_cufile))
            }
            Self::Paths(_, options) => {
                // Opening a file for cuFile calls CUDA, which a request on a stream must not do.
                let uses_cufile = wants_cufile && !on_stream && may_use_cufile(options.compat_mode);
                let paths = PathFiles::new(layout, options.clone(), uses_cufile)?;
                Ok((BatchStores::ByPath(paths), uses_cufile))
            }
        }
    }
}
