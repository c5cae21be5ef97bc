//! Whether GPUDirect Storage can work here, decided from a few small files.
//!
//! Asking libcufile costs half a second, and without GDS its answer is a slow fallback.

use std::fs::{self, File};

use once_cell::race::OnceBox;
use serde_json::Value;

use super::cufile::properties;
use crate::config::parse;
use crate::error::{Error, Result};

/// Returns the name of the mechanism that GDS would use, or the reason why GDS cannot work.
pub fn mechanism() -> Result<&'static str> {
    static MECHANISM: OnceBox<Result<&str>> = OnceBox::new();
    MECHANISM.get_or_init(|| Box::new(probe())).clone()
}

/// As [`mechanism`], but on success also opens cuFile's driver, and checks that cuFile agrees.
pub fn confirmed() -> Result<&'static str> {
    let mechanism = mechanism()?;
    if properties::get("nvfs_major_version")? == 0 && properties::get("status_flags")? == 0 {
        return Err(Error::unavailable("cuFile found no storage that supports GDS")
            .with_remedy("NVIDIA's `gdscheck -p` says more"));
    }
    Ok(mechanism)
}

fn probe() -> Result<&'static str> {
    let refuse = |reason: &str, remedy: &str| Err(Error::unavailable(reason).with_remedy(remedy));
    let mechanism = if exists("/proc/driver/nvidia-fs/version") {
        if !exists("/dev/nvidia-fs0") {
            return refuse(
                "nvidia-fs is loaded, but /dev/nvidia-fs0 cannot be opened",
                "for GDS, give the container the /dev/nvidia-fs* devices",
            );
        }
        "nvidia-fs"
    } else if !p2pdma_is_configured() {
        return refuse(
            "nvidia-fs is not loaded, and P2PDMA is not turned on in cufile.json",
            "for GDS, load the nvidia-fs module or set use_pci_p2pdma",
        );
    } else if cfg!(target_arch = "x86_64") && !has_static_bar1() {
        return refuse(
            "P2PDMA is turned on, but the NVIDIA driver runs without a static BAR1",
            "for GDS, load the driver with RMForceStaticBar1=1",
        );
    } else {
        "P2PDMA"
    };
    if !exists("/run/udev") {
        return refuse(
            "cuFile needs /run/udev, which cannot be read",
            "for GDS, mount /run/udev into the container",
        );
    }
    Ok(mechanism)
}

fn exists(path: &str) -> bool {
    use std::os::unix::fs::OpenOptionsExt;
    // With O_PATH, opening a device file does not call its driver.
    File::options().read(true).custom_flags(libc::O_PATH).open(path).is_ok()
}

fn has_static_bar1() -> bool {
    let parameters = fs::read_to_string("/proc/driver/nvidia/params").unwrap_or_default();
    parameters.contains("RMForceStaticBar1=1")
}

fn p2pdma_is_configured() -> bool {
    let variable = std::env::var("CUFILE_USE_PCIP2PDMA").ok();
    variable
        .and_then(|text| parse::switch(&text))
        .unwrap_or_else(|| turns_on_p2pdma(configuration()))
}

/// Returns whether cufile.json leaves cuFile the threads that its stream calls need.
pub(super) fn allows_stream_calls() -> bool {
    let execution = &configuration()["execution"];
    execution["parallel_io"] != false && execution["max_io_threads"] != 0
}

/// Returns cufile.json, or null if the file is missing or invalid.
fn configuration() -> &'static Value {
    static READ: OnceBox<Value> = OnceBox::new();
    READ.get_or_init(|| {
        let path = std::env::var_os("CUFILE_ENV_PATH_JSON").filter(|path| !path.is_empty());
        let text = fs::read(path.unwrap_or_else(|| "/etc/cufile.json".into()));
        Box::new(parse_json(&text.unwrap_or_default()))
    })
}

fn parse_json(text: &[u8]) -> Value {
    serde_json::from_reader(json_comments::StripComments::new(text)).unwrap_or_default()
}

/// Searches at every depth, since the key may be under "properties" or under a kind of storage.
fn turns_on_p2pdma(section: &Value) -> bool {
    let is_on = |(key, value): (&String, &Value)| {
        (key == "use_pci_p2pdma" && *value == true) || turns_on_p2pdma(value)
    };
    section.as_object().into_iter().flatten().any(is_on)
}

#[cfg(test)]
mod tests {
    fn turns_on_p2pdma(text: &[u8]) -> bool {
        super::turns_on_p2pdma(&super::parse_json(text))
    }

    #[test]
    fn the_key_counts_at_any_depth_but_not_in_a_comment() {
        assert!(turns_on_p2pdma(b"{ // on\n \"properties\": {\"use_pci_p2pdma\": true}}"));
        assert!(turns_on_p2pdma(br#"{"block": {"nvme": {"use_pci_p2pdma": true}}}"#));
        assert!(!turns_on_p2pdma(b"{ // \"use_pci_p2pdma\": true\n \"use_pci_p2pdma\": false}"));
        assert!(!turns_on_p2pdma(b"{\"use_pci_p2pdma\": tr"));
    }
}
