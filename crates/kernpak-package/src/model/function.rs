//! Functions: named sequences of launches, fills and copies, which are called as kernels are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Grid, Kernel, Param};
use crate::expr::Expr;
use crate::text::is_default;

impl Kernel {
    /// A function: a signature with steps in place of variants.
    pub fn function(name: impl Into<String>, params: Vec<Param>, body: Body) -> Self {
        Self { body: Some(body), ..Self::new(name, params) }
    }
}

/// What a function does. Its expressions use the names of the function's signature.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Body {
    /// Dense buffers that last for one call, as in `hidden: T[rows, 4 * cols]`.
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: Vec<Param>,
    /// For each name that its steps give a constant, the package's name for it.
    #[serde(skip_serializing_if = "is_default")]
    pub constants: BTreeMap<String, String>,
    /// The results are those of running these in order.
    pub steps: Vec<Step>,
}

impl Body {
    /// One with no workspace and no constants yet.
    pub fn new(steps: Vec<Step>) -> Self {
        Self { steps, ..Self::default() }
    }
}

/// One step of a function.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// What it does.
    pub action: Action,
    /// It is skipped unless all of these hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Vec<Expr>,
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, when: Vec::new() }
    }
}

/// What a step does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Action {
    Launch(Launch),
    /// Sets every byte of a dense buffer.
    Fill {
        buffer: Operand,
        byte: u8,
    },
    /// Between dense buffers of one type and length.
    Copy {
        from: Operand,
        to: Operand,
    },
}

impl Action {
    /// A launch's arguments, a fill's buffer, or a copy's source and then its destination.
    #[doc(hidden)]
    pub fn operands(&self) -> Vec<&Operand> {
        match self {
            Self::Launch(launch) => launch.args.iter().collect(),
            Self::Fill { buffer, .. } => vec![buffer],
            Self::Copy { from, to } => vec![from, to],
        }
    }

    /// The kernel's name, `fill` or `copy`.
    #[doc(hidden)]
    pub fn name(&self) -> &str {
        match self {
            Self::Launch(launch) => &launch.kernel,
            Self::Fill { .. } => "fill",
            Self::Copy { .. } => "copy",
        }
    }
}

/// A call of one of the package's kernels.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel's own name. It cannot be a function.
    pub kernel: String,
    /// The label of the only variant that it may take.
    #[serde(skip_serializing_if = "is_default")]
    pub variant: Option<String>,
    /// They may stop before the parameters that are optional or have defaults.
    pub args: Vec<Operand>,
    /// This and the next two replace the kernel's own sizes, or give those that it lacks.
    #[serde(skip_serializing_if = "is_default")]
    pub grid: Option<Grid>,
    /// Threads in a work-group.
    #[serde(skip_serializing_if = "is_default")]
    pub block: Option<Vec<Expr>>,
    /// Bytes of dynamic shared memory.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: Option<Expr>,
}

impl Launch {
    /// A call that takes its sizes from the kernel's contract.
    pub fn new(kernel: impl Into<String>, args: Vec<Operand>) -> Self {
        Self { kernel: kernel.into(), args, ..Self::default() }
    }
}

/// What a step is given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operand {
    /// The name of a parameter, a workspace buffer or a constant, or else a computed value.
    Value(Expr),
    /// Part of a buffer, or all of it in another shape.
    View(Window),
    /// No buffer.
    None,
    /// The kernel's default.
    Default,
}

/// A view of a dense buffer. It is absent if that is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Window {
    /// The name of a parameter, a workspace buffer or a constant.
    pub buffer: String,
    /// Its dimensions.
    pub shape: Vec<Expr>,
    /// Its strides in elements. Without them it is dense.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strides: Option<Vec<Expr>>,
    /// The elements that come before its first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offset: Option<Expr>,
}

impl Window {
    /// The first elements of `buffer`, in that shape.
    pub fn new(buffer: impl Into<String>, shape: Vec<Expr>) -> Self {
        Self { buffer: buffer.into(), shape, strides: None, offset: None }
    }
}
