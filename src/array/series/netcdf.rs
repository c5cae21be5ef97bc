//! A series as a NetCDF-4 file, which one process writes. A step's chunks lie outside their variables' shapes until a
//! commit lengthens all of those at once.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::array::codec::Compression;
use crate::array::dataset::Dataset;
use crate::array::description::{Description, Format, Shape};
use crate::array::format::unless_absent;
use crate::array::handle::{Array, OpenGroup, create_group};
use crate::array::json::{Attributes, with_field};
use crate::array::selection::Selection;
use crate::array::series_store::{
    GENERATION, SeriesAttributes, SeriesContents, SeriesStore, TIME, time_spec,
};
use crate::array::spec::ArraySpec;
use crate::array::transfer::{ArrayItem, ArrayRequest, ExtendedDataset};
use crate::element::Element;
use crate::engine::{FileOptions, IoOptions};
use crate::error::{Error, Kind, Result};
use crate::storage::{Direction, Piece, sync_folder};

/// No more steps than this can lie past the last commit, since there are no more snapshots at a time.
const MAX_STEPS_IN_FLIGHT: u64 = 1 << 13;

/// The file of a series in NetCDF-4.
pub(super) struct NetCdfSeries {
    path: PathBuf,
    options: FileOptions,
    mode: &'static str,
    /// The index of this run's first step.
    first_index: AtomicU64,
}

/// Returns a variable that is extended to so many records.
fn extended(array: &Array, records: u64) -> Result<Arc<dyn Dataset>> {
    let dataset = array.dataset()?;
    let format = dataset.resizable()?;
    let mut shape = Shape::from(format.stored_shape());
    shape[0] = records;
    format.check_shape(&shape).map(|()| format.extended(format.stored_shape(), &shape))
}

fn records_of(array: &Array) -> Result<u64> {
    Ok(array.dataset()?.resizable()?.stored_shape()[0])
}

impl NetCdfSeries {
    /// Names the file, without any I/O.
    pub fn new(path: &Path, options: &FileOptions, writes: bool) -> Self {
        Self {
            path: path.into(),
            options: options.clone(),
            mode: if writes { "r+" } else { "r" },
            first_index: 0.into(),
        }
    }

    fn open(&self, name: &str) -> Result<Arc<Array>> {
        Array::open(&self.path, name, self.mode, &self.options).map(Arc::new)
    }

    /// Opens the variables along time, with the coordinate first.
    fn variables(&self) -> Result<Vec<(String, Arc<Array>)>> {
        let members = OpenGroup::open(&self.path, "", &self.options)?.contents.members?;
        let others =
            members.into_iter().filter(|it| !it.is_group && it.name != TIME).map(|it| it.name);
        let opened = [TIME.into()]
            .into_iter()
            .chain(others)
            .map(|name: String| self.open(&name).map(|it| (name, it)));
        let mut all = opened.collect::<Result<Vec<_>>>()?;
        all.retain(|(_, array)| {
            array.description().dimension_names.first().is_some_and(|it| it == TIME)
        });
        let is_coordinate = |time: &Description| {
            time.shape.len() == 1 && time.element.plain_number() == Some(Element::Float64)
        };
        match all.first() {
            Some((name, time)) if name == TIME && is_coordinate(&time.description()) => Ok(all),
            _ => Err(Error::invalid("its variable \"time\" is no coordinate of float64")),
        }
    }

    /// Reads or writes the times from this index on.
    fn transfer_times(
        time: &Arc<Array>,
        direction: Direction,
        first: u64,
        times: &mut [f64],
        outside: Option<ExtendedDataset>,
    ) -> Result<()> {
        let buffer =
            Piece { offset: 0, address: times.as_mut_ptr() as usize, size: size_of_val(times) };
        let selection = Selection {
            start: Some(&[first]),
            count: Some(&[times.len() as u64]),
            ..Selection::default()
        };
        let request = ArrayRequest {
            direction,
            items: &[ArrayItem { array: time.clone(), buffer, selection }],
        };
        // SAFETY: the times outlive the wait.
        unsafe { request.start(IoOptions::UNORDERED, true, outside) }?
            .wait()
            .into_result()
            .map(drop)
    }
}

impl SeriesStore for NetCdfSeries {
    fn prepare(&self, replaces: bool, attributes: &SeriesAttributes) -> Result<()> {
        if self.path.try_exists()?
            && OpenGroup::open(&self.path, "", &self.options)?
                .contents
                .attributes
                .get(GENERATION)?
                .is_none()
        {
            return Err(Error::new(Kind::Exists, "it is no series, so it is left as it is"));
        }
        if replaces {
            unless_absent(std::fs::remove_file(&self.path).map_err(Error::from))?;
        }
        if !self.path.try_exists()? {
            let marked =
                Attributes::parse(&with_field(attributes.of_group.text(), GENERATION, Some("0"))?)?;
            create_group(&self.path, "", Some(Format::NetCdf4), &marked, &self.options)?;
            self.path.parent().map(sync_folder).transpose()?;
        }
        let time = match self.open(TIME) {
            Err(error) if error.kind == Kind::NotFound => Arc::new(Array::create(
                &self.path,
                TIME,
                &time_spec(attributes.of_time.clone()),
                &self.options,
            )?),
            opened => opened?,
        };
        let records = records_of(&time)?;
        // Any change replays the journal of a killed commit, which other programs do not know.
        extended(&time, records)?.resizable()?.grow()?().and_then(|()| self.truncate(records))?;
        // Steps that were never committed would show in a field that a later run leaves out for a while.
        let clear = |(_, array): &(String, Arc<Array>)| {
            array.clear_outside(extended(array, records + MAX_STEPS_IN_FLIGHT)?)
        };
        self.variables()?[1..].iter().try_for_each(clear)
    }

    fn contents(&self) -> Result<SeriesContents> {
        let variables = self.variables()?;
        let time = &variables[0].1;
        let mut times = crate::error::try_with_capacity(records_of(time)? as usize)?;
        times.resize(records_of(time)? as usize, 0.0);
        Self::transfer_times(time, Direction::Read, 0, &mut times, None)?;
        let describe =
            |(name, array): &(String, Arc<Array>)| (name.clone(), (*array.description()).clone());
        Ok((times, variables[1..].iter().map(describe).collect()))
    }

    fn check_field(&self, spec: &ArraySpec) -> Result<()> {
        match spec.compression {
            None | Some(Compression::Gzip) => Ok(()),
            Some(_) => Err(Error::invalid("NetCDF-4 is compressed only with gzip")),
        }
    }

    fn add_fields(&self, fields: &[(&str, ArraySpec)]) -> Result<()> {
        fields.iter().try_for_each(|(name, spec)| {
            Array::create(
                &self.path,
                name,
                &ArraySpec { shard_shape: None, ..spec.clone() },
                &self.options,
            )
            .map(drop)
        })
    }

    fn truncate(&self, steps: u64) -> Result<()> {
        self.first_index.store(steps, Relaxed);
        for (_, array) in self.variables()? {
            let mut shape = array.description().shape.clone();
            shape[0] = steps;
            (records_of(&array)? > steps)
                .then(|| array.resize(&shape).and_then(|()| array.sync()))
                .transpose()?;
        }
        Ok(())
    }

    fn for_writing(&self, field: &str, step: u64) -> Result<(Arc<dyn Dataset>, u64)> {
        let index = self.first_index.load(Relaxed) + step;
        let array = self.open(field)?;
        // A write that seemed to cover its chunk would wipe the other steps in that.
        Ok((
            extended(&array, (index + 1).next_multiple_of(array.description().chunk_shape[0]))?,
            index,
        ))
    }

    fn commit(&self, first: u64, times: &[f64], fields: &[&str]) -> Result<()> {
        let (first, time) = (self.first_index.load(Relaxed) + first, self.open(TIME)?);
        if records_of(&time)? != first {
            return Err(Error::new(Kind::Io, "another job has written to the series"));
        }
        let records = first + times.len() as u64;
        let outside = ExtendedDataset { dataset: extended(&time, records)?, growth: None };
        Self::transfer_times(
            &time,
            Direction::Write,
            first,
            &mut times.to_vec(),
            Some(outside.clone()),
        )?;
        time.sync()?;
        let fields = fields
            .iter()
            .map(|name| extended(&*self.open(name)?, records))
            .collect::<Result<Vec<_>>>()?;
        let pending = fields
            .iter()
            .chain([&outside.dataset])
            .map(|it| it.resizable()?.grow())
            .collect::<Result<Vec<_>>>()?;
        pending.into_iter().try_for_each(|publish| publish()).and_then(|()| time.sync())
    }

    fn read_step(
        &self,
        field: &str,
        (index, time): (u64, f64),
        read: &dyn Fn(Arc<dyn Dataset>) -> Result<()>,
    ) -> Result<()> {
        let (array, mut found) = (self.open(field)?, [0.0]);
        Self::transfer_times(&self.open(TIME)?, Direction::Read, index, &mut found, None)?;
        if found != [time] || records_of(&array)? <= index {
            return Err(Error::new(
                Kind::NotFound,
                "the step is gone, or was written without the field",
            ));
        }
        read(array.dataset()?)
    }
}
