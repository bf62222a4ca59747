//! Test cases: calls that a package keeps, with the results that they should give.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Array, DType, Scalar, View};
use crate::expr::Expr;
use crate::text::{is_default, stored_as_text};

/// One call, and what some of its buffers hold afterwards.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TestCase {
    /// What reports call it, in place of its number.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The arguments, by parameter. One that is not here is left out of the call.
    pub args: BTreeMap<String, TestArg>,
    /// The elements that buffers should have, by parameter.
    pub expect: BTreeMap<String, Array>,
    /// `T` in `|found - expected| <= T + T * |expected|`. Without it, the element type decides.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerance: Option<f64>,
    /// The label of the only variant to use.
    #[serde(skip_serializing_if = "is_default")]
    pub variant: Option<String>,
    /// Work-groups to launch. This and the next three win over the contract.
    #[serde(skip_serializing_if = "is_default")]
    pub grid: Option<[u64; 3]>,
    /// Threads to launch, in place of `grid`.
    #[serde(skip_serializing_if = "is_default")]
    pub threads: Option<[u64; 3]>,
    /// Threads in a work-group.
    #[serde(skip_serializing_if = "is_default")]
    pub block: Option<[u32; 3]>,
    /// Bytes of dynamic shared memory.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: Option<u32>,
}

/// One argument of a [`TestCase`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TestArg {
    /// A number or a boolean.
    Scalar(Scalar),
    /// A string or a type's name, for a selector.
    Text(String),
    /// An absent buffer, or a null pointer.
    None,
    /// The bytes of a struct, as an array of `u8`.
    Struct(Array),
    /// Bytes of local memory, worked out at launch.
    LocalSize(Expr),
    /// A buffer.
    Buffer {
        /// What it lies in.
        memory: Memory,
        /// Which of that it is. Without a view it is all of it, or for [`Memory::SameAs`] all that the
        /// other argument is.
        #[serde(default, skip_serializing_if = "is_default")]
        view: Option<View>,
    },
}

/// The device memory of a test case's buffer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Memory {
    /// Its own, with a copy of this array.
    Array(Array),
    /// Its own, with zeros.
    Zeros {
        /// The type of the elements.
        #[serde(rename = "type")]
        dtype: DType,
        /// The dimensions.
        #[serde(default)]
        shape: Vec<usize>,
    },
    /// That of the argument with this name, which has its own.
    SameAs(String),
}

stored_as_text!(Scalar);

impl Memory {
    /// Its type and shape, if it is an argument's own.
    #[doc(hidden)]
    pub fn layout(&self) -> Option<(DType, &[usize])> {
        match self {
            Self::Array(Array { dtype, shape, .. }) | Self::Zeros { dtype, shape } => Some((*dtype, shape)),
            Self::SameAs(_) => None,
        }
    }
}

impl TestCase {
    /// Each array that it refers to, with the name of its parameter: the arguments, then the results.
    pub fn arrays(&self) -> impl Iterator<Item = (&str, &Array)> {
        let given = self.args.iter().filter_map(|(name, arg)| match arg {
            TestArg::Struct(array) | TestArg::Buffer { memory: Memory::Array(array), .. } => {
                Some((name, array))
            }
            _ => None,
        });
        given.chain(&self.expect).map(|(name, array)| (name.as_str(), array))
    }

    /// The elements that the argument `name` stands for, if it is a buffer.
    pub fn view(&self, name: &str) -> Option<View> {
        let own = |arg: &TestArg| match arg {
            TestArg::Buffer { view: Some(view), .. } => Some(view.clone()),
            TestArg::Buffer { memory, .. } => {
                memory.layout().map(|(dtype, shape)| View::dense(dtype, shape.into()))
            }
            _ => None,
        };
        match self.args.get(name)? {
            TestArg::Buffer { memory: Memory::SameAs(owner), view: None } => own(self.args.get(owner)?),
            arg => own(arg),
        }
    }
}
