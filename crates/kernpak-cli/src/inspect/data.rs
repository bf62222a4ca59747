//! What `kpk inspect` says of constants and test cases. The fields' names are JSON keys.

use anyhow::Result;
use kernpak_package::{Array, Error, Package, TestCase};
use serde::Serialize;

use crate::text::{list, size};

#[derive(Serialize)]
pub struct ArrayRow {
    name: String,
    /// These are unknown for a constant that needs a later release.
    dtype: Option<String>,
    shape: Option<Vec<usize>>,
    bytes: Option<u64>,
    data: Option<String>,
}

#[derive(Serialize)]
pub struct TestRow {
    name: Option<String>,
    args: Vec<String>,
    expect: Vec<ArrayRow>,
}

impl ArrayRow {
    pub fn constants(package: &Package, names: &[String]) -> Result<Vec<Self>> {
        let row = |name: &String| Ok(Self::new(name, if_known(package.constant(name))?.as_ref()));
        names.iter().map(row).collect()
    }

    fn new(name: &str, array: Option<&Array>) -> Self {
        Self {
            name: name.into(),
            dtype: array.map(|array| array.dtype.to_string()),
            shape: array.map(|array| array.shape.clone()),
            bytes: array.and_then(Array::byte_len),
            data: array.map(|array| array.id.to_string()),
        }
    }

    /// Its name, its type and shape, and its size.
    pub fn cells(&self) -> [String; 3] {
        let layout = self.dtype.as_ref().zip(self.shape.as_ref());
        let layout =
            layout.map_or("needs a later kernpak".into(), |(dtype, shape)| format!("{dtype}{shape:?}"));
        [self.name.clone(), layout, self.bytes.map(size).unwrap_or_default()]
    }
}

impl TestRow {
    /// `None` if they need a later release.
    pub fn all(package: &Package, name: &str) -> Result<Option<Vec<Self>>> {
        let row = |case: TestCase| Self {
            expect: case.expect.iter().map(|(name, array)| ArrayRow::new(name, Some(array))).collect(),
            args: case.args.into_keys().collect(),
            name: case.name,
        };
        Ok(if_known(package.tests(name))?.map(|cases| cases.into_iter().map(row).collect()))
    }

    /// `number` counts from 1.
    pub fn line(&self, number: usize) -> String {
        let results =
            self.expect.iter().map(ArrayRow::cells).map(|[name, layout, _]| format!("{name}: {layout}"));
        format!("{} expects {}", self.name.clone().unwrap_or_else(|| format!("#{number}")), list(results))
    }
}

fn if_known<T>(record: Result<T, Error>) -> Result<Option<T>> {
    match record {
        Err(Error::Unsupported { .. }) => Ok(None),
        record => Ok(Some(record?)),
    }
}
