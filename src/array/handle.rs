//! An open array, as callers see it.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;

use super::dataset::{Dataset, Group, Opened};
use super::description::{Description, Format};
use super::format::{self, NodePath, StorePath, driver_for_new, likely_format, normalize_name};
use super::json::Attributes;
use super::spec::{ArraySpec, SourceTile};
use crate::config::CompatMode;
use crate::engine::{Context, FileOptions, Future, OpenHandle};
use crate::error::{Error, Result};
use crate::storage::OpenMode;
use crate::storage::remote::{as_url, display_path};

/// An open array or group.
#[allow(clippy::large_enum_variant, reason = "each is taken apart at once")]
pub enum Node {
    Array(Array),
    Group(OpenGroup),
}

/// A group's attributes and members, and the means to open those.
pub struct OpenGroup {
    pub contents: Group,
    /// The path as it was given, for messages, and as it was resolved at the open.
    path: PathBuf,
    root: StorePath,
    name: String,
    options: FileOptions,
    context: Arc<Context>,
}

/// An open array. `transfer` has its reads and writes.
pub struct Array {
    description: ArcSwap<Description>,
    /// Whether no element can change for as long as the array is open.
    pub is_immutable: bool,
    /// The resolved path, the name, and whether the array was opened as sparse.
    pub(super) address: (StorePath, String, bool),
    /// Held while the shape or the attributes change.
    pub(super) changing: Mutex<()>,
    /// Whether an append has failed after the handle had taken its shape.
    pub(super) has_failed_append: Arc<AtomicBool>,
    pub(super) context: Arc<Context>,
    pub(super) compat_mode: CompatMode,
    pub(super) writes: bool,
    pub(super) handle: OpenHandle<Arc<dyn Dataset>>,
}

fn full_name(path: &Path, name: &str) -> String {
    match name.trim_matches('/') {
        "" => format!("\"{}\"", display_path(path)),
        name => format!("\"{name}\" in \"{}\"", display_path(path)),
    }
}

/// Resolves a path, a name and options for `action`, and names them in any error.
pub(super) fn with_address<T>(
    verb: &str,
    (path, name): (&Path, &str),
    options: &FileOptions,
    action: impl FnOnce(&NodePath, &Arc<Context>) -> Result<T>,
) -> Result<T> {
    let run = || {
        if options.is_atomic || options.keep_contents {
            let message = "KVIKIO_OPEN_ATOMIC and KVIKIO_OPEN_NO_TRUNCATE are for plain files";
            return Err(Error::invalid(message));
        }
        let context = options.context()?;
        let context = if as_url(path).is_some() { context.for_remote_files() } else { &context };
        let root = StorePath::new(path, options.permissions(), &options.remote, context.retry())?;
        let (name, settings) = (&normalize_name(name)?, &context.settings());
        action(&NodePath { path: &root, name, settings, is_sparse: options.is_sparse }, context)
    };
    run().map_err(|error| error.during(format!("{verb} {}", full_name(path, name))))
}

/// Creates a group, and any missing groups above it. Without `format`, the path decides.
pub(crate) fn create_group(
    path: &Path,
    name: &str,
    format: Option<Format>,
    attributes: &Attributes,
    options: &FileOptions,
) -> Result<()> {
    with_address("create the group", (path, name), options, |at, _| {
        driver_for_new(at.path, format)?.create_group(at, attributes)
    })
}

/// Sets some attributes of a group or an array, and removes those that are null.
pub(crate) fn update_attributes(
    path: &Path,
    name: &str,
    changes: &Attributes,
    options: &FileOptions,
) -> Result<()> {
    with_address("update the attributes of", (path, name), options, |at, _| {
        let format = match format::open(at, true)? {
            Opened::Array(dataset) => dataset.description().format,
            Opened::Group(group) => group.format,
        };
        format::driver_of(format)?.update_attributes(at, changes)
    })
}

impl Node {
    /// Opens whichever of the two `name` is. `mode` is "r" or "r+".
    pub fn open(path: &Path, name: &str, mode: &str, options: &FileOptions) -> Result<Self> {
        with_address("open", (path, name), options, |at, context| {
            let writes = match OpenMode::parse(mode) {
                Ok(mode @ (OpenMode::READ | OpenMode::UPDATE)) => mode.writes(),
                _ => return Err(Error::invalid(format!("the mode {mode:?} is neither r nor r+"))),
            };
            Ok(Self::of(format::open(at, writes)?, (path, name), at.path, writes, options, context))
        })
    }

    fn of(
        opened: Opened,
        (path, name): (&Path, &str),
        root: &StorePath,
        writes: bool,
        options: &FileOptions,
        context: &Arc<Context>,
    ) -> Self {
        let context = context.clone();
        match opened {
            Opened::Group(contents) => {
                let (path, root, name, options) =
                    (path.into(), root.clone(), name.into(), options.clone());
                Self::Group(OpenGroup { contents, path, root, name, options, context })
            }
            Opened::Array(dataset) => {
                let address =
                    (root.clone(), normalize_name(name).unwrap_or_default(), options.is_sparse);
                let array = Array::of(dataset, full_name(path, name), address, writes, context);
                Self::Array(Array {
                    compat_mode: options.compat_mode.unwrap_or(array.compat_mode),
                    ..array
                })
            }
        }
    }

    /// Fails for a group.
    pub fn into_array(self) -> Result<Array> {
        const MAX_SHOWN: usize = 10;
        let OpenGroup { contents, path, name, .. } = match self {
            Self::Array(array) => return Ok(array),
            Self::Group(group) => group,
        };
        let error =
            Error::invalid(format!("{} is a group, and not an array", full_name(&path, &name)));
        let members = contents.members.unwrap_or_default();
        let names: Vec<_> = members.iter().take(MAX_SHOWN).map(|member| &*member.name).collect();
        let remedy = format!("name a member, such as {}", names.join(", "));
        Err(if names.is_empty() { error } else { error.with_remedy(remedy) })
    }
}

impl OpenGroup {
    /// Reads a group's attributes and members. Fails for an array.
    pub fn open(path: &Path, name: &str, options: &FileOptions) -> Result<Self> {
        match Node::open(path, name, "r", options)? {
            Node::Group(group) => Ok(group),
            Node::Array(array) => {
                Err(Error::invalid(format!("{} is an array, and not a group", array.handle.name())))
            }
        }
    }

    /// Opens a member for reading.
    pub fn open_member(&self, member: &str) -> Result<Node> {
        let Self { contents, path, root, options, context, .. } = self;
        let name = &format!("{}/{member}", self.name);
        let by_path = || {
            let (name, settings) = (&normalize_name(name)?, &context.settings());
            format::open(
                &NodePath { path: root, name, settings, is_sparse: options.is_sparse },
                false,
            )
        };
        let opened = contents.opener.as_ref().map_or_else(by_path, |open| open(member));
        let opened =
            opened.map_err(|error| error.during(format!("open {}", full_name(path, name))))?;
        Ok(Node::of(opened, (path, name), root, false, options, context))
    }
}

impl Array {
    /// Wraps an open dataset. `name` is for messages.
    pub(super) fn of(
        dataset: Arc<dyn Dataset>,
        name: String,
        address: (StorePath, String, bool),
        writes: bool,
        context: Arc<Context>,
    ) -> Self {
        Self {
            description: ArcSwap::from_pointee(dataset.description().clone()),
            is_immutable: dataset.is_immutable(),
            address,
            changing: Mutex::default(),
            has_failed_append: Arc::default(),
            compat_mode: context.settings().compat_mode,
            context,
            writes,
            handle: OpenHandle::new(name, dataset, "the array is closed"),
        }
    }

    /// Returns the array's type, and its shape and attributes as this handle knows them.
    pub fn description(&self) -> Arc<Description> {
        self.description.load_full()
    }

    /// Has later calls use a newer view of the array.
    pub(super) fn switch_to(&self, dataset: Arc<dyn Dataset>) {
        self.description.store(Arc::new(dataset.description().clone()));
        self.handle.replace(dataset);
    }

    /// Fails unless the array is open for writing.
    pub(super) fn check_writes(&self) -> Result<()> {
        let refusal = || {
            Error::invalid("the array is open for reading only").with_remedy("open it with mode r+")
        };
        self.writes.then_some(()).ok_or_else(refusal)
    }

    /// Opens an array with the mode "r" or "r+". Fails for a group.
    pub fn open(path: &Path, name: &str, mode: &str, options: &FileOptions) -> Result<Self> {
        Node::open(path, name, mode, options)?.into_array()
    }

    /// Creates an array, and opens it for reading and writing.
    pub fn create(
        path: &Path,
        name: &str,
        spec: &ArraySpec,
        options: &FileOptions,
    ) -> Result<Self> {
        with_address("create", (path, name), options, |at, _| {
            spec.check()?;
            driver_for_new(at.path, spec.format)?.create(at, spec)
        })?;
        Self::open(path, name, "r+", options)
    }

    /// Creates an HDF5 virtual dataset from existing datasets, its tiles.
    pub fn join(
        path: &Path,
        name: &str,
        spec: &ArraySpec,
        tiles: &[SourceTile],
        options: &FileOptions,
    ) -> Result<()> {
        with_address("join tiles as", (path, name), options, |at, _| {
            spec.check()?;
            let named = Some(likely_format(at.path)).filter(|&format| format == Format::NetCdf4);
            driver_for_new(at.path, spec.format.or(named).or(Some(Format::Hdf5)))?
                .join(at, spec, tiles)
        })
    }

    /// Returns the format's view of the array. Fails once the array is closed.
    pub(super) fn dataset(&self) -> Result<Arc<dyn Dataset>> {
        self.handle.get().map(Arc::unwrap_or_clone)
    }

    /// Makes the writes submitted so far durable, or fails.
    pub fn sync(&self) -> Result<()> {
        self.handle.sync(|dataset| if self.writes { dataset.sync() } else { Ok(()) })
    }

    /// Starts what [`Self::sync`] does.
    pub(crate) fn start_sync(&self) -> Result<Future> {
        let writes = self.writes;
        self.handle
            .start_sync(&self.context, move |dataset| if writes { dataset.sync() } else { Ok(()) })
    }

    /// Waits for the array's requests and their callbacks, and closes it even if one has failed.
    pub fn close(&self) -> Result<()> {
        drop(self.handle.take());
        let about = |error: Error| error.during(format!("close {}", self.handle.name()));
        self.handle.take_failures().map_err(about)
    }
}
