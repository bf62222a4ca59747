//! All that a host's source sees of a microkernel.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Direction, Form, MicroError, Protocol, SYMBOL_PREFIX, Tile, fault, listed, require_name};
use crate::text::is_default;
use crate::{DType, Expr, Number};

/// Four of the largest tiles. Checking an interface visits each element.
const MOST_ELEMENTS: u64 = 1 << 19;

/// A protocol with everything filled in. A host that was compiled for one takes any microkernel that has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Interface {
    /// The protocol.
    pub protocol: Protocol,
    /// Those of its options that are on.
    #[serde(skip_serializing_if = "is_default")]
    pub options: BTreeSet<String>,
    /// The arguments, in order.
    pub args: Vec<Argument>,
    /// The protocol's settings, and any others.
    #[serde(skip_serializing_if = "is_default")]
    pub settings: BTreeMap<String, i64>,
    /// How many lanes share a tile.
    pub subgroup_size: u32,
}

/// One argument of a microkernel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Argument {
    /// Its name in the protocol.
    pub name: String,
    /// Whether its value, or what it points to, is read or written.
    pub direction: Direction,
    /// How it is passed.
    pub form: Form,
    /// The type of the value or of the elements.
    #[serde(rename = "type")]
    pub dtype: DType,
    /// Its layout, if it is a tile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tile: Option<Tile>,
}

impl Interface {
    /// Fills `protocol` in. `types` has those that it leaves open. Each tile starts as one block, held as the
    /// protocol says; to change that, set it and [`validate`](Self::validate) again.
    pub fn new(
        protocol: Protocol,
        options: BTreeSet<String>,
        types: &BTreeMap<String, DType>,
        settings: BTreeMap<String, i64>,
        subgroup_size: u32,
    ) -> Result<Self, MicroError> {
        protocol.validate()?;
        let mut this = Self { protocol, options, args: Vec::new(), settings, subgroup_size };
        this.check_settings()?;
        let params = this.protocol.params_with(&this.options)?;
        if let Some(name) = types.keys().find(|name| params.iter().all(|param| param.name != **name)) {
            let known = listed(params.iter().map(|param| &param.name));
            return Err(fault(format!(
                "there is no argument `{name}`; with these options there are {known}"
            )));
        }
        let mut args = Vec::new();
        for param in params {
            let (name, protocol) = (param.name.clone(), &this.protocol);
            let dtype = types.get(&name).copied().or(param.dtype);
            let dtype = dtype
                .ok_or_else(|| fault(format!("{protocol} leaves the type of `{name}` to the microkernel")))?;
            let tile = Tile { holds: param.holds.clone(), ..Tile::new(this.sizes(&param.shape)?) };
            let tile = (param.form == Form::Tile).then_some(tile);
            args.push(Argument { name, direction: param.direction, form: param.form, dtype, tile });
        }
        this.args = args;
        this.validate().map(|()| this)
    }

    /// The value of a setting. The error lists those that there are.
    pub fn setting(&self, name: &str) -> Result<i64, MicroError> {
        let missing =
            || fault(format!("there is no setting `{name}`; there are {}", listed(self.settings.keys())));
        self.settings.get(name).copied().ok_or_else(missing)
    }

    /// The value of an expression of the settings and `subgroup_size`.
    #[doc(hidden)]
    pub fn evaluate(&self, formula: &Expr) -> Result<Number, MicroError> {
        let value = |name| match name {
            "subgroup_size" => Ok((name, Number::Int(self.subgroup_size.into()))),
            _ => Ok((name, Number::Int(self.setting(name)?))),
        };
        let values = formula.names().into_iter().map(value).collect::<Result<Vec<_>, _>>()?;
        formula.evaluate(&values).map_err(|error| fault(error.message))
    }

    /// The same, for the dimensions of a tile or of its blocks.
    #[doc(hidden)]
    pub fn sizes(&self, formulas: &[Expr]) -> Result<Vec<u32>, MicroError> {
        let size = |formula| match self.evaluate(formula)? {
            Number::Int(size @ 1..=0xffff_ffff) => Ok(size as u32),
            other => Err(fault(format!("`{formula}` is {other}, which cannot be a dimension"))),
        };
        formulas.iter().map(size).collect()
    }

    /// How many values of an argument each lane passes.
    #[doc(hidden)]
    pub fn values_of(&self, argument: &Argument) -> usize {
        argument
            .tile
            .as_ref()
            .map_or(1, |tile| (tile.elements() / u64::from(self.subgroup_size.max(1))) as usize)
    }

    /// What hosts call it by: `kernpak_micro_gemm_v1_`, a hash of the options and arguments, `_`, and a hash of
    /// the settings. A host and a microkernel agree on all that matters if they agree on this.
    pub fn symbol(&self) -> String {
        let options: String = self.options.iter().map(|option| format!("{option}\n")).collect();
        let mut arguments = format!("{}\n{options}", self.subgroup_size).into_bytes();
        for argument in &self.args {
            arguments.extend(format!("{argument}\n").bytes());
            let places =
                argument.tile.iter().flat_map(|tile| tile.placement(self.subgroup_size, &self.settings));
            places.for_each(|places| arguments.extend(places.into_iter().flat_map(u32::to_le_bytes)));
        }
        let settings: String =
            self.settings.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        let [arguments, settings] =
            [&arguments[..], settings.as_bytes()].map(|bytes| blake3::hash(bytes).to_hex());
        let Protocol { name, version, .. } = &self.protocol;
        format!("{SYMBOL_PREFIX}{name}_v{version}_{arguments:.12}_{settings:.12}")
    }

    /// How this differs from the interface that `symbol` is of, as in "has other settings", if it does.
    #[doc(hidden)]
    pub fn difference(&self, symbol: &str) -> Option<String> {
        let own = self.symbol();
        let (mut ours, mut theirs) = (own.rsplitn(3, '_'), symbol.rsplitn(3, '_'));
        match [(); 3].map(|()| ours.next() == theirs.next()) {
            [_, _, false] => Some(format!("is of another protocol, {}", self.protocol)),
            [_, false, _] => Some("has other options, types or tiles".into()),
            [false, ..] => Some("has other settings".into()),
            _ => None,
        }
    }

    /// Checks it against its protocol, and that each element of each tile is held just once.
    pub fn validate(&self) -> Result<(), MicroError> {
        let Self { protocol, subgroup_size, settings, .. } = self;
        protocol.validate()?;
        self.check_settings()?;
        let params = protocol.params_with(&self.options)?;
        if !params.iter().map(|param| &param.name).eq(self.args.iter().map(|argument| &argument.name)) {
            return Err(fault(format!(
                "{protocol} takes {}",
                listed(params.iter().map(|param| &param.name))
            )));
        }
        let mut elements = 0;
        for (param, argument) in params.into_iter().zip(&self.args) {
            let wanted = (param.direction, param.form, param.dtype.unwrap_or(argument.dtype));
            if wanted != (argument.direction, argument.form, argument.dtype)
                || argument.tile.is_some() != (param.form == Form::Tile)
            {
                let (direction, form, dtype) = wanted;
                return Err(fault(format!("{protocol} has {direction} {form} {dtype}, not `{argument}`")));
            }
            let Some(tile) = &argument.tile else { continue };
            let about = |error: MicroError| fault(format!("in the tile `{}`, {error}", argument.name));
            let places = tile.placement(*subgroup_size, settings).map_err(about)?;
            elements += tile.elements();
            if elements > MOST_ELEMENTS {
                return Err(fault(format!("the tiles have more than {MOST_ELEMENTS} elements in all")));
            }
            let theirs = Tile { holds: param.holds.clone(), ..tile.clone() };
            if tile.shape != self.sizes(&param.shape)?
                || !param.holds.is_empty()
                    && theirs.placement(*subgroup_size, settings).map_err(about)? != places
            {
                return Err(about(fault(format!("the layout is not the one that {protocol} fixes"))));
            }
        }
        Ok(())
    }

    fn check_settings(&self) -> Result<(), MicroError> {
        let Self { protocol, subgroup_size, settings, .. } = self;
        for (name, value) in settings {
            require_name("a setting", name)?;
            if i32::try_from(*value).is_err()
                || ["lane", "index", "subgroup", "subgroup_size"].contains(&&**name)
            {
                return Err(fault(format!(
                    "a setting cannot be `{name} = {value}`; it takes 32 bits, and a name of its own"
                )));
            }
        }
        let missing: Vec<_> = protocol.settings.iter().filter(|name| !settings.contains_key(*name)).collect();
        if !missing.is_empty() {
            return Err(fault(format!("{protocol} also needs the settings {}", listed(missing))));
        }
        match protocol.subgroup_size {
            Some(size) if size != *subgroup_size => {
                Err(fault(format!("{protocol} has subgroups of {size}, not {subgroup_size}")))
            }
            _ if !subgroup_size.is_power_of_two() || *subgroup_size > 128 => {
                Err(fault(format!("a subgroup has a power of two of lanes up to 128, not {subgroup_size}")))
            }
            _ => Ok(()),
        }
    }
}

/// As in `c: inout tile f32[32, 64]/[8, 8]`, where the last part is left out for a tile of one block.
impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, direction, form, dtype, tile } = self;
        match (form, tile) {
            (Form::Scalar, _) => write!(f, "{name}: {dtype}"),
            (_, None) => write!(f, "{name}: {direction} {form} {dtype}"),
            (_, Some(tile)) if tile.block == tile.shape => {
                write!(f, "{name}: {direction} {form} {dtype}{:?}", tile.shape)
            }
            (_, Some(tile)) => {
                write!(f, "{name}: {direction} {form} {dtype}{:?}/{:?}", tile.shape, tile.block)
            }
        }
    }
}
