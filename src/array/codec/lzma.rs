//! numcodecs' `lzma`, whose options are those of Python's module `lzma`: an xz file, an lzma file, or a
//! raw stream.

use std::sync::Arc;

use liblzma::bufread::{XzDecoder, XzEncoder};
use liblzma::stream::{self, Check, Filters, LzmaOptions, Stream};
use serde_json::Value;

use super::chain::{Codec, read_output};
use super::options::ZarrOptions;
use crate::error::{Error, Result};

/// The most memory that a decoder may ask for. The strongest preset needs 65 MiB.
const MAX_MEMORY: u32 = 1 << 30;

const XZ: i32 = 1;
const ALONE: i32 = 2;
const RAW: i32 = 3;

struct Lzma {
    format: i32,
    check: Check,
    preset: u32,
    /// Python's list of filters, for a raw stream, which does not name them itself.
    filters: Option<Value>,
}

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    let format = options.number("format", 0..=RAW).unwrap_or(XZ);
    let checks = [Check::Crc64, Check::None, Check::Crc32, Check::Crc64, Check::Sha256];
    let check = checks[options.choice("check", &[-1, 0, 1, 4, 10]).unwrap_or(0)];
    let preset = options.values["preset"].as_u64().map_or(6, |preset| preset as u32);
    let filters = (format == RAW).then(|| options.values["filters"].clone());
    options.allow(if format == RAW { &["preset", "filters"] } else { &["preset"] });
    if filters.as_ref().is_some_and(|list| filters_of(list).is_none()) {
        return Err(options.lacks("filters"));
    }
    Ok(options.finish_compressor(Lzma { format, check, preset, filters }))
}

/// Builds liblzma's filters from Python's list. Returns None if a filter or an option is not supported.
fn filters_of(list: &Value) -> Option<Filters> {
    const DELTA: u64 = 3;
    const LZMA1: u64 = 0x4000_0000_0000_0001;
    const LZMA2: u64 = 0x21;
    let mut filters = Filters::new();
    for filter in list.as_array().filter(|list| (1..=4).contains(&list.len()))? {
        let number = |name, default| {
            filter.get(name).map_or(Some(default), |it| it.as_u64()?.try_into().ok())
        };
        let id = filter["id"].as_u64()?;
        if id == DELTA {
            let distance: u32 = number("dist", 1)?;
            filters.delta_properties(&[distance.checked_sub(1)?.try_into().ok()?]).ok()?;
            continue;
        }
        let mut lzma = LzmaOptions::new_preset(number("preset", 6)?).ok()?;
        for name in filter.as_object()?.keys() {
            match &**name {
                "dict_size" => lzma.dict_size(number(name, 0).filter(|&size| size <= MAX_MEMORY)?),
                "lc" => lzma.literal_context_bits(number(name, 0)?),
                "lp" => lzma.literal_position_bits(number(name, 0)?),
                "pb" => lzma.position_bits(number(name, 0)?),
                // These change only how hard the encoder searches.
                "id" | "preset" | "mode" | "nice_len" | "mf" | "depth" => continue,
                _ => return None,
            };
        }
        match id {
            LZMA1 => filters.lzma1(&lzma),
            LZMA2 => filters.lzma2(&lzma),
            _ => return None,
        };
    }
    Some(filters)
}

fn refusal(cause: stream::Error) -> Error {
    match cause {
        stream::Error::Mem => Error::from_errno(libc::ENOMEM),
        _ => Error::unavailable(format!("its options are not supported ({cause})")),
    }
}

impl Codec for Lzma {
    fn name(&self) -> String {
        "lzma".into()
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let stream = match self.filters.as_ref().and_then(filters_of) {
            Some(filters) => Stream::new_raw_decoder(&filters),
            None => Stream::new_auto_decoder(MAX_MEMORY.into(), stream::CONCATENATED),
        };
        read_output(XzDecoder::new_stream(from, stream.map_err(refusal)?), into)
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let stream = match (self.format, self.filters.as_ref().and_then(filters_of)) {
            (_, Some(filters)) => Stream::new_raw_encoder(&filters),

            (ALONE, None) => {
                LzmaOptions::new_preset(self.preset).and_then(|it| Stream::new_lzma_encoder(&it))
            }
            (_, None) => Stream::new_easy_encoder(self.preset, self.check),
        };
        read_output(XzEncoder::new_stream(from, stream.map_err(refusal)?), into)
    }
}
