//! Which buffers of a call must not share memory.

use std::collections::BTreeMap;

use super::{Checked, fail};
use crate::contract::Part;
use crate::model::{BufferType, Kernel, Type};
use crate::text::did_you_mean;

/// Two buffers, by position among the parameters, that must have no byte in common. If both are
/// the same one, none of its elements may coincide.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Apart {
    pub written: u16,
    pub other: u16,
    /// Whether they may be the very same view all the same.
    pub in_place: bool,
}

/// A buffer of unknown extent is left out: its launch is unchecked, and may mean only part of it.
pub(super) fn pairs(kernel: &Kernel) -> Checked<Vec<Apart>> {
    let params = (0..).zip(&kernel.params);
    let shaped = params.filter_map(|(index, param)| match &param.ty {
        Type::Buffer(buffer) if buffer.shape.is_some() => Some((index, param.name.as_str(), buffer)),
        _ => None,
    });
    let shaped: Vec<(u16, &str, &BufferType)> = shaped.collect();
    check_names(&kernel.in_place, &shaped, Part::InPlace)?;
    check_names(&kernel.may_overlap, &shaped, Part::MayOverlap)?;
    let mut pairs = Vec::new();
    for &(written, name, buffer) in shaped.iter().filter(|(.., buffer)| buffer.access.may_write()) {
        for &(other, other_name, other_buffer) in &shaped {
            let lists = |table: &BTreeMap<String, Vec<String>>| {
                let has = |a, b| table.get::<str>(a).is_some_and(|names| names.iter().any(|name| name == b));
                has(name, other_name) || has(other_name, name)
            };
            let is_repeat = other < written && other_buffer.access.may_write();
            let is_dense_self = other == written && buffer.strides.is_none();
            if !is_repeat && !is_dense_self && !lists(&kernel.may_overlap) {
                pairs.push(Apart { written, other, in_place: other != written && lists(&kernel.in_place) });
            }
        }
    }
    Ok(pairs)
}

fn check_names(
    table: &BTreeMap<String, Vec<String>>,
    shaped: &[(u16, &str, &BufferType)],
    part: fn(usize) -> Part,
) -> Checked {
    let known = || shaped.iter().map(|(_, name, _)| *name);
    for (index, (written, others)) in table.iter().enumerate() {
        if let Some(name) =
            [written].into_iter().chain(others).find(|name| known().all(|known| known != *name))
        {
            let hint = did_you_mean(name, known());
            return fail(
                part(index),
                format!("`{}` is not a buffer with a shape{hint}", name.escape_debug()),
            );
        }
    }
    Ok(())
}
