//! An open array, as callers see it.

use std::path::Path;
use std::sync::Arc;

use super::dataset::{Dataset, Group, Opened};
use super::description::{Description, Format};
use super::formats::{self, Address, likely_format, store_for_new, tidy_name};
use super::json::Attributes;
use super::place::Place;
use super::selection::Selection;
use super::spec::{ArraySpec, SourceTile};
use super::transfer::ArrayCall;
use crate::config::CompatMode;
use crate::engine::{Context, FileOptions, Future, IoOptions, OpenHandle, start_call};
use crate::error::{Error, Result};

use crate::storage::remote::{as_url, display_path};
use crate::storage::{Direction, OpenMode, Piece};

#[allow(clippy::large_enum_variant, reason = "each is taken apart at once")]
pub enum Node {
    Array(Array),
    Group(Group),
}

pub struct Array {
    pub description: Description,

    pub(super) context: Arc<Context>,
    pub(super) compat_mode: CompatMode,
    writes: bool,
    pub(super) handle: OpenHandle<Arc<dyn Dataset>>,
}

fn full_name(path: &Path, name: &str) -> String {
    match name.trim_matches('/') {
        "" => format!("\"{}\"", display_path(path)),
        name => format!("\"{name}\" in \"{}\"", display_path(path)),
    }
}

fn act<T>(
    verb: &str,
    (path, name): (&Path, &str),
    options: &FileOptions,
    action: impl FnOnce(&Address, &Arc<Context>) -> Result<T>,
) -> Result<T> {
    let run = || {
        if options.is_atomic || options.keep_contents {
            return Err(Error::invalid(
                "KVIKIO_OPEN_ATOMIC and KVIKIO_OPEN_NO_TRUNCATE are for plain files",
            ));
        }
        let context = options.context()?;
        let context = if as_url(path).is_some() { context.for_remote_files() } else { &context };
        let place = Place::new(path, options.permissions(), &options.remote, context.retry())?;
        action(
            &Address {
                place: &place,
                name: &tidy_name(name)?,
                settings: &context.settings(),
                is_sparse: options.is_sparse,
            },
            context,
        )
    };
    run().map_err(|error| error.during(format!("{verb} {}", full_name(path, name))))
}

pub fn create_group(
    path: &Path,
    name: &str,
    format: Option<Format>,
    attributes: &Attributes,
    options: &FileOptions,
) -> Result<()> {
    act("create the group", (path, name), options, |at, _| {
        store_for_new(at.place, format)?.create_group(at, attributes)
    })
}

impl Node {
    pub fn open(path: &Path, name: &str, mode: &str, options: &FileOptions) -> Result<Self> {
        act("open", (path, name), options, |at, context| {
            let writes = match OpenMode::parse(mode) {
                Ok(mode @ (OpenMode::READ | OpenMode::UPDATE)) => mode.writes(),
                _ => return Err(Error::invalid(format!("the mode {mode:?} is neither r nor r+"))),
            };
            Ok(match formats::open(at, writes)? {
                Opened::Group(group) => Self::Group(group),
                Opened::Array(dataset) => Self::Array(Array {
                    description: dataset.description().clone(),

                    compat_mode: options.compat_mode.unwrap_or(at.settings.compat_mode),
                    context: context.clone(),
                    writes,
                    handle: OpenHandle::new(full_name(path, name), dataset, "the array is closed"),
                }),
            })
        })
    }
}

impl Group {
    pub fn open(path: &Path, name: &str, options: &FileOptions) -> Result<Self> {
        match Node::open(path, name, "r", options)? {
            Node::Group(group) => Ok(group),
            Node::Array(array) => {
                Err(Error::invalid(format!("{} is an array, and not a group", array.handle.name())))
            }
        }
    }
}

impl Array {
    pub fn open(path: &Path, name: &str, mode: &str, options: &FileOptions) -> Result<Self> {
        const MOST_SHOWN: usize = 10;
        let members = match Node::open(path, name, mode, options)? {
            Node::Array(array) => return Ok(array),
            Node::Group(group) => group.members.unwrap_or_default(),
        };
        let error =
            Error::invalid(format!("{} is a group, and not an array", full_name(path, name)));
        let names: Vec<_> = members.iter().take(MOST_SHOWN).map(|member| &*member.name).collect();
        Err(if names.is_empty() {
            error
        } else {
            error.with_remedy(format!("name a member, such as {}", names.join(", ")))
        })
    }

    /// It is open for reading and writing.
    pub fn create(
        path: &Path,
        name: &str,
        spec: &ArraySpec,
        options: &FileOptions,
    ) -> Result<Self> {
        act("create", (path, name), options, |at, _| {
            spec.check()?;
            store_for_new(at.place, spec.format)?.create(at, spec)
        })?;
        Self::open(path, name, "r+", options)
    }

    pub fn join(
        path: &Path,
        name: &str,
        spec: &ArraySpec,
        tiles: &[SourceTile],
        options: &FileOptions,
    ) -> Result<()> {
        act("join tiles as", (path, name), options, |at, _| {
            spec.check()?;
            let named = Some(likely_format(at.place)).filter(|&format| format == Format::NetCdf4);
            store_for_new(at.place, spec.format.or(named).or(Some(Format::Hdf5)))?
                .join(at, spec, tiles)
        })
    }

    pub(super) fn dataset(&self) -> Result<Arc<dyn Dataset>> {
        self.handle.get().map(Arc::unwrap_or_clone)
    }

    /// Starts a read or a write. The piece has the first element's address, and the buffer's size.
    ///
    /// # Safety
    /// The selection's memory is valid, and is lent to the request until it completes. So is any stream.
    pub unsafe fn submit(
        self: &Arc<Self>,
        direction: Direction,
        buffer: Piece,
        selection: &Selection,
        options: IoOptions,
    ) -> Result<Future> {
        let order = || {
            if direction == Direction::Write && !self.writes {
                return Err(Error::invalid("the array is open for reading only")
                    .with_remedy("open it with mode r+"));
            }
            ArrayCall::new(
                self,
                direction,
                selection.check(direction, &self.description, buffer)?,
                options,
            )
        };
        // SAFETY: the caller's promise.
        unsafe { start_call(options.order, order) }
            .map_err(|error| error.during(self.describe(direction)))
    }

    pub(super) fn describe(&self, direction: Direction) -> String {
        format!("{} of {}", direction.verb(), self.handle.name())
    }

    /// Makes the writes submitted so far durable, or fails.
    pub fn sync(&self) -> Result<()> {
        self.handle.sync(|dataset| if self.writes { dataset.sync() } else { Ok(()) })
    }

    /// Waits for its requests and their callbacks. It is closed whatever the result.
    pub fn close(&self) -> Result<()> {
        drop(self.handle.take());
        self.handle
            .take_failures()
            .map_err(|error| error.during(format!("close {}", self.handle.name())))
    }
}
