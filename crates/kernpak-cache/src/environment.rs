//! The folder and the cap that environment variables ask for.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{self, PathBuf};

pub const SIZE: &str = "KERNPAK_CACHE_SIZE";

/// `KERNPAK_CACHE_SIZE` holds something other than a size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidSize(OsString);

impl fmt::Display for InvalidSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SIZE} is `{}`; wanted a size such as 500M or 2G, or 0 for no cache", self.0.display())
    }
}

impl std::error::Error for InvalidSize {}

pub fn folder(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<PathBuf> {
    let absolute = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || {
        let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
        let named = absolute(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
        Some(named.or_else(|| Some(absolute("HOME")?.join(in_home)))?.join("kernpak"))
    };
    match variable("KERNPAK_CACHE_DIR").filter(|named| !named.is_empty()) {
        // The cache should not move when the program changes its working directory.
        Some(named) => path::absolute(named).ok(),
        None => usual(),
    }
}

/// `None` if `value` is empty.
pub fn limit(value: &OsStr) -> Result<Option<u64>, InvalidSize> {
    if value.is_empty() {
        return Ok(None);
    }
    value.to_str().and_then(bytes).map(Some).ok_or_else(|| InvalidSize(value.into()))
}

fn bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(text.len()));
    let shift = match unit.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    // The cast saturates.
    Some((number.parse::<f64>().ok()? * (1_u64 << shift) as f64) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units_in_either_case() {
        for (text, bytes) in [
            ("0", 0),
            ("12345", 12345),
            ("64k", 64 << 10),
            (" 500 MB ", 500 << 20),
            ("2G", 2 << 30),
            ("1.5GiB", 3 << 29),
            ("99999999999T", u64::MAX),
        ] {
            assert_eq!(limit(text.as_ref()), Ok(Some(bytes)), "{text}");
        }
        assert_eq!(limit("".as_ref()), Ok(None));
        for text in ["G", "-1", "2X", "1.2.3", "inf", "1e9", "2é"] {
            assert!(limit(text.as_ref()).unwrap_err().to_string().contains(text));
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_folder_follows_the_environment() {
        let folder = |set: &[(&str, &str)]| {
            folder(|name| set.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into()))
        };
        let all = [("KERNPAK_CACHE_DIR", "mine"), ("XDG_CACHE_HOME", "/xdg"), ("HOME", "/home/me")];
        assert_eq!(folder(&all), Some(std::env::current_dir().unwrap().join("mine")));
        assert_eq!(folder(&[("KERNPAK_CACHE_DIR", ""), all[1], all[2]]), Some("/xdg/kernpak".into()));
        assert_eq!(folder(&[("XDG_CACHE_HOME", "relative"), all[2]]), Some("/home/me/.cache/kernpak".into()));
        assert_eq!(folder(&[]), None);
    }
}
