//! A series as a Zarr group. Ranks write a step's files in the run's folder, and a commit renames them into their arrays.

mod catalog;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use self::catalog::Catalog;
use super::array::ZarrArray;
use super::consolidated::EMPTY;
use super::create::{array_text, group_text, require_empty};
use super::metadata::KeyEncoding;
use super::node::{CONSOLIDATED, METADATA, absent};
use crate::array::dataset::Dataset;
use crate::array::format::driver::NodePath;
use crate::array::format::path::{StorePath, unless_absent};
use crate::array::format::replacement::{Expected, Replacement};
use crate::array::json::with_field;
use crate::array::series_store::{
    SeriesAttributes, SeriesContents, SeriesStore, TIME, TIMES_IN_CHUNK, time_spec,
};
use crate::array::spec::ArraySpec;
use crate::error::{Error, Kind, Result};
use crate::storage::{create_folders, sync_folder};
use crate::sync::lock;

/// The files of a series in Zarr.
pub(crate) struct ZarrSeries {
    root: StorePath,
    folder: PathBuf,
    /// Has a folder for each field, with an entry for each of this run's steps that is not committed.
    unseen: PathBuf,
    keep_last: u64,
    may_go_direct: bool,
    /// The fields that this rank has written.
    opened: Mutex<HashMap<String, ZarrArray>>,
}

/// Removes a file or a folder, if it is there.
fn remove(path: &Path) -> Result<()> {
    let remove = |found: fs::Metadata| {
        if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    };
    unless_absent(path.symlink_metadata().and_then(remove).map_err(Error::from)).map(drop)
}

/// Removes the entries of a folder whose names are unwanted.
fn remove_where(folder: &Path, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
    for entry in unless_absent(folder.read_dir().map_err(Error::from))?.into_iter().flatten() {
        let entry = entry?;
        is_unwanted(&entry.file_name().to_string_lossy())
            .then(|| remove(&entry.path()))
            .transpose()?;
    }
    Ok(())
}

/// Gives a step's files a second name each, durably. A field may lack the step.
fn link_tree(from: &Path, to: &Path) -> Result<()> {
    match unless_absent(from.metadata().map_err(Error::from))? {
        None => Ok(()),
        Some(found) if !found.is_dir() => fs::hard_link(from, to).map_err(|error| {
            Error::from(error).during("make a hard link, to keep more than one step")
        }),
        Some(_) => {
            fs::create_dir(to)?;
            for entry in from.read_dir()? {
                let name = entry?.file_name();
                link_tree(&from.join(&name), &to.join(&name))?;
            }
            sync_folder(to)
        }
    }
}

impl ZarrSeries {
    /// Names the files, without any I/O.
    pub fn new(at: &NodePath, run: &Path, keep_last: u64) -> Result<Self> {
        let folder =
            at.path.local().ok_or_else(|| Error::invalid("a series needs a file system"))?.into();
        let may_go_direct = at.settings.direct_write;
        Ok(Self {
            root: at.path.clone(),
            folder,
            unseen: run.join("steps"),
            keep_last,
            may_go_direct,
            opened: Mutex::default(),
        })
    }

    fn catalog(&self) -> Result<Catalog> {
        Catalog::read(&self.root)?.ok_or_else(absent)
    }

    /// Returns the times from this chunk of the coordinate on.
    fn times_from(catalog: &Catalog, chunk: u64) -> Result<Vec<f64>> {
        let mut times = Vec::new();
        for chunk in chunk..catalog.steps.div_ceil(TIMES_IN_CHUNK) {
            let bytes = fs::read(catalog.steps_folder(TIME).join(chunk.to_string()));
            let bytes = unless_absent(bytes.map_err(Error::from))?
                .filter(|it| it.len() as u64 == 8 * TIMES_IN_CHUNK);
            let bytes = bytes.ok_or_else(|| {
                Error::damaged(format!("chunk {chunk} of its times is missing or damaged"))
            })?;
            let count = (catalog.steps - chunk * TIMES_IN_CHUNK) as usize;
            times.extend(bytes.as_chunks().0.iter().take(count).map(|it| f64::from_le_bytes(*it)));
        }
        Ok(times)
    }

    /// Durably stores the times from this chunk of the coordinate on.
    fn write_times(&self, catalog: &Catalog, first_chunk: u64, times: &[f64]) -> Result<()> {
        for (chunk, times) in (first_chunk..).zip(times.chunks(TIMES_IN_CHUNK as usize)) {
            let padded = times
                .iter()
                .copied()
                .chain(std::iter::repeat(f64::NAN))
                .take(TIMES_IN_CHUNK as usize);
            let path = self.root.at(catalog.steps_folder(TIME).join(chunk.to_string()));
            Replacement::write_synced(
                &path,
                Expected::Anything,
                &Vec::from_iter(padded.flat_map(f64::to_le_bytes)),
            )?;
        }
        Ok(())
    }

    /// Removes the files that the catalog does not show.
    fn remove_hidden(&self, catalog: &Catalog) -> Result<()> {
        for name in catalog.arrays.keys() {
            let shown =
                if name == TIME { catalog.steps.div_ceil(TIMES_IN_CHUNK) } else { catalog.steps };
            let is_past = |entry: &str, end| entry.parse().is_ok_and(|index: u64| index >= end);
            remove_where(&catalog.steps_folder(name), |entry| {
                is_past(entry, shown) || entry.starts_with('.')
            })?;
            remove_where(&self.folder.join(name), |entry| {
                if catalog.has_prefix { is_past(entry, 0) } else { entry == "c" }
            })?;
        }
        Ok(())
    }

    /// Shows at most so many of the steps, and removes the others.
    fn cut(&self, mut catalog: Catalog, steps: u64) -> Result<()> {
        catalog.generation += u64::from(steps < catalog.steps);
        catalog.steps = steps.min(catalog.steps);
        catalog.publish(None).and_then(|()| self.remove_hidden(&catalog))?;
        let last_chunk = catalog.steps / TIMES_IN_CHUNK;
        self.write_times(&catalog, last_chunk, &Self::times_from(&catalog, last_chunk)?)
    }

    /// Fails if another run has opened the series since, and so has removed this one's steps.
    fn check_is_own(&self) -> Result<()> {
        let lost =
            || Error::new(Kind::Io, "another job has opened the series, or it has been removed");
        unless_absent(fs::File::open(self.unseen.join(METADATA)).map_err(Error::from))?
            .map(drop)
            .ok_or_else(lost)
    }
}

impl SeriesStore for ZarrSeries {
    fn prepare(&self, replaces: bool, attributes: &SeriesAttributes) -> Result<()> {
        let found = Catalog::read(&self.root)?;
        // No field can have this name.
        create_folders(&self.unseen).and_then(|()| fs::write(self.unseen.join(METADATA), ""))?;
        // A run that was killed may have left drafts of the metadata.
        let drafts = format!(".{METADATA}.");
        let fields = found.iter().flat_map(|catalog| catalog.arrays.keys());
        for folder in fields.map(|name| self.folder.join(name)).chain([self.folder.clone()]) {
            remove_where(&folder, |entry| entry.starts_with(&drafts))?;
        }
        let generation = match found {
            Some(catalog) if !replaces => {
                return catalog.fields(true).and_then(|_| self.cut(catalog, u64::MAX));
            }
            Some(catalog) => {
                let generation = catalog.generation + 1;
                self.cut(catalog, 0)?;
                remove_where(&self.folder, |entry| entry != METADATA && !entry.starts_with('.'))?;
                generation
            }
            None => require_empty(&self.folder).map(|()| 0)?,
        };
        let time = array_text(&self.root.join(TIME), &time_spec(attributes.of_time.clone()))?;
        let group = with_field(&group_text(&attributes.of_group)?, CONSOLIDATED, Some(EMPTY))?;
        let arrays = [(TIME.into(), time)].into();
        Catalog { root: self.root.clone(), arrays, steps: 0, has_prefix: true, generation }
            .publish(Some(&group))?;
        self.folder.parent().map_or(Ok(()), |parent| {
            sync_folder(parent)
                .or_else(|error| if error.kind == Kind::Permission { Ok(()) } else { Err(error) })
        })
    }

    fn contents(&self) -> Result<SeriesContents> {
        // A checkpoint's writer may move the times meanwhile.
        loop {
            let catalog = self.catalog()?;
            let times = Self::times_from(&catalog, 0);
            if self.catalog()?.generation == catalog.generation {
                return Ok((times?, catalog.fields(false)?));
            }
        }
    }

    fn add_fields(&self, fields: &[(&str, ArraySpec)]) -> Result<()> {
        let mut catalog = self.catalog()?;
        for (name, spec) in fields {
            let text = require_empty(&self.folder.join(name))
                .and_then(|()| array_text(&self.root.join(name), spec));
            catalog.arrays.insert(
                (*name).into(),
                text.map_err(|error| error.during(format!("the field {name:?}")))?,
            );
        }
        catalog.publish(None)
    }

    fn truncate(&self, steps: u64) -> Result<()> {
        self.cut(self.catalog()?, steps)
    }

    fn for_writing(&self, field: &str, step: u64) -> Result<(Arc<dyn Dataset>, u64)> {
        let mut opened = lock(&self.opened);
        if !opened.contains_key(field) {
            opened.insert(field.into(), self.catalog()?.open(field, self.may_go_direct)?);
        }
        let array = &opened[field];
        let mut shape = array.description.shape.clone();
        shape[0] = step + 1;
        let mut unseen = array.with_shape(&shape, array.stored.clone());
        (unseen.path, unseen.keys) =
            (self.root.at(self.unseen.join(field)), KeyEncoding::with_folders(false));
        Ok((Arc::new(Arc::new(unseen)), step))
    }

    fn commit(&self, first: u64, times: &[f64], fields: &[&str]) -> Result<()> {
        self.check_is_own()?;
        let (old, mut new) = (self.catalog()?, self.catalog()?);
        let dropped = (old.steps + times.len() as u64).saturating_sub(self.keep_last);
        new.steps += times.len() as u64;
        if dropped > 0 {
            (new.steps, new.has_prefix, new.generation) =
                (self.keep_last, !old.has_prefix, old.generation + 1);
        }
        let first_chunk = if dropped > 0 { 0 } else { old.steps / TIMES_IN_CHUNK };
        let all_times = [&Self::times_from(&old, first_chunk)?, times].concat();
        for name in new.arrays.keys() {
            let (from, to) = (old.steps_folder(name), new.steps_folder(name));
            create_folders(&to)?;
            for index in (dropped..old.steps).filter(|_| dropped > 0 && name != TIME) {
                link_tree(&from.join(index.to_string()), &to.join((index - dropped).to_string()))?;
            }
            for (step, index) in
                (first..).zip(old.steps..).take(times.len()).filter(|_| fields.contains(&&**name))
            {
                let unseen = self.unseen.join(name).join(step.to_string());
                match index.checked_sub(dropped) {
                    Some(index) => fs::rename(&unseen, to.join(index.to_string()))?,
                    None => remove(&unseen)?,
                }
            }
        }
        self.write_times(&new, first_chunk, &all_times[dropped as usize..])?;
        for name in new.arrays.keys() {
            sync_folder(&new.steps_folder(name))?;
            (new.has_prefix && (old.steps == 0 || dropped > 0 || first == 0))
                .then(|| sync_folder(&self.folder.join(name)))
                .transpose()?;
        }
        self.check_is_own().and_then(|()| new.publish(None))?;
        if dropped > 0 { self.remove_hidden(&new) } else { Ok(()) }
    }

    fn read_step(
        &self,
        field: &str,
        (index, time): (u64, f64),
        read: &dyn Fn(Arc<dyn Dataset>) -> Result<()>,
    ) -> Result<()> {
        let dropped = || {
            Error::new(Kind::Io, "the series' writer has dropped or moved the step")
                .with_remedy("open the series again")
        };
        let catalog = self.catalog()?;
        let attempt = || {
            let times = Self::times_from(&catalog, index / TIMES_IN_CHUNK)?;
            (times.get((index % TIMES_IN_CHUNK) as usize) == Some(&time))
                .then_some(())
                .ok_or_else(dropped)?;
            let array = catalog.open(field, false)?;
            let lacking =
                || Error::new(Kind::NotFound, "the run that wrote the step did not have the field");
            catalog
                .steps_folder(field)
                .join(index.to_string())
                .try_exists()?
                .then_some(())
                .ok_or_else(lacking)?;
            read(Arc::new(Arc::new(array)))
        };
        let outcome = attempt();
        if self.catalog()?.generation == catalog.generation { outcome } else { Err(dropped()) }
    }
}
