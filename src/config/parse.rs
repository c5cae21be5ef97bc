//! Parses values as people type them. Case and surrounding spaces never matter.

use std::time::Duration;

use super::CompatMode;

/// Parses a number of bytes. `K`, `KB` and `KiB` all mean 1024.
pub fn size(text: &str) -> Option<u64> {
    let text = text.trim();
    // "1.5" has lost its unit, and "4.096" may mean 4096: neither should round to a few bytes.
    let has_prefix = text.contains(|letter: char| "kmgtp".contains(letter.to_ascii_lowercase()));
    if text.contains('.') && !has_prefix {
        return None;
    }
    parse_size::Config::new().with_binary().parse_size(text).ok()
}

/// Parses a time, whose unit is the second unless it names one, and rounds it up to whole seconds.
pub(crate) fn seconds(text: &str) -> Option<u32> {
    let text = text.trim().to_ascii_lowercase();
    let time = text.parse().map_or_else(
        |_| humantime::parse_duration(&text).ok(),
        |seconds| Duration::try_from_secs_f64(seconds).ok(),
    );
    time?.as_nanos().div_ceil(1_000_000_000).try_into().ok().filter(|&seconds| seconds > 0)
}

/// Parses ON, TRUE, YES or 1, and their opposites.
pub(crate) fn switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_uppercase().as_str() {
        "ON" | "TRUE" | "YES" | "1" => Some(true),
        "OFF" | "FALSE" | "NO" | "0" => Some(false),
        _ => None,
    }
}

/// Parses AUTO, or any spelling of a switch.
pub(crate) fn compat_mode(text: &str) -> Option<CompatMode> {
    match switch(text) {
        Some(true) => Some(CompatMode::On),
        Some(false) => Some(CompatMode::Off),
        None => text.trim().eq_ignore_ascii_case("auto").then_some(CompatMode::Auto),
    }
}

/// Parses a list of three-digit codes, and returns them joined by commas, or NONE.
pub(crate) fn http_statuses(text: &str) -> Option<String> {
    if text.eq_ignore_ascii_case("none") {
        return Some("NONE".into());
    }
    let codes: Vec<_> = text.split([',', ' ', '\t']).filter(|code| !code.is_empty()).collect();
    let is_code = |code: &&str| code.len() == 3 && code.bytes().all(|digit| digit.is_ascii_digit());
    (!codes.is_empty() && codes.iter().all(is_code)).then(|| codes.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_units_in_any_case_and_spacing() {
        for text in ["4M", "4m", "4MB", "4 MiB", " 4mib\r\n", "4096k", "4194304", "4_194_304"] {
            assert_eq!(size(text), Some(4 << 20), "{text:?}");
        }
        assert_eq!(size("1.5G"), Some(3 << 29));
    }

    #[test]
    fn junk_is_not_a_size() {
        for text in ["", "M", "-1", "4X", "4M4", "4,096", "4.096", "1.5B", "0x10", "99999999999G"] {
            assert_eq!(size(text), None, "{text:?}");
        }
    }

    #[test]
    fn a_time_takes_units_and_is_rounded_up() {
        for text in
            ["90", "+90", "90s", " 90 S\r\n", "1m30s", "1.5min", "1M 30s", "89001ms", "89.5"]
        {
            assert_eq!(seconds(text), Some(90), "{text:?}");
        }
        for text in ["0", "0s", "-1", "s", "inf", "90x", "4294967296"] {
            assert_eq!(seconds(text), None, "{text:?}");
        }
    }

    #[test]
    fn compat_mode_takes_every_spelling() {
        for text in ["on", " True", "YES", "1"] {
            assert_eq!(compat_mode(text), Some(CompatMode::On));
        }
        for text in ["Off ", "false", "no", "0"] {
            assert_eq!(compat_mode(text), Some(CompatMode::Off));
        }
        assert_eq!(compat_mode(" auto "), Some(CompatMode::Auto));
        assert_eq!(compat_mode("2"), None);
    }
}
