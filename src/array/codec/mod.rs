//! Codecs, which turn a chunk's bytes into stored bytes and back, and the registry that names them.
//!
//! To add a codec, write a file with an `impl Codec` and a constructor for each format that has the
//! codec, and add a row to [`REGISTRY`].

#[cfg(feature = "zarr")]
mod astype;
#[cfg(feature = "zarr")]
mod bitround;
#[cfg(feature = "codecs")]
mod bitshuffle;
#[cfg(feature = "codecs")]
mod blosc;
#[cfg(feature = "codecs")]
mod blosc_blocks;
#[cfg(feature = "codecs")]
mod bzip2;
mod chain;
#[cfg(feature = "zarr")]
mod checksum;
#[cfg(feature = "codecs")]
mod deflate;
#[cfg(feature = "zarr")]
mod delta;
mod dtype;
#[cfg(feature = "zarr")]
mod fixedscaleoffset;
#[cfg(feature = "codecs")]
mod hdf5_builtin;
mod hdf5_plugin;
#[cfg(feature = "codecs")]
mod lz4;
#[cfg(feature = "zarr")]
mod lzma;
mod options;
#[cfg(feature = "zarr")]
mod packbits;
#[cfg(feature = "zarr")]
mod quantize;
mod recipe;
mod shuffle;
#[cfg(feature = "codecs")]
mod zstd;

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::chain::{
    BlockCodec, Codec, CodecChain, StoredChunk, check_size, copy_output, output_of,
};
pub(crate) use self::dtype::Dtype;
pub(crate) use self::options::{FilterOptions, ZarrOptions};
pub(crate) use self::recipe::{DeviceStep, Recipe};
use crate::error::{Error, Result};

/// What a constructor returns.
type NewCodec = Result<Arc<dyn Codec>>;

/// A codec in the registry. None means that the format does not accept the codec.
struct Row {
    /// The codec's names in Zarr, and its constructor.
    zarr: Option<(&'static [&'static str], FromZarr)>,
    /// The codec's filter numbers in HDF5, and its constructor.
    hdf5: Option<(&'static [u16], FromHdf5)>,
}

type FromZarr = fn(&ZarrOptions) -> NewCodec;
type FromHdf5 = fn(&FilterOptions) -> NewCodec;

#[rustfmt::skip]
const REGISTRY: &[Row] = &[
    Row { zarr: Some((&["shuffle"], shuffle::from_zarr)), hdf5: Some((&[2], shuffle::from_hdf5)) },
    #[cfg(feature = "codecs")]
    Row { zarr: Some((&["gzip", "zlib"], deflate::from_zarr)), hdf5: Some((&[1], deflate::from_hdf5)) },
    #[cfg(feature = "codecs")]
    Row { zarr: Some((&["zstd"], zstd::from_zarr)), hdf5: Some((&[32015], zstd::from_hdf5)) },
    #[cfg(feature = "codecs")]
    Row { zarr: Some((&["blosc"], blosc::from_zarr)), hdf5: Some((&[32001], blosc::from_hdf5)) },
    #[cfg(feature = "codecs")]
    Row { zarr: Some((&["lz4"], lz4::from_zarr)), hdf5: Some((&[32004], lz4::from_hdf5)) },
    #[cfg(feature = "codecs")]
    Row { zarr: Some((&["bz2"], bzip2::from_zarr)), hdf5: Some((&[307], bzip2::from_hdf5)) },
    #[cfg(feature = "codecs")]
    Row { zarr: None, hdf5: Some((&[32008], bitshuffle::from_hdf5)) },
    // Fletcher-32, SZIP, N-bit, scale-offset and LZF.
    #[cfg(feature = "codecs")]
    Row { zarr: Some((&["fletcher32"], hdf5_builtin::from_zarr)), hdf5: Some((&[3, 4, 5, 6, 32000], hdf5_builtin::from_hdf5)) },
    #[cfg(feature = "zarr")]
    Row { zarr: Some((&["crc32c", "crc32", "adler32"], checksum::from_zarr)), hdf5: None },
    #[cfg(feature = "zarr")]
    Row { zarr: Some((&["lzma"], lzma::from_zarr)), hdf5: None },
    #[cfg(feature = "zarr")]
    Row { zarr: Some((&["astype"], astype::from_zarr)), hdf5: None },
    #[cfg(feature = "zarr")]
    Row { zarr: Some((&["bitround"], bitround::from_zarr)), hdf5: None },
    #[cfg(feature = "zarr")]
    Row { zarr: Some((&["delta"], delta::from_zarr)), hdf5: None },
    #[cfg(feature = "zarr")]
    Row { zarr: Some((&["fixedscaleoffset"], fixedscaleoffset::from_zarr)), hdf5: None },
    #[cfg(feature = "zarr")]
    Row { zarr: Some((&["packbits"], packbits::from_zarr)), hdf5: None },
    #[cfg(feature = "zarr")]
    Row { zarr: Some((&["quantize"], quantize::from_zarr)), hdf5: None },
];

/// Makes the codec that Zarr's metadata names.
pub(crate) fn zarr_codec(options: &ZarrOptions) -> NewCodec {
    let name = options.codec;
    match REGISTRY.iter().filter_map(|row| row.zarr).find(|(names, _)| names.contains(&name)) {
        Some((_, make)) => make(options),
        None => Err(Error::unavailable(format!("the codec {name:?} is not supported"))),
    }
}

/// Makes the codec for an HDF5 filter. A filter that has no row needs a plugin.
pub(crate) fn hdf5_codec(filter: &FilterOptions) -> NewCodec {
    match REGISTRY.iter().filter_map(|row| row.hdf5).find(|(ids, _)| ids.contains(&filter.id)) {
        Some((_, make)) => make(filter),
        None => hdf5_plugin::from_hdf5(filter),
    }
}

/// The compressors that a new array can ask for. HDF5 is written only with gzip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    Gzip,
    Zstd,
    Blosc,
}

impl Compression {
    /// Returns the levels that a new array may ask for, and the default level.
    pub fn levels(self) -> (RangeInclusive<i32>, i32) {
        match self {
            Self::Gzip => (1..=9, 4),
            Self::Zstd => (-99..=22, 3),
            Self::Blosc => (1..=9, 5),
        }
    }

    /// Returns the compressor's name and options for the metadata of a new Zarr array.
    pub fn to_zarr(self, level: i32, shuffles: bool, element_size: usize) -> (&'static str, Value) {
        let shuffle = if shuffles { "shuffle" } else { "noshuffle" };
        match self {
            Self::Gzip => ("gzip", json!({"level": level})),
            Self::Zstd => ("zstd", json!({"level": level, "checksum": false})),
            Self::Blosc => (
                "blosc",
                json!({"cname": "zstd", "clevel": level, "shuffle": shuffle, "typesize": element_size, "blocksize": 0}),
            ),
        }
    }
}
