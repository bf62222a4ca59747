//! A function's body, as a manifest spells it.

use kernpak_package::{Action, Body, Expr, Grid, Operand, Step, Window};

use crate::argument::LEFT_OUT;
use crate::manifest::NONE;
use crate::toml_text::{array, expr, quote, table, unsupported};

/// The keys that follow the function's signature.
pub(super) fn body(body: &Body) -> String {
    let mut text = String::new();
    if !body.workspace.is_empty() {
        text += &format!("workspace = {}\n", array(&body.workspace, quote));
    }
    if !body.constants.is_empty() {
        text += &format!("constants = {}\n", table(&body.constants, |name| quote(name)));
    }
    let steps: String = body.steps.iter().map(|own| format!("    {},\n", step(own))).collect();
    format!("{text}steps = [\n{steps}]\n")
}

fn step(step: &Step) -> String {
    let mut keys = match &step.action {
        Action::Launch(launch) => vec![
            ("launch", Some(quote(&launch.kernel))),
            ("variant", launch.variant.as_ref().map(quote)),
            ("args", Some(array(&launch.args, operand))),
            match &launch.grid {
                Some(Grid::Groups(axes)) => ("grid", Some(sizes(axes))),
                Some(Grid::Threads(axes)) => ("threads", Some(sizes(axes))),
                other => ("grid", other.as_ref().map(unsupported)),
            },
            ("block", launch.block.as_deref().map(sizes)),
            ("shared", launch.shared.as_ref().map(expr)),
        ],
        Action::Fill { buffer, byte } => {
            vec![("fill", Some(operand(buffer))), ("byte", Some(byte.to_string()))]
        }
        Action::Copy { from, to } => vec![("copy", Some(operand(from))), ("to", Some(operand(to)))],
        other => return unsupported(other),
    };
    keys.push(("when", (!step.when.is_empty()).then(|| array(&step.when, quote))));
    inline(keys)
}

fn operand(operand: &Operand) -> String {
    match operand {
        Operand::Value(value) if [NONE, LEFT_OUT].contains(&value.as_str()) => {
            inline([("value", Some(quote(value)))])
        }
        Operand::Value(value) => expr(value),
        Operand::View(Window { buffer, shape, strides, offset, .. }) => inline([
            ("view", Some(quote(buffer))),
            ("shape", Some(sizes(shape))),
            ("strides", strides.as_deref().map(sizes)),
            ("offset", offset.as_ref().map(expr)),
        ]),
        Operand::None => quote(NONE),
        Operand::Default => quote(LEFT_OUT),
        other => unsupported(other),
    }
}

fn sizes(sizes: &[Expr]) -> String {
    array(sizes, expr)
}

/// A table of the keys that have values.
fn inline(keys: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    let entries = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", value?)));
    format!("{{ {} }}", entries.collect::<Vec<_>>().join(", "))
}
