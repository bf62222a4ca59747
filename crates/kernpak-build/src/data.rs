//! Constants and test cases, with the bytes of their arrays.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kernpak_package::{Array, ArrayData, ArrayId, Kernel, Package, PackageBuilder, TestCase};

use crate::Error;

/// Those of one input.
#[derive(Debug, Default)]
pub(crate) struct Data {
    pub constants: BTreeMap<String, Array>,
    /// By the name of what they call.
    pub tests: BTreeMap<String, Vec<TestCase>>,
    pub bytes: HashMap<ArrayId, ArrayData>,
}

impl Data {
    /// The constants of `package`, and the cases of these of its kernels. The bytes stay where they are.
    pub fn read(package: &Package, kernels: &[Kernel]) -> Result<Self, Error> {
        let mut data = Self::default();
        for name in package.constant_names()? {
            let array = package.constant(&name)?;
            data.constants.insert(name, array);
        }
        for Kernel { name, .. } in kernels {
            data.tests.insert(name.clone(), package.tests(name)?);
        }
        let tested = data.tests.values().flatten().flat_map(TestCase::arrays).map(|(_, array)| array);
        for array in data.constants.values().chain(tested) {
            data.bytes.insert(array.id, package.array_data(array)?);
        }
        Ok(data)
    }

    pub fn add_constant(&mut self, name: &str, array: Array, bytes: ArrayData) -> Result<(), String> {
        self.bytes.insert(array.id, bytes);
        match self.constants.insert(name.into(), array.clone()) {
            Some(known) if known != array => Err(format!("two different constants are called `{name}`")),
            _ => Ok(()),
        }
    }

    /// Takes the constants of `other`.
    pub fn absorb(&mut self, other: Self) -> Result<(), String> {
        let mut constants = other.constants.iter();
        constants.try_for_each(|(name, array)| {
            self.add_constant(name, array.clone(), other.bytes[&array.id].clone())
        })
    }
}

/// Those of all the inputs, in a form that does not depend on their order.
#[derive(Default)]
pub(crate) struct Merged {
    constants: BTreeMap<String, (Array, PathBuf)>,
    /// For each name, every list of cases that an input has given, under its spellings.
    tests: BTreeMap<String, BTreeMap<Vec<String>, Vec<TestCase>>>,
    bytes: HashMap<ArrayId, ArrayData>,
    /// Constants that differ between inputs, to be reported along with the kernels that do.
    pub conflicts: Vec<String>,
}

/// Tells cases apart and orders them, which `==` cannot where there is a NaN or a zero with a sign.
fn spelling(case: &TestCase) -> String {
    format!("{case:?}")
}

impl Merged {
    pub fn add(&mut self, data: Data, path: &Path) {
        for (name, array) in &data.constants {
            if let Some((known, first)) = self.constants.get(name).filter(|(known, _)| known != array) {
                let (first, second) = (first.display(), path.display());
                let cause = if (known.dtype, &known.shape) == (array.dtype, &array.shape) {
                    "their values differ".into()
                } else {
                    format!("one is {known} and the other {array}")
                };
                self.conflicts.push(format!(
                    "{first} and {second} each have a different constant called `{name}`: {cause}"
                ));
            }
        }
        self.constants.extend(data.constants.into_iter().map(|(name, array)| (name, (array, path.into()))));
        for (name, cases) in data.tests {
            self.tests.entry(name).or_default().insert(cases.iter().map(spelling).collect(), cases);
        }
        self.bytes.extend(data.bytes);
    }

    pub fn constants(&self) -> BTreeMap<&str, &Array> {
        self.constants.iter().map(|(name, (array, _))| (name.as_str(), array)).collect()
    }

    pub fn has_constants(&self) -> bool {
        !self.constants.is_empty()
    }

    /// The size of all the arrays.
    pub fn byte_len(&self) -> u64 {
        self.bytes.values().map(ArrayData::byte_len).fold(0, u64::saturating_add)
    }

    /// `builder` has the kernels. Each gets the cases of all the inputs, and those that are equal once.
    pub fn add_to(&self, builder: &mut PackageBuilder) -> Result<(), Error> {
        self.bytes.values().for_each(|data| _ = builder.add_array_data(data.clone()));
        for (name, (array, path)) in &self.constants {
            builder.add_constant(name, array.clone()).map_err(|error| Error::input(path, error))?;
        }
        for (name, lists) in &self.tests {
            let (all, mut seen) =
                (lists.iter().flat_map(|(keys, cases)| keys.iter().zip(cases)), HashSet::new());
            for (_, case) in all.filter(|(spelling, _)| seen.insert(*spelling)) {
                builder.add_test(name, case.clone())?;
            }
        }
        Ok(())
    }
}
