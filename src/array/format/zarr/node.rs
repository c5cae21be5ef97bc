//! Reading the metadata file of an array or a group.

use serde_json::Value;

use crate::array::description::Format;
use crate::array::format::path::{FileVersion, StorePath, unless_absent};
use crate::array::format::replacement::{Expected, Replacement, Retries};
use crate::array::json::{self, Attributes, Fields, brief};
use crate::error::{Cause, Error, Kind, Native, Result};
use crate::storage::Store;

/// The metadata file of Zarr v3.
pub(crate) const METADATA: &str = "zarr.json";
/// The suffix of the folder of an array that is being replaced.
pub(crate) const REPLACED: &str = ".kvikio-replaced";
/// The field of a group that has its consolidated metadata.
pub(crate) const CONSOLIDATED: &str = "consolidated_metadata";
/// The metadata file of an array in Zarr v2.
pub(crate) const ARRAY_V2: &str = ".zarray";

/// The file that has a node's attributes in Zarr v2.
pub(crate) const ATTRIBUTES_V2: &str = ".zattrs";

/// The metadata file of an array or a group.
pub(crate) struct ZarrNode {
    /// The file's name.
    pub file: &'static str,
    /// The parsed fields, without the attributes and the consolidated metadata, which may be large.
    pub fields: Fields,
    /// The whole file, as strict JSON.
    pub text: String,
}

/// Reads a file as strict JSON, with a store that stands for its version. None if it is missing.
pub(crate) fn read_json(folder: &StorePath, file: &str) -> Result<Option<(String, Store)>> {
    let check = |size| if size > json::MAX_BYTES as u64 { Err(json::too_long()) } else { Ok(()) };
    let found = unless_absent(folder.join(file).read(60 << 10, check));
    let strict = |(bytes, store): (Vec<u8>, _)| Ok((json::quote_bare_words(&bytes)?, store));
    found.and_then(|found| found.map(strict).transpose()).map_err(|error| error.during(file))
}

/// Replaces a file with what `edit` makes of it, and starts again if another writer is faster.
pub(crate) fn edit_json(
    folder: &StorePath,
    file: &str,
    edit: impl Fn(Option<&str>) -> Result<String>,
) -> Result<()> {
    let mut retries = Retries::default();
    loop {
        let found = match read_json(folder, file) {
            Err(error) if error.cause == Cause::Changed => continue,
            found => found?,
        };
        let text = json::restore_bare_words(edit(found.as_ref().map(|(text, _)| &**text))?);
        let base =
            found.as_ref().map_or(Expected::Nothing, |(_, version)| Expected::Version(version));
        if retries
            .run(base, || Replacement::write_synced(&folder.join(file), base, text.as_bytes()))?
        {
            return Ok(());
        }
    }
}

/// Replaces a file, whatever it holds.
pub(crate) fn overwrite_json(folder: &StorePath, file: &str, text: &str) -> Result<()> {
    let text = json::restore_bare_words(text.into());
    Replacement::write_synced(&folder.join(file), Expected::Anything, text.as_bytes()).map(drop)
}

/// Returns the error for a folder that is neither an array nor a group.
pub(crate) fn absent() -> Error {
    Error::new(Kind::NotFound, "there is no zarr.json, .zarray or .zgroup")
}

impl ZarrNode {
    /// Parses the text of the metadata file named `file`.
    pub fn parse(file: &'static str, text: String) -> Result<Self> {
        let fields =
            json::parse_fields(&text, |name| !["attributes", CONSOLIDATED].contains(&name));
        Ok(Self { file, fields: fields.map_err(|error| error.during(file))?, text })
    }

    /// Reads the metadata in a folder, of either version. Returns None if there is none.
    pub fn read(path: &StorePath) -> Result<Option<Self>> {
        Ok(Self::read_with_version(path)?.map(|(node, _)| node))
    }

    /// Does what [`Self::read`] does, and also returns the file's version.
    pub fn read_with_version(path: &StorePath) -> Result<Option<(Self, FileVersion)>> {
        let mut refusal = None;
        for file in [METADATA, ARRAY_V2, ".zgroup"] {
            match read_json(path, file) {
                Ok(None) => {}
                // S3 also answers 403 for a missing key, to a user who may not list the bucket.
                Err(error) if error.native == Native::Http(403) => _ = refusal.get_or_insert(error),
                Err(error) => return Err(error),
                Ok(Some((text, store))) => {
                    return Ok(Some((Self::parse(file, text)?, FileVersion::of(&store)?)));
                }
            }
        }
        refusal.map_or(Ok(None), Err)
    }

    /// Returns the version of Zarr, by the file's name.
    pub fn format(&self) -> Format {
        if self.file == METADATA { Format::Zarr3 } else { Format::Zarr2 }
    }

    /// Returns a field, or null if it is missing.
    pub fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    /// Returns whether the node is a group. Fails if its version or its type is wrong.
    pub fn is_group(&self) -> Result<bool> {
        let (found, wanted) =
            (self.field("zarr_format"), if self.file == METADATA { 3 } else { 2 });
        let problem = match self.field("node_type").as_str() {
            _ if found.as_u64().is_some_and(|version| version > 3) => {
                let message =
                    format!("it is Zarr version {found}, which is newer than this library");
                return Err(Error::unavailable(message).during(self.file));
            }
            _ if found.as_f64() != Some(wanted.into()) => {
                format!("its zarr_format is {}, and not {wanted}", brief(found))
            }
            _ if self.file != METADATA => return Ok(self.file != ARRAY_V2),
            Some(kind @ ("array" | "group")) => return Ok(kind == "group"),
            _ => "its node_type is neither array nor group".into(),
        };
        Err(Error::damaged(problem).during(self.file))
    }

    /// Returns the attributes. Zarr v2 has them in another file at `path`.
    pub fn attributes(&self, path: &StorePath) -> Result<Attributes> {
        if self.file != METADATA {
            let found = read_json(path, ATTRIBUTES_V2)?
                .map(|(text, _)| Attributes::parse(&text))
                .transpose();
            return Ok(found.map_err(|error| error.during(ATTRIBUTES_V2))?.unwrap_or_default());
        }
        match json::field_text(&self.text, "attributes")? {
            None => Ok(Attributes::default()),
            Some(text) if text.starts_with('{') => Attributes::parse(text),
            Some(_) => Err(Error::damaged("its attributes are not an object")),
        }
        .map_err(|error| error.during(self.file))
    }
}
