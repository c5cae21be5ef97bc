//! The GPU architecture that code is compiled for.

use std::fmt;

use super::table::Nvrtc;
use crate::cuda::current;
use crate::cuda::device::Device;
use crate::error::{Error, Result};

/// A target of the compiler, such as `sm_90a` or `compute_80`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Architecture {
    /// Whether the code is PTX, and not machine code.
    pub(super) is_virtual: bool,
    /// 10 × major + minor.
    capability: u16,
    /// The letter of a variant with more features, as in sm_90a.
    variant: Option<char>,
}

impl Architecture {
    /// Parses `sm_90`, `sm_90a` or `compute_80`, in any case. `90` and `9.0` mean `sm_90`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(&text.trim().to_ascii_lowercase()).ok_or_else(|| {
            Error::invalid(format!("{text:?} is no architecture"))
                .with_remedy("name one such as sm_90, or compute_80 for PTX")
        })
    }

    /// Returns the target for machine code of this compute capability.
    pub fn of_device(capability: i32) -> Self {
        Self { is_virtual: false, capability: capability as u16, variant: None }
    }

    /// Returns the target for machine code of the current device.
    pub fn of_current_device() -> Result<Self> {
        let capability = current::device(None).and_then(Device::capability);
        capability.map(Self::of_device).map_err(|error| error.during("no architecture is named"))
    }

    /// Returns the newest PTX target among the `known` that this device can run, or `None` if NVRTC
    /// knows the device itself.
    pub(super) fn ptx_fallback(self, known: &[i32]) -> Option<Self> {
        let wanted = i32::from(self.capability);
        let nearest = known.iter().copied().filter(|&capability| capability <= wanted).max()?;
        (nearest < wanted).then(|| Self { is_virtual: true, ..Self::of_device(nearest) })
    }

    fn read(text: &str) -> Option<Self> {
        let after = |prefix| text.strip_prefix(prefix).map(|t| t.strip_prefix('_').unwrap_or(t));
        let is_virtual = text.starts_with("compute");
        let rest = after("compute").or(after("sm")).unwrap_or(text);
        let number = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        let digits = match number.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => [major, minor].concat(),
            _ => number.to_owned(),
        };
        let is_plain = digits.bytes().all(|digit| digit.is_ascii_digit());
        let capability = digits.parse().ok().filter(|n| is_plain && (10..1000).contains(n))?;
        Some(Self { is_virtual, capability, variant: rest[number.len()..].chars().next() })
    }

    /// Fails, with the list of known architectures, if NVRTC does not know this one.
    pub(super) fn check_supported(self, nvrtc: &Nvrtc) -> Result<()> {
        let known = nvrtc.capabilities()?;
        if known.contains(&self.capability.into()) {
            return Ok(());
        }
        let (major, minor) = nvrtc.version()?;
        let known: Vec<_> = known.iter().map(i32::to_string).collect();
        let known = known.join(", ");
        Err(Error::invalid(format!("NVRTC {major}.{minor} has no {self}, only {known}"))
            .with_remedy("name one of these, or set KVIKIO_NVRTC_LIBRARY to another release"))
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}_{}", if self.is_virtual { "compute" } else { "sm" }, self.capability)?;
        self.variant.map_or(Ok(()), |letter| write!(out, "{letter}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_architecture_is_read_as_people_type_it() {
        let read = |text| Architecture::parse(text).unwrap().to_string();
        for text in ["sm_90", " SM_90\r\n", "sm90", "90", "9.0"] {
            assert_eq!(read(text), "sm_90");
        }
        assert_eq!(read("10.0f"), "sm_100f");
        assert_eq!(read("Compute_90A"), "compute_90a");
    }

    #[test]
    fn junk_is_no_architecture() {
        for text in
            ["", "sm_", "9", "+90", "9.00", "sm_90 -G", "sm_90aa", "H100", "lto_90", "80,90"]
        {
            assert!(Architecture::parse(text).is_err(), "{text:?}");
        }
    }
}
