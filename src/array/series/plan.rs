//! Agreeing on the fields: each rank tells rank 0 its blocks, and rank 0 creates the arrays and tells all ranks all blocks.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::field::{Block, FieldSpec};
use super::layout::{Duties, chunk_and_shard, first_overlap};
use crate::array::description::{Description, Shape, format_list};
use crate::array::series_store::SeriesStore;
use crate::error::{Error, Result};

/// What a rank has declared before its first step.
pub(super) struct Declaration {
    pub fields: Vec<FieldSpec>,
    /// How many of the stored steps stay.
    pub steps: u64,
    pub keep_last: u64,
}

fn numbers_in(value: &Value) -> Shape {
    value.as_array().into_iter().flatten().filter_map(Value::as_u64).collect()
}

/// Returns a block from its starts and then its counts.
fn block_of(value: &Value) -> Block {
    let numbers = numbers_in(value);
    let (start, count) = numbers.split_at(numbers.len() / 2);
    Block { start: start.into(), count: count.into() }
}

impl Declaration {
    /// Returns what rank 0 must know: what all ranks must have in common, and the blocks.
    pub fn to_json(&self) -> Value {
        let mut fields = Vec::from_iter(&self.fields);
        fields.sort_by_key(|field| &field.name);
        let describe =
            |it: &&FieldSpec| format!("{} {} of {}", it.name, format_list(&it.shape), it.element);
        let kept =
            if self.keep_last == u64::MAX { "all".into() } else { self.keep_last.to_string() };
        let fields = Vec::from_iter(fields.iter().map(describe)).join(", ");
        let common = format!("the fields [{fields}] after {} steps, keeping {kept}", self.steps);
        let block = |it: &FieldSpec| {
            (it.name.clone(), Value::from([&it.block.start[..], &it.block.count].concat()))
        };
        json!({"common": common, "blocks": Value::from_iter(self.fields.iter().map(block))})
    }

    /// As rank 0, prepares the store for all ranks' declarations, and returns the plan.
    pub fn carry_out(&self, all: &[Value], store: &dyn SeriesStore) -> Result<Value> {
        if let Some((rank, other)) =
            all.iter().enumerate().find(|(_, it)| it["common"] != all[0]["common"])
        {
            let [own, other] = [&all[0], other].map(|it| it["common"].as_str().unwrap_or_default());
            return Err(Error::invalid(format!(
                "rank 0 has declared {own}, and rank {rank} {other}"
            )));
        }
        let (times, stored) = store.contents()?;
        let mut lengths = HashMap::new();
        stored.iter().for_each(|(_, it)| {
            lengths.extend(it.dimension_names.iter().cloned().zip(it.shape.clone()))
        });
        let stored = HashMap::<String, Description>::from_iter(stored);
        let (mut plan, mut new_fields) = (json!({}), Vec::new());
        for field in &self.fields {
            let about = |error: Error| error.during(format!("the field {:?}", field.name));
            let listed = Vec::from_iter(all.iter().map(|it| it["blocks"][&field.name].clone()));
            let blocks = Vec::from_iter(listed.iter().map(block_of));
            if blocks.iter().all(|block| block.elements() == 0) {
                return Err(about(Error::invalid("no rank has any of its elements")));
            }
            let shard = match stored.get(&field.name) {
                Some(array) => array.shard_shape[1..].into(),
                None => {
                    let [chunk, shard] =
                        chunk_and_shard(&blocks, field.element.size(), field.chunk_shape.as_ref());
                    let named = FieldSpec {
                        dimension_names: name_dimensions(field, &mut lengths).map_err(about)?,
                        ..field.clone()
                    };
                    new_fields.push((
                        &*field.name,
                        named.array_spec(self.steps, Some(&chunk), Some(&shard)),
                    ));
                    shard
                }
            };
            if let Some([one, other]) = first_overlap(&blocks, &shard) {
                return Err(about(Error::invalid(format!(
                    "the blocks of the ranks {one} and {other} overlap"
                ))));
            }
            plan[&field.name] = json!({"shard": shard[..], "blocks": listed});
        }
        (self.steps < times.len() as u64).then(|| store.truncate(self.steps)).transpose()?;
        (!new_fields.is_empty()).then(|| store.add_fields(&new_fields)).transpose()?;
        Ok(plan)
    }

    /// Returns a rank's duties for each of its fields.
    pub fn duties(&self, rank: usize, plan: &Value) -> Vec<Duties> {
        let of_field = |field: &FieldSpec| {
            let listed = &plan[&field.name];
            let blocks =
                Vec::from_iter(listed["blocks"].as_array().into_iter().flatten().map(block_of));
            Duties::of(rank, &blocks, &numbers_in(&listed["shard"]))
        };
        self.fields.iter().map(of_field).collect()
    }
}

/// Names a new field's dimensions, and notes their lengths. xarray opens no group in which one name has two lengths.
fn name_dimensions(field: &FieldSpec, lengths: &mut HashMap<String, u64>) -> Result<Vec<String>> {
    let name = |(at, (given, &length)): (usize, (&String, &u64))| {
        let from_last = field.shape.len() - 1 - at;
        let usual =
            ["x", "y", "z"].get(from_last).map_or_else(|| format!("dim_{at}"), |it| it.to_string());
        let name = match given.is_empty() {
            true if lengths.get(&usual).is_some_and(|&known| known != length) => {
                format!("{usual}_{length}")
            }
            true => usual,
            false => given.clone(),
        };
        match *lengths.entry(name.clone()).or_insert(length) {
            known if known == length => Ok(name),
            known => Err(Error::invalid(format!(
                "the dimension {name:?} has the length {known}, and not {length}"
            ))),
        }
    };
    field.dimension_names.iter().zip(&field.shape).enumerate().map(name).collect()
}
