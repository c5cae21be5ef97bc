//! The steps in which a GPU undoes a chain of codecs.

use crate::cuda::decode::{Checksum, Container, Format, Shuffle, ShuffleKind};

/// A compressor, as the kernels know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Compressor {
    pub container: Container,
    pub format: Format,
    /// The container's own shuffle, of which its header has the details.
    pub shuffle: Shuffle,
}

/// What the kernels do to undo one codec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DeviceStep {
    Nothing,
    Check { checksum: Checksum, is_first: bool },
    Decompress(Compressor),
    Unshuffle(Shuffle),
}

impl DeviceStep {
    /// Returns the step for a compressor that does not shuffle.
    pub fn decompress(container: Container, format: Format) -> Self {
        Self::Decompress(Compressor { container, format, shuffle: Shuffle::default() })
    }
}

/// The steps for chunks of one size, in the order in which they decode.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub steps: Vec<DeviceStep>,
    /// A last shuffle of the whole chunk, which is undone as the elements are placed.
    pub last_shuffle: Shuffle,
    pub compressor: Compressor,
    /// The size of the compressor's output, which may have checksums.
    pub size: u32,
    /// The size of the checksums around the compressor's input.
    pub outer_checksums: u32,
}

impl Recipe {
    /// The largest chunk that the kernels decode, in bytes.
    pub const MAX_CHUNK: u64 = 64 << 20;

    /// Takes a step for each codec, in the order in which they encode. Returns None unless they have
    /// one compressor, with only checksums after it.
    pub fn new(codecs: impl Iterator<Item = DeviceStep>, chunk_bytes: u64) -> Option<Self> {
        let mut size = (chunk_bytes <= Self::MAX_CHUNK).then_some(chunk_bytes as u32)?;
        let (mut steps, mut found, mut outer_checksums) = (Vec::new(), None, 0);
        for step in codecs {
            match (step, found) {
                (DeviceStep::Nothing, _) => continue,
                (DeviceStep::Check { .. }, None) => size += 4,
                (DeviceStep::Check { .. }, Some(_)) => outer_checksums += 4,
                (DeviceStep::Unshuffle(_), None) => {}
                (DeviceStep::Decompress(compressor), None) => {
                    found = Some(compressor);
                    let shuffles = compressor.shuffle.kind != ShuffleKind::Nothing;
                    steps.extend(shuffles.then_some(DeviceStep::Unshuffle(compressor.shuffle)));
                }
                _ => return None,
            }
            steps.push(step);
        }
        steps.reverse();
        let last_shuffle = match steps.last() {
            Some(&DeviceStep::Unshuffle(
                it @ Shuffle { kind: ShuffleKind::Bytes, element, block },
            )) if block >= size
                && element.is_power_of_two()
                && chunk_bytes.is_multiple_of(element.into()) =>
            {
                steps.pop();
                it
            }
            _ => Shuffle::default(),
        };
        Some(Self { steps, last_shuffle, compressor: found?, size, outer_checksums })
    }

    /// Returns whether the chunks need a second buffer.
    pub fn unshuffles(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, DeviceStep::Unshuffle(_)))
    }

    /// Returns how far into its buffer a decoded chunk starts.
    pub fn final_offset(&self) -> u32 {
        let last =
            self.steps.iter().rev().take_while(|step| matches!(step, DeviceStep::Check { .. }));
        4 * last.filter(|step| matches!(step, DeviceStep::Check { is_first: true, .. })).count()
            as u32
    }
}
