//! What a variant takes over from its microkernels.

use std::collections::{BTreeMap, BTreeSet};

use kernpak_package::{Expr, Number, Variant};

#[derive(Default)]
pub(super) struct Inherited {
    /// Their settings, as `NAME_SETTING`.
    pub lets: BTreeMap<String, Expr>,
    /// The sizes of the device's subgroups that they need, on a back end that has a choice.
    pub lanes: BTreeSet<u32>,
    /// The most lanes that share a tile.
    pub widest: Option<u32>,
}

impl Inherited {
    pub fn subgroup_size(&self, given: Option<u32>) -> Result<Option<u32>, String> {
        let mut sizes = self.lanes.iter().copied().chain(given);
        let first = sizes.next();
        match (first, sizes.find(|size| Some(*size) != first)) {
            (Some(first), Some(other)) => {
                Err(format!("a microkernel needs subgroups of {first}, so they cannot be {other}"))
            }
            _ => Ok(first),
        }
    }

    /// The work-group must be whole subgroups along x. This gives a guard for each axis that a call decides.
    pub fn block_guards(&self, variant: &Variant) -> Result<Vec<Expr>, String> {
        let Some(lanes) = self.widest else { return Ok(Vec::new()) };
        let problem = format!("a microkernel needs whole subgroups of {lanes} along x alone");
        let axes = block(variant).ok_or_else(|| format!("{problem}, so give a `block`"))?;
        let known: Vec<_> = variant
            .lets
            .iter()
            .filter_map(|(name, value)| Some((&**name, value.evaluate(&[]).ok()?)))
            .collect();
        let mut guards = Vec::new();
        for (size, axis) in axes.iter().zip(["x", "y", "z"]) {
            let guard =
                if axis == "x" { format!("({size}) % {lanes} == 0") } else { format!("({size}) == 1") };
            let guard = guard.parse::<Expr>().map_err(|error| error.message)?;
            match guard.evaluate(&known) {
                Ok(Number::Bool(true)) => {}
                Ok(_) => return Err(format!("{problem}, but the block has {size} along {axis}")),
                Err(_) => guards.push(guard),
            }
        }
        Ok(guards)
    }
}

/// The text of each size, unless it is left to the launch.
fn block(variant: &Variant) -> Option<Vec<String>> {
    if let Some(axes) = &variant.block {
        return Some(axes.iter().map(Expr::to_string).collect());
    }
    let entry = &variant.code.first()?.entry;
    let set = |id: Option<u32>| Some(variant.spec.get(&id?)?.to_string());
    Some(
        entry
            .block?
            .iter()
            .zip(entry.block_ids)
            .map(|(size, id)| set(id).unwrap_or(size.to_string()))
            .collect(),
    )
}
