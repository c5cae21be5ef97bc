//! A batch's files: open ones, or paths that the workers open and close as they get to them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::layout::{BatchLayout, FileFacts};
use super::paths::{PathRules, Paths};
use crate::engine::file::File;
use crate::error::Result;
use crate::storage::{Direction, PosixFile, Store};

/// As the caller named them.
pub enum BatchFiles {
    Files(Vec<Arc<File>>),
    Paths(Arc<[Box<Path>]>, Arc<PathRules>),
}

/// As one run of the batch uses them.
pub struct Sources {
    pub files: Files,
    pub may_use_cufile: bool,
}

pub enum Files {
    Open(Vec<Arc<Store>>),
    ByPath(Paths),
}

impl BatchFiles {
    /// Returns what the batch's layout must know of the files.
    pub fn facts(&self, direction: Direction) -> Result<FileFacts> {
        let identities =
            if direction == Direction::Write { self.distinct_files()? } else { Vec::new() };
        Ok(FileFacts {
            names: self.names(),
            identities,
            are_paths: matches!(self, Self::Paths(..)),
        })
    }

    fn names(&self) -> Arc<[Box<Path>]> {
        match self {
            Self::Files(files) => files.iter().map(|file| Path::new(file.name()).into()).collect(),
            Self::Paths(paths, _) => paths.clone(),
        }
    }

    /// Returns the open files, of which a batch of paths has none.
    pub fn handles(&self) -> &[Arc<File>] {
        if let Self::Files(files) = self { files } else { &[] }
    }

    /// For each source, the first that is known to be the same file.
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

    pub fn sources(
        &self,
        layout: &BatchLayout,
        may_use_cufile: bool,
        on_stream: bool,
    ) -> Result<Sources> {
        Ok(match self {
            Self::Files(files) => {
                let open = files
                    .iter()
                    .map(|file| file.storage().map_err(|error| error.during(file.name())));
                let open: Vec<_> = open.collect::<Result<_>>()?;
                let may_use_cufile =
                    may_use_cufile && open.iter().any(|file| file.device_route().cufile.is_some());
                Sources { files: Files::Open(open), may_use_cufile }
            }
            Self::Paths(_, rules) => {
                // Opening a file for cuFile calls CUDA.
                let may_use_cufile = may_use_cufile && !on_stream && rules.may_use_cufile();
                Sources {
                    files: Files::ByPath(Paths::new(layout, rules.clone(), may_use_cufile)?),
                    may_use_cufile,
                }
            }
        })
    }
}

impl Sources {
    pub fn storage(&self, source: u32) -> Result<Arc<Store>> {
        match &self.files {
            Files::Open(files) => Ok(files[source as usize].clone()),
            Files::ByPath(paths) => paths.open(source),
        }
    }
}
