//! Microkernels and their protocols, as a manifest spells them.

use std::collections::BTreeMap;

use kernpak_package::ImageId;
use kernpak_package::micro::{Microkernel, Parameter, Protocol, Registers, Requirements};
use kernpak_package::{Expr, Format};
use toml_writer::ToTomlKey;

use crate::label::numbered;
use crate::toml_text::{array, expr, literal, quote, table};

/// `file` names each image.
pub(super) fn tables<'a>(microkernels: &[Microkernel], file: impl Fn(ImageId) -> &'a str) -> String {
    let (gemm, mut text) = (Protocol::gemm(), String::new());
    let mut protocols = vec![(&gemm, gemm.name.clone())];
    for microkernel in microkernels {
        let protocol = &microkernel.interface.protocol;
        let known = protocols.iter().find(|(known, _)| *known == protocol).map(|(_, key)| key.clone());
        let key = known.unwrap_or_else(|| {
            let key = numbered(&protocol.name, "-", |key| protocols.iter().all(|(_, taken)| taken != key));
            text += &format!("\n[protocol.{}]\n{}", key.to_toml_key(), joined(protocol_keys(protocol), "\n"));
            protocols.push((protocol, key.clone()));
            key
        });
        let files = array(&microkernel.code, |code| literal(file(code.image)));
        text += &format!(
            "\n[micro.{}]\nprotocol = {}\nfile = {files}\n",
            microkernel.name.to_toml_key(),
            quote(key)
        );
        text += &joined(microkernel_keys(microkernel), "\n");
    }
    text
}

type Keys = Vec<(&'static str, Option<String>)>;

/// Each key that has a value, with `end` after it.
fn joined(keys: Keys, end: &str) -> String {
    keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}{end}", value?))).collect()
}

fn inline(keys: Keys) -> String {
    format!("{{ {} }}", joined(keys, ", ").trim_end_matches(", "))
}

fn exprs(formulas: &[Expr]) -> Option<String> {
    (!formulas.is_empty()).then(|| array(formulas, expr))
}

fn protocol_keys(protocol: &Protocol) -> Keys {
    let param = |param: &Parameter| {
        inline(vec![
            ("name", Some(quote(&param.name))),
            ("direction", Some(quote(param.direction))),
            ("form", Some(quote(param.form))),
            ("type", param.dtype.map(quote)),
            ("shape", exprs(&param.shape)),
            ("holds", exprs(&param.holds)),
            ("when", param.when.as_ref().map(expr)),
        ])
    };
    vec![
        ("name", Some(quote(&protocol.name))),
        ("version", Some(protocol.version.to_string())),
        ("options", Some(array(&protocol.options, quote))),
        ("settings", Some(array(&protocol.settings, quote))),
        ("subgroup_size", protocol.subgroup_size.map(|size| size.to_string())),
        ("args", Some(array(&protocol.params, param))),
    ]
}

fn microkernel_keys(microkernel: &Microkernel) -> Keys {
    let Microkernel { interface, provider, code, locations, clobbers, requirements, .. } = microkernel;
    let Requirements { gmdid, registers, barriers, systolic, .. } = requirements;
    let runs = |runs: &Vec<Registers>| {
        array(runs, |run| format!("{{ offset = {}, bytes = {} }}", run.offset, run.bytes))
    };
    let types: BTreeMap<_, _> =
        interface.args.iter().map(|argument| (&argument.name, argument.dtype)).collect();
    let tiles = interface.args.iter().filter_map(|argument| Some((&argument.name, argument.tile.as_ref()?)));
    let tiles = table(&tiles.collect(), |tile| {
        inline(vec![
            ("block", Some(array(&tile.block, u32::to_string))),
            ("holds", Some(array(&tile.holds, expr))),
        ])
    });
    let first = code.first();
    vec![
        ("targets", first.filter(|code| code.format == Format::Xe).map(|code| quote(code.target))),
        (
            "entry",
            first
                .map(|code| &code.entry.name)
                .filter(|entry| **entry != interface.symbol())
                .map(|entry| literal(entry)),
        ),
        ("provider", provider.as_deref().map(literal)),
        ("with", Some(array(&Vec::from_iter(&interface.options), quote))),
        ("types", Some(table(&types, |dtype| quote(dtype)))),
        ("settings", Some(table(&interface.settings, i64::to_string))),
        ("subgroup_size", Some(interface.subgroup_size.to_string())),
        ("tiles", Some(tiles)),
        ("locations", (!locations.is_empty()).then(|| table(locations, runs))),
        ("clobbers", (!clobbers.is_empty()).then(|| runs(clobbers))),
        ("gmdid", gmdid.map(quote)),
        ("registers", Some(registers.to_string())),
        ("barriers", Some(barriers.to_string())),
        ("systolic", Some(systolic.to_string())),
    ]
}
