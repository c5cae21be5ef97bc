//! The padding of fixed-length strings, as a codec. HDF5 may pad a string with spaces, or leave
//! anything behind its NUL. Readers get zeros there, as they do from h5py.

use crate::array::codec::{Codec, copy_output};
use crate::error::{Error, Result};

/// A string within an element, whose padding need not be zeros.
#[derive(Clone, PartialEq)]
pub(crate) struct PaddedString {
    pub offset: usize,
    /// The count and the stride of each array around the string.
    pub repeats: Vec<(usize, usize)>,
    size: usize,
    has_spaces: bool,
}

impl PaddedString {
    /// Returns None if the string needs no change. `padding` is HDF5's number for its kind.
    pub fn new(size: usize, padding: u8) -> Option<Self> {
        const TERMINATED: u8 = 0;
        const SPACES: u8 = 2;
        let has_spaces = padding == SPACES;
        (has_spaces || (padding == TERMINATED && size > 1)).then(|| Self {
            offset: 0,
            repeats: Vec::new(),
            size,
            has_spaces,
        })
    }

    fn count(&self) -> usize {
        self.repeats.iter().map(|(count, _)| count).product()
    }
}

/// The codec between stored elements and those whose strings are padded with zeros.
#[derive(Clone, PartialEq)]
pub(crate) struct StringPadding {
    element_size: usize,
    strings: Vec<PaddedString>,
}

impl StringPadding {
    /// Fails if the strings overlap so much that they outgrow their element.
    pub fn new(element_size: usize, strings: Vec<PaddedString>) -> Result<Self> {
        match strings.iter().map(|it| it.count() * it.size).sum::<usize>() <= element_size {
            true => Ok(Self { element_size, strings }),
            false => Err(Error::damaged("the fields of its compound overlap")),
        }
    }

    /// Returns the codec for rewriting a chunk, which keeps what lies behind the NUL of other strings.
    pub fn for_writes(&self) -> Self {
        Self { strings: self.strings.iter().filter(|it| it.has_spaces).cloned().collect(), ..*self }
    }

    /// Returns whether the codec changes nothing.
    pub fn is_needless(&self) -> bool {
        self.strings.is_empty()
    }

    /// Calls `change` with each string of whole elements, and whether spaces pad it in the file.
    fn each(&self, elements: &mut [u8], change: impl Fn(&mut [u8], bool)) {
        for element in elements.chunks_exact_mut(self.element_size) {
            for string in &self.strings {
                for index in 0..string.count() {
                    let step = |(offset, index), &(count, stride): &(usize, usize)| {
                        (offset + index % count * stride, index / count)
                    };
                    let (offset, _) = string.repeats.iter().fold((string.offset, index), step);
                    change(&mut element[offset..][..string.size], string.has_spaces);
                }
            }
        }
    }

    /// Replaces the padding of stored elements with zeros.
    pub fn to_zeros(&self, elements: &mut [u8]) {
        self.each(elements, |string, has_spaces| {
            let end = match has_spaces {
                true => string.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1),
                false => memchr::memchr(0, string).unwrap_or(string.len()),
            };
            string[end..].fill(0);
        });
    }
}

impl Codec for StringPadding {
    fn name(&self) -> String {
        "padded strings".into()
    }

    fn bound(&self, size: usize) -> usize {
        size
    }

    fn decode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        copy_output(from, into).inspect(|&size| self.to_zeros(&mut into[..size]))
    }

    fn encode(&self, from: &[u8], into: &mut [u8]) -> Result<usize> {
        let pad = |string: &mut [u8], has_spaces: bool| {
            let end = string.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            // A string's own last space would be taken for padding.
            if has_spaces && !string[..end].ends_with(b" ") {
                string[end..].fill(b' ');
            }
        };
        copy_output(from, into).inspect(|&size| self.each(&mut into[..size], pad))
    }
}
