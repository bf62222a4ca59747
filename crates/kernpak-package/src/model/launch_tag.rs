//! TVM's launch tags: the sizes that a call gives after a kernel's arguments, and its launch flags.

use std::fmt;
use std::iter::repeat;
use std::str::FromStr;

use super::{Backend, Code, DType, Grid, Kernel, Param, Type, Variant};
use crate::contract::{ContractError, Part};
use crate::expr::Expr;
use crate::text::{SyntaxError, did_you_mean, stored_as_text};

/// An axis of a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Axis {
    X,
    Y,
    Z,
}

impl Axis {
    /// In order.
    pub const ALL: [Self; 3] = [Self::X, Self::Y, Self::Z];
}

/// One of TVM's launch tags. Its text is TVM's, less the `tir.` or `tirx.` that depends on the release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LaunchTag {
    /// `blockIdx.x`: work-groups.
    Grid(Axis),
    /// `threadIdx.x`: threads in a work-group.
    Block(Axis),
    /// `clusterCtaIdx.x`: work-groups in a cluster.
    Cluster(Axis),
    /// `preferredClusterCtaIdx.x`: a hint, whose value is not used.
    PreferredCluster(Axis),
    /// `use_dyn_shared_memory`: bytes of dynamic shared memory.
    Shared,
    /// `use_cooperative_launch`, which takes no value.
    Cooperative,
    /// `use_programtic_dependent_launch`, as TVM spells it, which takes no value.
    Dependent,
    /// `use_required_block_dimension`, which takes no value.
    RequiredBlock,
}

impl LaunchTag {
    fn all() -> impl Iterator<Item = Self> {
        let sizes = [Self::Grid, Self::Block, Self::Cluster, Self::PreferredCluster];
        let flags = [Self::Shared, Self::Cooperative, Self::Dependent, Self::RequiredBlock];
        sizes.into_iter().flat_map(|size| Axis::ALL.map(size)).chain(flags)
    }

    /// Whether a call in TVM's form gives a value for it.
    #[doc(hidden)]
    pub fn takes_value(self) -> bool {
        !matches!(self, Self::Cooperative | Self::Dependent | Self::RequiredBlock)
    }

    /// The parameter that takes its value, such as `blockIdx_x`.
    #[doc(hidden)]
    pub fn param_name(self) -> String {
        self.to_string().replace('.', "_")
    }
}

impl fmt::Display for LaunchTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, axis) = match *self {
            Self::Grid(axis) => ("blockIdx", axis),
            Self::Block(axis) => ("threadIdx", axis),
            Self::Cluster(axis) => ("clusterCtaIdx", axis),
            Self::PreferredCluster(axis) => ("preferredClusterCtaIdx", axis),
            Self::Shared => return f.write_str("use_dyn_shared_memory"),
            Self::Cooperative => return f.write_str("use_cooperative_launch"),
            Self::Dependent => return f.write_str("use_programtic_dependent_launch"),
            Self::RequiredBlock => return f.write_str("use_required_block_dimension"),
        };
        write!(f, "{name}.{}", ["x", "y", "z"][axis as usize])
    }
}

impl FromStr for LaunchTag {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let name = text.strip_prefix("tir.").or(text.strip_prefix("tirx.")).unwrap_or(text);
        Self::all().find(|tag| tag.to_string() == name).ok_or_else(|| {
            let hint = did_you_mean(name, Self::all().map(|tag| tag.to_string()));
            SyntaxError::new(0, format!("unknown launch tag `{}`{hint}", text.escape_debug()))
        })
    }
}

stored_as_text!(LaunchTag);

impl Kernel {
    /// The same kernel in TVM's own form: its arguments, and then a value for each of its
    /// [launch tags](Self::launch_tags) that takes one. Those give its sizes, and as in TVM 0 counts as 1.
    ///
    /// A kernel that is in that form already comes back as it is.
    #[doc(hidden)]
    pub fn with_launch_values(&self) -> Result<Self, ContractError> {
        if self.launch_tags.is_empty() && self.variants.iter().any(|variant| variant.grid.is_none()) {
            return Err(ContractError::new(Part::Whole, "it has no launch tags").within(self, None));
        }
        let mut kernel = self.clone();
        if self.missing_launch_values() > 0 {
            let param = |tag: LaunchTag| Param::new(tag.param_name(), Type::Scalar(DType::I64));
            kernel.params.extend(self.valued_tags().map(param));
            kernel.variants.iter_mut().for_each(|variant| size_by_tags(variant, &self.launch_tags));
            kernel.validate()?;
        }
        Ok(kernel)
    }

    /// How many parameters [`with_launch_values`](Self::with_launch_values) adds.
    #[doc(hidden)]
    pub fn missing_launch_values(&self) -> usize {
        let mut pairs = self.valued_tags().rev().zip(self.params.iter().rev());
        let count = self.valued_tags().count();
        let has_them = count <= self.params.len() && pairs.all(|(tag, param)| tag.param_name() == param.name);
        if has_them { 0 } else { count }
    }

    /// Whether it is in that form. Its sizes are then the caller's, and nothing holds them against the buffers.
    #[doc(hidden)]
    pub fn has_launch_values(&self) -> bool {
        self.valued_tags().next().is_some() && self.missing_launch_values() == 0
    }

    /// Whether only that form can launch it, since a launch has no other way to give the size of a cluster.
    #[doc(hidden)]
    pub fn needs_launch_values(&self) -> bool {
        self.variants.iter().any(|variant| lacks_cluster(variant, &self.launch_tags))
    }

    fn valued_tags(&self) -> impl DoubleEndedIterator<Item = LaunchTag> {
        self.launch_tags.iter().copied().filter(|tag| tag.takes_value())
    }
}

fn lacks_cluster(variant: &Variant, tags: &[LaunchTag]) -> bool {
    let is_open = |code: &Code| code.target.backend() == Backend::Cuda && code.entry.cluster.is_none();
    variant.cluster.is_none()
        && variant.code.iter().any(is_open)
        && tags.iter().any(|tag| matches!(tag, LaunchTag::Cluster(_)))
}

fn size_by_tags(variant: &mut Variant, tags: &[LaunchTag]) {
    let formula = |text: String| text.parse::<Expr>().ok();
    let size = |tag: LaunchTag| {
        let name = tags.contains(&tag).then(|| tag.param_name());
        name.and_then(|name| formula(format!("{name} == 0 ? 1 : {name}"))).unwrap_or_else(|| 1.into())
    };
    let sizes = |kind: fn(Axis) -> LaunchTag| Vec::from(Axis::ALL.map(|axis| size(kind(axis))));
    let Some(code) = variant.code.first() else { return };
    variant.grid = Some(Grid::Groups(sizes(LaunchTag::Grid)));
    match code.entry.block {
        None => variant.block = Some(sizes(LaunchTag::Block)),
        // A grid that was worked out for another size would cover the wrong elements.
        Some(fixed) => {
            // The contract may specialize the code's own size.
            let block = variant.block.clone().unwrap_or_else(|| fixed.map(Expr::from).into());
            let given =
                Axis::ALL.map(LaunchTag::Block).into_iter().zip(block.into_iter().chain(repeat(1.into())));
            let given = given.filter(|(tag, _)| tags.contains(tag));
            variant.when.extend(given.filter_map(|(tag, threads)| match threads.as_int() {
                Some(1) => formula(format!("{0} == 0 || {0} == 1", tag.param_name())),
                Some(threads) => formula(format!("{} == {threads}", tag.param_name())),
                None => formula(format!("({}) == ({threads})", size(tag))),
            }));
        }
    }
    // TVM's other runtimes pass this value over.
    if code.target.backend() == Backend::Cuda && tags.contains(&LaunchTag::Shared) {
        variant.shared = formula(LaunchTag::Shared.param_name());
    }
    if lacks_cluster(variant, tags) {
        variant.cluster = Some(sizes(LaunchTag::Cluster));
    }
}
