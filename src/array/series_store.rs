//! What a format does for a series: it takes steps that no reader sees, and then shows whole ones.

use std::sync::Arc;

use super::data_type::DataType;
use super::dataset::Dataset;
use super::description::{Description, Fill, Shape, fill_from};
use super::json::Attributes;
use super::spec::ArraySpec;
use crate::compute::Scalar;
use crate::element::Element;
use crate::error::Result;

/// The name of a series' first dimension, and of its coordinate.
pub(crate) const TIME: &str = "time";

/// The attribute that marks a series. In Zarr it counts the changes that were no mere appends.
pub(crate) const GENERATION: &str = "kvikio_series_generation";

/// The attributes of a series that is created.
#[derive(Clone, Default)]
pub(crate) struct SeriesAttributes {
    pub of_group: Attributes,
    pub of_time: Attributes,
}

/// The time of each step, and each field by its name.
pub(crate) type SeriesContents = (Vec<f64>, Vec<(String, Description)>);

/// A series' files, as one run uses them. A run numbers its own steps from 0. Only rank 0 changes what readers see.
pub(crate) trait SeriesStore: Send + Sync {
    /// Creates the series or, unless it `replaces` that, undoes what a killed run has left half done.
    fn prepare(&self, replaces: bool, attributes: &SeriesAttributes) -> Result<()>;

    /// Returns what readers see.
    fn contents(&self) -> Result<SeriesContents>;

    /// Fails for a field that the format cannot store.
    fn check_field(&self, _spec: &ArraySpec) -> Result<()> {
        Ok(())
    }

    /// Creates fields, whose shapes start with the number of steps.
    fn add_fields(&self, fields: &[(&str, ArraySpec)]) -> Result<()>;

    /// Drops the steps from this index on.
    fn truncate(&self, steps: u64) -> Result<()>;

    /// Returns a dataset whose writes store one of this run's steps unseen, and the step's index in that.
    fn for_writing(&self, field: &str, step: u64) -> Result<(Arc<dyn Dataset>, u64)>;

    /// Durably shows this run's next steps, which all ranks have written, for these fields.
    fn commit(&self, first: u64, times: &[f64], fields: &[&str]) -> Result<()>;

    /// Calls `read` with a field, and fails unless the step at this index was there throughout, with this time.
    fn read_step(
        &self,
        field: &str,
        step: (u64, f64),
        read: &dyn Fn(Arc<dyn Dataset>) -> Result<()>,
    ) -> Result<()>;
}

/// Returns the value of an element that no rank has: NaN, or else 0.
pub(crate) fn missing_value(element: &DataType) -> Fill {
    let nan = element
        .plain_number()
        .filter(|it| it.is_float())
        .and_then(|it| Scalar::Real(f64::NAN).fit(it));
    fill_from(&nan.unwrap_or_default().0, element)
}

/// The times in a chunk of the coordinate.
pub(crate) const TIMES_IN_CHUNK: u64 = 512;

/// Returns the specification of a new time coordinate.
pub(crate) fn time_spec(attributes: Attributes) -> ArraySpec {
    let element = DataType::from(Element::Float64);
    ArraySpec {
        format: None,
        shape: Shape::from_elem(0, 1),
        unlimited: vec![true],
        chunk_shape: Some(Shape::from_elem(TIMES_IN_CHUNK, 1)),
        shard_shape: None,
        compression: None,
        level: None,
        shuffles: false,
        has_checksum: false,
        replaces: false,
        fill: missing_value(&element),
        element,
        dimension_names: Some(vec![TIME.into()]),
        attributes,
    }
}
