//! The `struct` binding, whose fields are declared much as C declares them.

use kernpak_package::{Binding, Field, Member, Struct, Type, is_identifier};

use super::binding::{Given, Reader, Written, slice};
use super::document::{Located, Node};
use crate::Error;

/// Reads `{ struct = [...] }`.
pub(super) fn read<'a>(reader: Reader<'_>, node: Node<'a>) -> Result<Written<'a>, Error> {
    let mut whole = Written::new(Binding::Null, node.at());
    whole.binding = Binding::Struct(members(reader, node, &mut whole)?);
    Ok(whole)
}

/// Adds the places and the guards of the values to `whole`. The TOML parser bounds the depth.
fn members<'a>(reader: Reader<'_>, node: Node<'a>, whole: &mut Written<'a>) -> Result<Struct, Error> {
    let keys = node.table("a struct", &["struct", "align"])?;
    let members = keys.list("struct", |item| {
        if item.value().is_table() {
            return members(reader, item, whole).map(Member::Struct);
        }
        let (name, ty, values) = field(reader, item)?;
        let bindings = values.into_iter().map(|value| {
            whole.fields.push(value.at);
            whole.guards.extend(value.guards);
            value.binding
        });
        Ok(Member::Field(Field::new(name, ty, bindings.collect())))
    })?;
    if members.is_empty() {
        return Err(node.at().error("a struct needs fields, as in `{ struct = [\"n: i32\"] }`"));
    }
    let mut fields = Struct::new(members);
    fields.align = keys.read("align", Node::integer)?;
    Ok(fields)
}

/// `name: type = value`, `name: type` for its namesake, or `["name: type", value]`.
fn field<'a>(reader: Reader<'_>, item: Node<'a>) -> Result<(&'a str, Type, Vec<Written<'a>>), Error> {
    let (text, paired) = match item.each(Ok)?[..] {
        [text] => (text.text()?, None),
        [text, value] => (text.text()?, Some(value)),
        _ => return Err(item.at().error("a field is a string or a pair, as in `[\"n: i32\", \"n\"]`")),
    };
    let (length, equals) = (text.value.len(), text.value.find('='));
    let end = equals.unwrap_or(length);
    let Some(colon) = text.value[..end].find(':') else {
        return Err(text.at.error("expected `name: type = value`, as in `rows: i32 = m`"));
    };
    let name = slice(&text, 0, colon);
    if !is_identifier(name.value) {
        return Err(name.at.error(format_args!("`{}` cannot be a field's name", name.value)));
    }
    let (ty, count) = field_type(reader, &slice(&text, colon + 1, end))?;
    let (given, at) = match (equals, paired) {
        (Some(equals), Some(_)) => {
            return Err(text.at.plus(equals).error("this field has a value here and another after it"));
        }
        (Some(equals), None) => {
            let value = slice(&text, equals + 1, length);
            (reader.text(value)?, value.at)
        }
        (None, Some(value)) => (reader.node(value)?, value.at()),
        (None, None) => (reader.text(name)?, name.at),
    };
    let is_list = matches!(given, Given::Several(_));
    let values = given.into_list();
    if values.len() != count {
        let found = if is_list { format!("a list of {}", values.len()) } else { "one value".into() };
        let wanted = if count == 1 { "one value".into() } else { format!("{count} values") };
        return Err(at.error(format_args!("this is {found}, but the field `{}` takes {wanted}", name.value)));
    }
    Ok((name.value, ty, values))
}

/// The type of each element, and how many there are.
fn field_type(reader: Reader<'_>, text: &Located<'_, &str>) -> Result<(Type, usize), Error> {
    let (mut element, mut count) = (text.value, 1);
    if let Some((before, size)) = text.value.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        element = before;
        count = size.trim().parse().ok().filter(|count| *count > 0).ok_or_else(|| {
            let message = format!("an array's length must be a number from 1, but this is `{size}`");
            text.at.plus(before.len() + 1).error(message)
        })?;
    }
    if let Some(name) = element.split([' ', '*']).find(|word| reader.types.contains(word)) {
        return Err(text.at.error(format_args!(
            "a field's type is fixed, so it cannot use `{name}`; write `void*` for a pointer, \
             or `{{{name}}}` with a `matrix`"
        )));
    }
    match text.at.parse(element)? {
        ty @ Type::Scalar(_) => Ok((ty, count)),
        Type::Buffer(buffer) if buffer.shape.is_none() => Ok((Type::Buffer(buffer), count)),
        _ => Err(text.at.error(format_args!(
            "a field is a scalar, a pointer or an array of those, as in `f32`, `f32*` or `i32[4]`, not `{}`",
            text.value
        ))),
    }
}
