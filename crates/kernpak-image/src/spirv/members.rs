//! Flattens a uniform or push-constant block into the values that fill it.

use kernpak_package::{DType, Type};

use super::flow::Part;
use super::module::{Module, Variable};
use super::types::{MatrixLayout, Shape, Types};
use crate::Error;

/// A member with more scalars than this is passed as its bytes.
const MAX_LEAVES: u64 = 64;
/// Far above the uniform and push-constant sizes that anyone fills value by value.
const MAX_VALUES: usize = 1 << 16;

pub(super) struct Leaf {
    pub(super) name: Option<String>,
    pub(super) offset: u32,
    pub(super) part: Part,
    pub(super) value: Value,
}

pub(super) enum Value {
    Plain(Type),
    Address { pointee: u32 },
}

/// Where the walk stands.
struct Cursor {
    name: Option<String>,
    offset: u64,
    part: Part,
    matrix: MatrixLayout,
}

impl Cursor {
    fn child(&self, index: u32, suffix: &str, offset: u64) -> Self {
        Self {
            name: self.name.as_ref().map(|name| format!("{name}{suffix}")),
            offset: self.offset.saturating_add(offset),
            part: self.part.child([Some(index)]),
            matrix: self.matrix,
        }
    }
}

/// The leaves of the block in `variable`, in the order of declaration.
pub(super) fn flatten(
    module: &Module<'_>,
    types: &Types,
    variable: Variable<'_>,
) -> Result<Vec<Leaf>, Error> {
    let mut walk = Walk { module, types, variable, leaves: Vec::new() };
    let name = module.name(variable.id, None);
    let cursor = Cursor { name, offset: 0, part: Part::whole(variable.id), matrix: MatrixLayout::default() };
    walk.members(variable.ty, &cursor, true)?;
    Ok(walk.leaves)
}

struct Walk<'a> {
    module: &'a Module<'a>,
    types: &'a Types,
    variable: Variable<'a>,
    leaves: Vec<Leaf>,
}

impl Walk<'_> {
    fn error(&self, found: &str, wanted: &str) -> Error {
        self.variable.inst.error(format_args!("%{} whose block has {found}", self.variable.id), wanted)
    }

    /// The members of the block itself (`is_block`) go by their own names alone.
    fn members(&mut self, ty: u32, at: &Cursor, is_block: bool) -> Result<(), Error> {
        let Shape::Struct(members) = &self.types.get(ty).shape else {
            return Err(self.error("no members", "a struct"));
        };
        // Slang wraps arrays and matrices in structs that the source does not have.
        let is_generated = |name: String| name.starts_with("_Array_") || name.starts_with("_MatrixStorage_");
        let is_generated = self.module.name(ty, None).is_some_and(is_generated);
        for (index, member) in (0..).zip(members) {
            let offset = member.offset.ok_or_else(|| self.error("a member with no Offset", "one on each"))?;
            let name = self.module.name(ty, Some(index));
            let mut cursor = Cursor { matrix: member.matrix, ..at.child(index, "", offset.into()) };
            // A wrapper lends its member its own name, as in naga's blocks.
            let is_wrapper = members.len() == 1 && (name.is_none() || is_generated);
            if !is_wrapper {
                cursor.name =
                    if is_block { name } else { cursor.name.zip(name).map(|(a, b)| format!("{a}.{b}")) };
            }
            match self.types.get(member.ty).shape {
                Shape::Struct(_) if is_block && is_wrapper => self.members(member.ty, &cursor, true)?,
                _ => self.value(member.ty, cursor)?,
            }
        }
        Ok(())
    }

    fn value(&mut self, ty: u32, at: Cursor) -> Result<(), Error> {
        let info = self.types.get(ty);
        let name_bytes = at.name.as_ref().map_or(0, String::len);
        self.module.budget.describe(size_of::<Leaf>() + name_bytes + 4 * at.part.indices.len())?;
        if info.leaves > MAX_LEAVES || info.is_specialized {
            let bytes = self.types.layout(ty, at.matrix).bytes;
            let bytes = u32::try_from(bytes).ok().filter(|bytes| (1..=1 << 20).contains(bytes));
            let bytes = bytes.ok_or_else(|| self.error("an empty or huge member", "1 byte to 1 MiB"))?;
            return self.leaf(at, Value::Plain(Type::Struct(bytes)));
        }
        match info.shape {
            Shape::Scalar { dtype: Some(DType::Bool), .. }
            | Shape::Opaque
            | Shape::Array { length: None, .. } => {
                Err(self.error("a member of no fixed layout", "numbers and addresses"))
            }
            Shape::Scalar { bytes, dtype } => {
                self.leaf(at, Value::Plain(dtype.map_or(Type::Unknown(bytes as u32), Type::Scalar)))
            }
            Shape::Address { pointee } => self.leaf(at, Value::Address { pointee }),
            Shape::Vector { element, count } => self.lanes(element, count, self.types.bytes(element), &at),
            Shape::Matrix { column, count } => {
                let (Shape::Vector { element, count: rows }, Some(stride)) =
                    (&self.types.get(column).shape, at.matrix.stride)
                else {
                    return Err(self.error("a matrix with no MatrixStride", "one on each"));
                };
                let (stride, lane) = (stride.into(), self.types.bytes(*element));
                let (across, down) = if at.matrix.row_major { (lane, stride) } else { (stride, lane) };
                (0..count).try_for_each(|i| {
                    self.lanes(*element, *rows, down, &at.child(i, &format!("[{i}]"), u64::from(i) * across))
                })
            }
            Shape::Array { element, length: Some(length), stride } => {
                let stride =
                    stride.ok_or_else(|| self.error("an array with no ArrayStride", "one on each"))?;
                (0..length).try_for_each(|i| {
                    self.value(element, at.child(i as u32, &format!("[{i}]"), i * u64::from(stride)))
                })
            }
            Shape::Struct(_) => self.members(ty, &at, false),
        }
    }

    fn lanes(&mut self, element: u32, count: u32, stride: u64, at: &Cursor) -> Result<(), Error> {
        (0..count).try_for_each(|i| {
            let suffix =
                if count <= 4 { [".x", ".y", ".z", ".w"][i as usize].into() } else { format!("[{i}]") };
            self.value(element, at.child(i, &suffix, u64::from(i) * stride))
        })
    }

    fn leaf(&mut self, at: Cursor, value: Value) -> Result<(), Error> {
        let offset = u32::try_from(at.offset).map_err(|_| self.error("a member beyond 4 GiB", "less"))?;
        if self.leaves.len() == MAX_VALUES {
            return Err(self.error(&format!("over {MAX_VALUES} values"), "fewer"));
        }
        self.leaves.push(Leaf { name: at.name, offset, part: at.part, value });
        Ok(())
    }
}
