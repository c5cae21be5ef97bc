//! numcodecs' `packbits`: a byte that counts the padding bits, and then eight booleans to a byte, with
//! the first in the highest bit.

use std::sync::Arc;

use super::chain::{Codec, output_of, take_big_endian};
use super::dtype::Dtype;
use super::options::ZarrOptions;
use crate::element::Element;
use crate::error::{Error, Result};

struct PackBits;

/// Makes the codec from its options in Zarr.
pub(crate) fn from_zarr(options: &ZarrOptions) -> Result<Arc<dyn Codec>> {
    if !options.is_v2 && options.input.element != Element::Bool {
        return Err(Error::unavailable("the codec packbits is supported only for booleans"));
    }
    options.finish().map(|()| Arc::new(PackBits) as _)
}

impl Codec for PackBits {
    fn name(&self) -> String {
        "packbits".into()
    }

    fn bound(&self, size: usize) -> usize {
        1 + size.div_ceil(8)
    }

    fn encoded_type(&self) -> Option<Dtype> {
        Some(Dtype::native(Element::UInt8))
    }

    fn is_elementwise(&self) -> bool {
        false
    }

    fn decode(&self, mut from: &[u8], into: &mut [u8]) -> Result<usize> {
        let padding = take_big_endian(&mut from, 1)?;
        let output = output_of(into, (8 * from.len()).saturating_sub(padding))?;
        for (booleans, byte) in output.chunks_mut(8).zip(from) {
            (0..).zip(booleans).for_each(|(index, boolean)| *boolean = byte >> (7 - index) & 1);
        }
        Ok(output.len())
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        into[0] = (from.len().next_multiple_of(8) - from.len()) as u8;
        for (byte, booleans) in into[1..].iter_mut().zip(from.chunks(8)) {
            *byte = (0..).zip(booleans).map(|(index, &it)| u8::from(it != 0) << (7 - index)).sum();
        }
        Ok(into.len())
    }
}
