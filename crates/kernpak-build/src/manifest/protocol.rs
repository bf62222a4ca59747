//! The `[protocol.NAME]` tables.

use std::collections::BTreeMap;

use kernpak_package::micro::{Direction, Form, Parameter, Protocol};

use super::document::{Node, Table, values};
use crate::Error;
use crate::error::hint;

/// By the names of their tables. A manifest's own may hide the built-in one.
pub(super) fn read_all(manifest: &Table<'_>) -> Result<BTreeMap<String, Protocol>, Error> {
    let mut all = BTreeMap::from([("gemm".to_string(), Protocol::gemm())]);
    for node in manifest.read("protocol", Node::entries)?.unwrap_or_default() {
        let keys =
            node.table("a protocol", &["name", "version", "options", "args", "settings", "subgroup_size"])?;
        let name = keys.read("name", Node::string)?.unwrap_or(node.key);
        let mut protocol = Protocol::new(name, keys.read("version", Node::integer)?.unwrap_or(1));
        protocol.options = keys.list("options", |node| node.string().map(Into::into))?;
        protocol.settings = keys.list("settings", |node| node.string().map(Into::into))?;
        protocol.subgroup_size = keys.read("subgroup_size", Node::integer)?;
        protocol.params = keys.list("args", parameter)?;
        protocol.validate().map_err(|error| node.key_at.error(error))?;
        all.insert(node.key.into(), protocol);
    }
    Ok(all)
}

fn parameter(node: Node<'_>) -> Result<Parameter, Error> {
    let keys = node.table("an argument", &["name", "direction", "form", "type", "shape", "holds", "when"])?;
    let name =
        keys.read("name", Node::string)?.ok_or_else(|| node.at().error("an argument needs a `name`"))?;
    let direction =
        keys.read("direction", |node| one_of(node, [Direction::In, Direction::Out, Direction::InOut]))?;
    let form =
        keys.read("form", |node| one_of(node, [Form::Scalar, Form::Global, Form::Local, Form::Tile]))?;
    let form = form.unwrap_or(if keys.get("shape").is_some() { Form::Tile } else { Form::Scalar });
    let dtype = keys.read("type", Node::parsed)?.map(|dtype| dtype.value);
    let mut parameter = Parameter::new(name, direction.unwrap_or_default(), form, dtype);
    parameter.shape = values(&keys.list("shape", Node::expr)?);
    parameter.holds = values(&keys.list("holds", Node::expr)?);
    parameter.when = keys.read("when", Node::expr)?.map(|when| when.value);
    Ok(parameter)
}

/// The choice that displays as the node's string.
pub(super) fn one_of<T: ToString + Copy, const N: usize>(
    node: Node<'_>,
    choices: [T; N],
) -> Result<T, Error> {
    let (text, names) = (node.string()?, choices.map(|choice| choice.to_string()));
    let position = names.iter().position(|name| name.eq_ignore_ascii_case(text));
    position.map(|position| choices[position]).ok_or_else(|| {
        let hint = hint(text, "the choices are", &names.each_ref().map(String::as_str));
        node.at().error(format_args!("`{}` cannot be `{text}`{hint}", node.key))
    })
}
