//! Formats that are a header and then plain elements: `.npy`, safetensors and NetCDF classic.
//!
//! Each has a parser that lists a file's arrays. The engine moves them as it does any ranges of a file.

mod array;
mod create;
mod file;
mod header;
mod model_index;
mod netcdf_classic;
mod npy;
mod python_literal;
mod safetensors;

pub(crate) use self::create::{NpyDriver, SafetensorsDriver};
pub(crate) use self::model_index::{is_model_index, open_model_index};
pub(crate) use self::netcdf_classic::{is_netcdf_classic, open_netcdf_classic};
pub(crate) use self::npy::{is_npy, open_npy};
pub(crate) use self::safetensors::{SafetensorsHeader, is_safetensors, open_safetensors};
