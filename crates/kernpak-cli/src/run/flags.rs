//! The values that the flags of `kpk run` take.

use std::str::FromStr;

use kernpak::Scalar;

use crate::array::ArrayFile;

/// `X[,Y,Z]`. An axis that is left out is 1.
pub fn axes<T: FromStr + From<u8> + Copy>(text: &str) -> Result<[T; 3], String> {
    let sizes: Vec<T> =
        text.split(',').map(|size| size.trim().parse().ok()).collect::<Option<_>>().unwrap_or_default();
    if !(1..=3).contains(&sizes.len()) {
        return Err("wanted one to three whole numbers, as in 8 or 16,16".into());
    }
    Ok(std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(T::from(1))))
}

pub fn tolerance(text: &str) -> Result<f64, String> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    value.ok_or_else(|| "wanted a number that is not negative, such as 1e-3".into())
}

/// A scalar in its text form.
pub fn scalar(text: &str) -> Result<Scalar, String> {
    text.parse::<Scalar>().map_err(|error| error.to_string())
}

/// `ID_OR_NAME=V`.
pub fn constant(text: &str) -> Result<(String, Scalar), String> {
    let (key, value) = pair(text, "WIDTH=128")?;
    Ok((key, scalar(value)?))
}

/// `KEY=FILE`.
pub fn keyed_file(text: &str) -> Result<(String, ArrayFile), String> {
    pair(text, "y=result.npy").map(|(key, file)| (key, ArrayFile::new(file)))
}

fn pair<'a>(text: &'a str, example: &str) -> Result<(String, &'a str), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() && !value.is_empty() => Ok((key.into(), value)),
        _ => Err(format!("wanted a key and a value, as in {example}")),
    }
}
