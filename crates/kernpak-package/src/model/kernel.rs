//! Kernels and their variants: the launch contract.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Body, Code, ImageId, LaunchTag, Param, Slot, Struct, TypeDef};
use crate::expr::Expr;
use crate::text::is_default;

/// One public signature, and the variants that implement it or else the steps of a function.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Kernel {
    /// Unique in its package.
    pub name: String,
    /// Other names that find it, such as demangled forms, fullest first. Kernels may share one.
    #[serde(skip_serializing_if = "is_default")]
    pub aliases: Vec<String>,
    /// The type variables and opaque types that its signature uses.
    #[serde(skip_serializing_if = "is_default")]
    pub types: BTreeMap<String, TypeDef>,
    /// What a caller passes.
    pub params: Vec<Param>,
    /// Names for expressions. Each is worked out where it is used.
    #[serde(rename = "let", skip_serializing_if = "is_default")]
    pub lets: BTreeMap<String, Expr>,
    /// What must hold of every call.
    #[serde(skip_serializing_if = "is_default")]
    pub require: Vec<Expr>,
    /// For a written buffer, the others that may be the very same view.
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: BTreeMap<String, Vec<String>>,
    /// For a written buffer, those that it may share memory with in any way, itself among them.
    #[serde(skip_serializing_if = "is_default")]
    pub may_overlap: BTreeMap<String, Vec<String>>,
    /// For a kernel of TVM's, what a launch must give besides the arguments, in TVM's order.
    #[serde(skip_serializing_if = "is_default")]
    pub launch_tags: Vec<LaunchTag>,
    /// The first that fits the device and the arguments runs.
    pub variants: Vec<Variant>,
    /// What it does, if it is a function. It then has no variants.
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Body>,
    /// Variants that a later release wrote and this one cannot read.
    #[serde(skip)]
    pub foreign: Vec<ForeignVariant>,
}

impl Kernel {
    /// A kernel with no variants yet.
    pub fn new(name: impl Into<String>, params: Vec<Param>) -> Self {
        Self { name: name.into(), params, ..Self::default() }
    }
}

/// A variant that relies on a feature which this release lacks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ForeignVariant {
    /// Its label.
    pub label: String,
    /// The feature's name.
    pub feature: String,
}

/// Code, and how to call it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Variant {
    /// Unique in its kernel.
    pub label: String,
    /// The images of one compilation, for one back end. Any of them gives the same results.
    pub code: Vec<Code>,
    /// What that code is linked with when it is loaded.
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: Vec<Library>,
    /// The text that the code was made from, stored as an image is. It is only for people to read, and for exports.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<ImageId>,
    /// Public names for device globals, each with its symbol.
    #[serde(skip_serializing_if = "is_default")]
    pub globals: BTreeMap<String, String>,
    /// The inputs that all of that code shares, in order.
    pub slots: Vec<Slot>,
    /// What goes in each slot.
    pub args: Vec<Binding>,
    /// Names for expressions, which add to the kernel's and replace those of the same name.
    #[serde(rename = "let", skip_serializing_if = "is_default")]
    pub lets: BTreeMap<String, Expr>,
    /// Guards on the arguments and the device. All must hold.
    #[serde(skip_serializing_if = "is_default")]
    pub when: Vec<Expr>,
    /// How much to launch. Without it, the caller says.
    #[serde(skip_serializing_if = "is_default")]
    pub grid: Option<Grid>,
    /// Threads in a work-group, for up to three axes. Without it, the code or the caller says,
    /// or else a size is chosen that divides a grid in threads.
    #[serde(skip_serializing_if = "is_default")]
    pub block: Option<Vec<Expr>>,
    /// Bytes of dynamic shared memory.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: Option<Expr>,
    /// Work-groups in a cluster, for up to three axes.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<Vec<Expr>>,
    /// Whether the work-groups synchronize with each other, and so must all be resident.
    #[serde(skip_serializing_if = "is_default")]
    pub cooperative: bool,
    /// Whether it may start before the launch ahead of it ends, and waits for that one itself.
    #[serde(skip_serializing_if = "is_default")]
    pub dependent: bool,
    /// The subgroup size that the code assumes.
    #[serde(skip_serializing_if = "is_default")]
    pub subgroup_size: Option<u32>,
    /// Values for specialization constants, by id. They may use device properties, type variables
    /// and the names in `spec_over`.
    #[serde(skip_serializing_if = "is_default")]
    pub spec: BTreeMap<u32, Expr>,
    /// Names that are fixed when the code is built, each with the values that it is built for.
    /// A call with another value passes the variant over.
    #[serde(skip_serializing_if = "is_default")]
    pub spec_over: BTreeMap<String, Vec<Expr>>,
    /// What it may touch.
    #[serde(skip_serializing_if = "is_default")]
    pub effects: Effects,
    /// Nothing says that it is interchangeable with the others so marked. Where two of them fit a
    /// device, a launch must name one.
    #[serde(skip_serializing_if = "is_default")]
    pub distinct: bool,
    /// The bits of specialization constants that a caller has set, by id. No expression could give all of them.
    #[doc(hidden)]
    #[serde(skip)]
    pub spec_bits: Vec<(u32, u64)>,
}

impl Variant {
    /// A variant with no guards or geometry yet.
    pub fn new(label: impl Into<String>, code: Vec<Code>, slots: Vec<Slot>, args: Vec<Binding>) -> Self {
        Self { label: label.into(), code, slots, args, ..Self::default() }
    }

    /// Its own code, then its libraries'.
    pub fn all_code(&self) -> impl Iterator<Item = &Code> + Clone {
        self.code.iter().chain(self.libraries.iter().flat_map(|library| &library.code))
    }

    /// Everything that it keeps among a package's images: all its code, and then its source text.
    pub fn images(&self) -> impl Iterator<Item = ImageId> {
        self.all_code().map(|code| code.image).chain(self.source)
    }
}

/// Code that defines what a variant's own imports. The package holds each image once, however many use it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Library {
    /// Its name in errors.
    pub name: String,
    /// The images of one compilation. Each entry has no name, and says what its whole image needs.
    pub code: Vec<Code>,
}

impl Library {
    /// A library of those images.
    pub fn new(name: impl Into<String>, code: Vec<Code>) -> Self {
        Self { name: name.into(), code }
    }
}

/// The size of a launch, for up to three axes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Grid {
    /// In work-groups.
    Groups(Vec<Expr>),
    /// In threads, rounded up to whole work-groups.
    Threads(Vec<Expr>),
}

/// The memory that a variant may touch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effects {
    /// Its arguments, as the signature says, and its scratch.
    #[default]
    Arguments,
    /// Anything: writable globals, or memory behind a table of pointers.
    Any,
}

/// What goes in a slot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Binding {
    /// A parameter of any kind by its name, or a computed scalar.
    Value(Expr),
    /// The named buffer, which the code reads as another element type on purpose.
    Raw(String),
    /// The address zero.
    Null,
    /// Memory that lasts for the launch.
    Scratch(Scratch),
    /// A CUDA tensor map over a buffer.
    TensorMap(TensorMap),
    /// A struct or a small array, put together from its fields.
    Struct(Struct),
}

impl Binding {
    /// Whether it hands the parameter called `name`, as it is, to the code.
    #[doc(hidden)]
    pub fn passes(&self, name: &str) -> bool {
        match self {
            Self::Value(expr) => expr.as_name() == Some(name),
            Self::Raw(buffer) | Self::TensorMap(TensorMap { buffer, .. }) => buffer == name,
            Self::Struct(fields) => fields.values().iter().any(|value| value.passes(name)),
            Self::Null | Self::Scratch(_) => false,
        }
    }
}

/// Device memory that the runtime lends to one launch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scratch {
    /// Its size, which may use `grid` and `block`. It is aligned to 256 bytes.
    pub bytes: Expr,
    /// Whether it starts as zeros.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zeroed: bool,
}

impl Scratch {
    /// Uninitialized scratch of that size.
    pub fn new(bytes: Expr) -> Self {
        Self { bytes, zeroed: false }
    }
}

/// A tiled tensor map, whose type, shape and strides are the argument's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TensorMap {
    /// The buffer parameter, of rank 1 to 5.
    pub buffer: String,
    /// The elements that one copy moves, outermost dimension first.
    pub tile: Vec<Expr>,
    /// The span of shared-memory swizzling in bytes: 0, 32, 64 or 128.
    #[serde(default, skip_serializing_if = "is_default")]
    pub swizzle: u32,
    /// The size of L2 requests in bytes: 0 for no promotion, 64, 128 or 256.
    #[serde(default, skip_serializing_if = "is_default")]
    pub l2_promotion: u32,
    /// Whether reads past the edge give NaN instead of zero.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fill_nan: bool,
}

impl TensorMap {
    /// A map over `buffer` with no swizzling.
    pub fn new(buffer: impl Into<String>, tile: Vec<Expr>) -> Self {
        Self { buffer: buffer.into(), tile, swizzle: 0, l2_promotion: 0, fill_nan: false }
    }
}
