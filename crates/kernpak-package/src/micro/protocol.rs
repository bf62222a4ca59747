//! What interchangeable microkernels have in common.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{MicroError, fault, listed, require_name};
use crate::text::is_default;
use crate::{DType, Expr, Number};

/// A family of microkernels, as data.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Protocol {
    /// Its name.
    pub name: String,
    /// Microkernels of two versions are not interchangeable.
    pub version: u32,
    /// The switches that a microkernel may have, which change its arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub options: Vec<String>,
    /// The arguments, in order.
    pub params: Vec<Parameter>,
    /// The integers that every microkernel must set.
    #[serde(skip_serializing_if = "is_default")]
    pub settings: Vec<String>,
    /// How many lanes share a tile, unless each microkernel says.
    #[serde(skip_serializing_if = "is_default")]
    pub subgroup_size: Option<u32>,
}

/// One argument of a protocol. What it leaves open, each microkernel says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Parameter {
    /// Two may share a name if their conditions exclude each other.
    pub name: String,
    /// Whether its value, or what it points to, is read or written.
    pub direction: Direction,
    /// How it is passed.
    pub form: Form,
    /// The type of the value or of the elements.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub dtype: Option<DType>,
    /// A tile's dimensions, as expressions of the settings.
    #[serde(skip_serializing_if = "is_default")]
    pub shape: Vec<Expr>,
    /// [Which lane holds which element](super::Tile::holds) of a tile.
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Vec<Expr>,
    /// The condition on the options under which it is there.
    #[serde(skip_serializing_if = "is_default")]
    pub when: Option<Expr>,
}

/// Which way values go.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Direction {
    #[default]
    In,
    Out,
    InOut,
}

/// How an argument is passed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Form {
    /// A number that is the same in every lane.
    #[default]
    Scalar,
    /// A pointer to device memory.
    Global,
    /// A pointer to the work-group's shared memory.
    Local,
    /// Values in registers, spread over the lanes of a subgroup.
    Tile,
}

impl Parameter {
    /// One that is always there.
    pub fn new(name: impl Into<String>, direction: Direction, form: Form, dtype: Option<DType>) -> Self {
        Self { name: name.into(), direction, form, dtype, ..Self::default() }
    }
}

impl Protocol {
    /// One with no arguments yet.
    pub fn new(name: impl Into<String>, version: u32) -> Self {
        Self { name: name.into(), version, ..Self::default() }
    }

    /// The built-in matrix product, with the arguments and options of oneDNN's `ugemm`.
    pub fn gemm() -> Self {
        use Direction::{In, InOut, Out};
        use Form::{Global, Local, Scalar, Tile};
        let int = |name, when| (name, In, Scalar, Some(DType::I32), when);
        let params = [
            ("a", In, Global, None, "!localA"),
            ("a", In, Local, None, "localA"),
            int("lda", ""),
            ("b", In, Global, None, "!localB"),
            ("b", In, Local, None, "localB"),
            int("ldb", ""),
            ("c", Out, Tile, None, "!addToC"),
            ("c", InOut, Tile, None, "addToC"),
            int("m", ""),
            int("n", ""),
            int("k", ""),
            int("i0", ""),
            int("j0", ""),
            int("h0", ""),
            int("local_id_m", ""),
            int("local_id_n", ""),
            int("local_id_k", "kParallelLocal"),
            ("slm", InOut, Local, None, "slmPtr"),
            ("a_scale", In, Global, None, "scaleA"),
            ("a_offset", In, Global, None, "offsetA"),
            int("ldaq", "scaleA || offsetA"),
            ("b_scale", In, Global, None, "scaleB"),
            ("b_offset", In, Global, None, "offsetB"),
            int("ldbq", "scaleB || offsetB"),
        ];
        let param = |(name, direction, form, dtype, when): (&str, _, _, _, &str)| Parameter {
            when: when.parse().ok(),
            shape: ["sg_tile_m", "sg_tile_n"]
                .iter()
                .filter(|_| form == Tile)
                .flat_map(|size| size.parse())
                .collect(),
            ..Parameter::new(name, direction, form, dtype)
        };
        let words = |text: &str| text.split(' ').map(String::from).collect();
        Self {
            options: words("localA localB addToC slmPtr scaleA offsetA scaleB offsetB kParallelLocal"),
            params: params.map(param).into(),
            settings: words(
                "sg_tile_m sg_tile_n wg_tile_m wg_tile_n sg_per_wg_m sg_per_wg_n sg_per_wg_k slm_size a_k_major b_k_major",
            ),
            ..Self::new("gemm", 1)
        }
    }

    /// The arguments of a microkernel that has those options.
    #[doc(hidden)]
    pub fn params_with(&self, options: &BTreeSet<String>) -> Result<Vec<&Parameter>, MicroError> {
        if let Some(unknown) = options.iter().find(|option| !self.options.contains(option)) {
            return Err(fault(format!("{self} has no option `{unknown}`; it has {}", listed(&self.options))));
        }
        let value = |option| Number::Bool(options.contains(option));
        let values: Vec<_> = self.options.iter().map(|option| (option.as_str(), value(option))).collect();
        let (mut params, mut names) = (Vec::new(), HashSet::new());
        for param in &self.params {
            let name = &param.name;
            match param.when.as_ref().map_or(Ok(Number::Bool(true)), |when| when.evaluate(&values)) {
                Ok(Number::Bool(false)) => {}
                Ok(Number::Bool(true)) if names.insert(name) => params.push(param),
                Ok(Number::Bool(true)) => return Err(fault(format!("{self} has two arguments `{name}`"))),
                Ok(other) => {
                    return Err(fault(format!("the condition of `{name}` is {other}, not a boolean")));
                }
                Err(error) => return Err(fault(format!("in the condition of `{name}`, {error}"))),
            }
        }
        Ok(params)
    }

    /// Checks what does not depend on a microkernel.
    pub fn validate(&self) -> Result<(), MicroError> {
        require_name("a protocol", &self.name)?;
        self.options.iter().try_for_each(|option| require_name("an option", option))?;
        self.settings.iter().try_for_each(|setting| require_name("a setting", setting))?;
        for Parameter { name, direction, form, shape, holds, .. } in &self.params {
            require_name("an argument", name)?;
            let problem = match form {
                Form::Tile if !(1..=4).contains(&shape.len()) => "is a tile, and so needs 1 to 4 dimensions",
                Form::Tile if !holds.is_empty() && holds.len() != shape.len() => {
                    "needs an expression in `holds` for each dimension"
                }
                Form::Tile => continue,
                _ if !shape.is_empty() || !holds.is_empty() => "is not a tile, and so has no layout",
                Form::Scalar if *direction != Direction::In => "is a scalar, and so can only go in",
                _ => continue,
            };
            return Err(fault(format!("`{name}` {problem}")));
        }
        self.params_with(&BTreeSet::new()).map(drop)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} v{}", self.name, self.version)
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::In => "in",
            Self::Out => "out",
            Self::InOut => "inout",
        })
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Scalar => "scalar",
            Self::Global => "global",
            Self::Local => "local",
            Self::Tile => "tile",
        })
    }
}
