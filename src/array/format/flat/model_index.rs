//! The `index.json` of a model whose tensors are in several safetensors files, as one group.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::file::{FlatFile, find_by_name, members_of};
use super::safetensors;
use crate::array::dataset::{Group, Opened};
use crate::array::description::Format;
use crate::array::format::driver::{NodePath, normalize_name};
use crate::array::format::file_start::{FileStart, unknown_format};
use crate::array::format::path::StorePath;
use crate::array::json::{self, Attributes, each_field, field_text};
use crate::error::{Error, Result};
use crate::storage::OpenMode;
use crate::sync::lock;

struct ModelIndex {
    folder: StorePath,
    /// The name of each tensor, sorted, and of its file.
    tensors: Vec<(String, String)>,
    /// The files that have been opened.
    files: Mutex<HashMap<String, Arc<FlatFile>>>,
}

/// Returns whether a file starts as a JSON object does.
pub(crate) fn is_model_index(start: &[u8]) -> bool {
    start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start().starts_with(b"{")
}

/// Opens one tensor, or the group of all, whose attributes are the index's `metadata`.
pub(crate) fn open_model_index(
    at: &NodePath,
    mut start: FileStart,
    writes: bool,
) -> Result<Opened> {
    const MAP: &str = "weight_map";
    let is_index = at.path.display().ends_with("index.json");
    let size = start.file_size;
    let text = start.take(size).and_then(json::quote_bare_words);
    let text = match text {
        Ok(text) if text.contains(MAP) => text,
        Err(error) if is_index => return Err(error),
        _ => return Err(unknown_format(start.bytes())),
    };
    if writes {
        return Err(Error::unavailable("a model's index can only be read")
            .with_remedy("open one of its files"));
    }
    let mut tensors = Vec::new();
    let map = field_text(&text, MAP)?.ok_or_else(|| unknown_format(start.bytes()))?;
    each_field(map, |name, file| {
        // A downloaded index must not lead to other files of its reader's.
        let file = serde_json::from_str::<String>(file).ok().filter(|it| !it.starts_with('/'));
        let wrong =
            || Error::damaged(format!("its {MAP} gives {name:?} no file within its folder"));
        let file = file
            .and_then(|it| normalize_name(&it).ok())
            .filter(|it| !it.is_empty())
            .ok_or_else(wrong)?;
        tensors.push((name, file));
        Ok(())
    })?;
    tensors.sort();
    let index = ModelIndex { folder: at.path.folder(), tensors, files: Mutex::default() };
    if !at.name.is_empty() {
        return index.tensor(at.name, false);
    }
    let attributes =
        field_text(&text, "metadata")?.map(Attributes::parse).transpose()?.unwrap_or_default();
    let (format, members) = (Format::Safetensors, members_of(&index.tensors));
    Ok(Opened::Group(Group {
        format,
        attributes,
        members,
        opener: Some(Box::new(move |name| index.tensor(name, true))),
    }))
}

impl ModelIndex {
    fn tensor(&self, name: &str, is_exact: bool) -> Result<Opened> {
        let (name, file) = find_by_name(&self.tensors, name, is_exact)?;
        self.file(file)
            .and_then(|file| file.array(name, true))
            .map_err(|error| error.during(format!("its file {file:?}")))
    }

    fn file(&self, name: &str) -> Result<Arc<FlatFile>> {
        if let Some(known) = lock(&self.files).get(name) {
            return Ok(known.clone());
        }
        let path = self.folder.join(name);
        let start = FileStart::read(&path, OpenMode::READ)?;
        if !safetensors::is_safetensors(start.bytes()) {
            return Err(unknown_format(start.bytes()));
        }
        let file = Arc::new(FlatFile::new(Format::Safetensors, safetensors::parse, &path, start)?);
        Ok(lock(&self.files).entry(name.into()).or_insert(file).clone())
    }
}
