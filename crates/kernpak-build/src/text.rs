//! Text as editors and shells save it: UTF-8 with or without a byte-order mark, or UTF-16 with one.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use crate::Error;

/// `bytes` as UTF-8 with no mark. Anything that has no mark is left as it is.
pub fn unmarked(bytes: &[u8]) -> Cow<'_, [u8]> {
    match bytes.strip_prefix(b"\xef\xbb\xbf") {
        Some(rest) => rest.into(),
        None => from_utf16(bytes).map_or(bytes.into(), Cow::Owned),
    }
}

/// `None` unless `bytes` start with a mark of UTF-16.
pub(crate) fn from_utf16(bytes: &[u8]) -> Option<Vec<u8>> {
    let (mark, units) = bytes.as_chunks().0.split_first()?;
    let unit = [u16::from_le_bytes, u16::from_be_bytes].into_iter().find(|unit| unit(*mark) == 0xfeff)?;
    Some(String::from_utf16_lossy(&units.iter().copied().map(unit).collect::<Vec<_>>()).into())
}

/// The text of a file. Bytes of another encoding are most often in comments, so they are replaced.
pub fn read(path: &Path) -> Result<String, Error> {
    let bytes = fs::read(path).map_err(Error::io("read", path))?;
    Ok(String::from_utf8_lossy(&unmarked(&bytes)).into())
}
