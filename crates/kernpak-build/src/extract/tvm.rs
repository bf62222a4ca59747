//! Writes TVM's module metadata as a manifest's `[tvm]` table.

use kernpak_package::TvmMetadata;

use crate::toml_text::{self, array, quote};

pub(super) fn table(tvm: &TvmMetadata) -> String {
    let names = |names: &Vec<String>| array(names, quote);
    let keys = [
        ("mod_name", tvm.mod_name.as_ref().map(quote)),
        ("inputs", tvm.inputs.as_ref().map(names)),
        ("num_outputs", tvm.num_outputs.map(|count| count.to_string())),
        ("devices", tvm.devices.as_ref().map(names)),
        ("executor", tvm.executor.map(quote)),
        ("interface_api", tvm.interface_api.map(quote)),
        ("unpacked_api", tvm.unpacked_api.map(|flag| flag.to_string())),
        ("symbols", (!tvm.symbols.is_empty()).then(|| toml_text::table(&tvm.symbols, names))),
        ("order", (!tvm.order.is_empty()).then(|| names(&tvm.order))),
    ];
    let lines = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)));
    format!("\n[tvm]\n{}", lines.collect::<String>())
}
