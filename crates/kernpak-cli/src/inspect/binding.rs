//! The part of the report that says what goes in each slot.

use kernpak_package::{Binding, Member, Place, Slot, Struct};
use serde::Serialize;

use crate::text::list;

#[derive(Serialize)]
pub struct ArgRow {
    pub slot: Option<String>,
    #[serde(rename = "type")]
    ty: String,
    pub value: String,
    /// Whether the value is a size of work-group memory.
    pub local: bool,
    #[serde(rename = "struct")]
    pub layout: Option<StructRow>,
}

#[derive(Serialize)]
pub struct StructRow {
    align: Option<u32>,
    members: Vec<MemberRow>,
}

/// A field, or else a nested struct.
#[derive(Serialize, Default)]
struct MemberRow {
    name: Option<String>,
    #[serde(rename = "type")]
    ty: Option<String>,
    values: Option<Vec<String>>,
    #[serde(rename = "struct")]
    nested: Option<StructRow>,
}

impl ArgRow {
    pub fn new(slot: &Slot, binding: &Binding) -> Self {
        let layout = if let Binding::Struct(fields) = binding { Some(StructRow::new(fields)) } else { None };
        Self {
            slot: slot.name.clone(),
            ty: slot.ty.to_string(),
            value: text(binding),
            local: slot.place == Place::Local,
            layout,
        }
    }
}

impl StructRow {
    fn new(fields: &Struct) -> Self {
        let member = |member: &Member| match member {
            Member::Field(field) => MemberRow {
                name: Some(field.name.clone()),
                ty: Some(field.ty.to_string()),
                values: Some(field.values.iter().map(text).collect()),
                nested: None,
            },
            Member::Struct(inner) => MemberRow { nested: Some(Self::new(inner)), ..MemberRow::default() },
            _ => MemberRow::default(),
        };
        Self { align: fields.align, members: fields.members.iter().map(member).collect() }
    }

    /// A line for each member, after one for its alignment if it has its own.
    pub fn lines(&self) -> Vec<String> {
        let align = self.align.map(|bytes| format!("align {bytes}"));
        align.into_iter().chain(self.members.iter().map(MemberRow::text)).collect()
    }

    fn text(&self) -> String {
        format!("{{{}}}", list(self.lines()))
    }
}

impl MemberRow {
    fn text(&self) -> String {
        match (&self.name, &self.ty, self.values.as_deref()) {
            (Some(name), Some(ty), Some([value])) => format!("{name}: {ty} = {value}"),
            (Some(name), Some(ty), Some(values)) => {
                format!("{name}: {ty}[{}] = [{}]", values.len(), list(values))
            }
            _ => self.nested.as_ref().map_or("unknown".into(), StructRow::text),
        }
    }
}

fn text(binding: &Binding) -> String {
    match binding {
        Binding::Value(expr) => expr.to_string(),
        Binding::Raw(buffer) => format!("raw({buffer})"),
        Binding::Null => "null".into(),
        Binding::Scratch(scratch) if scratch.zeroed => format!("zeroed_scratch({})", scratch.bytes),
        Binding::Scratch(scratch) => format!("scratch({})", scratch.bytes),
        Binding::TensorMap(map) => format!("tensor_map({}, [{}])", map.buffer, list(&map.tile)),
        Binding::Struct(fields) => StructRow::new(fields).text(),
        other => format!("{other:?}"),
    }
}
