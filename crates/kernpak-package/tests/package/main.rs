//! The model's rules and the file, on kernels that are built by hand.

mod arrays;
mod cases;
mod choice;
mod contract;
mod file;
mod grouping;
mod growth;
mod lets;
mod lint;
mod metadata;
mod micro;
mod signature;
mod structs;

use std::collections::BTreeMap;

use kernpak_package::plan::{KernelPlan, VariantPlan};
use kernpak_package::{
    Binding, Code, Entry, Expr, Format, ImageId, Kernel, Opaque, Part, Place, Slot, TypeDef, Variant,
};

fn parsed<T: std::str::FromStr<Err: std::fmt::Debug>>(texts: &[&str]) -> Vec<T> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn expr(text: &str) -> Expr {
    text.parse().unwrap()
}

/// Code for `target`, whose image is the bytes of that text. `compute_80` is PTX, and `lto_80` is LTO-IR.
fn code(target: &str) -> Code {
    let mut entry = Entry::new("main");
    let format = match &target[..2] {
        "sm" => Format::Cubin,
        "co" => Format::Ptx,
        "lt" => Format::LtoIr,
        "sp" => Format::Spirv,
        "dg" | "tg" => Format::Zebin,
        _ => {
            entry.block = Some([64, 1, 1]);
            Format::Spirv
        }
    };
    Code::new(ImageId::of(target.as_bytes()), format, target.replace("lto", "sm").parse().unwrap(), entry)
}

/// A variant with no slots.
fn variant(label: &str, targets: &[&str]) -> Variant {
    Variant::new(label, targets.iter().map(|target| code(target)).collect(), Vec::new(), Vec::new())
}

fn kernel(name: &str, params: &[&str], variants: Vec<Variant>) -> Kernel {
    let mut kernel = Kernel::new(name, parsed(params));
    kernel.variants = variants;
    kernel
}

/// An sm_90 variant that binds each expression to a parameter of that type.
fn binding(pairs: &[(&str, &str)]) -> Variant {
    let mut variant = variant("v", &["sm_90"]);
    for (value, ty) in pairs {
        variant.slots.push(Slot::new(None, ty.parse().unwrap(), Place::Parameter));
        variant.args.push(Binding::Value(expr(value)));
    }
    variant
}

/// Pairs of a name and an expression.
fn lets(pairs: &[(&str, &str)]) -> BTreeMap<String, Expr> {
    pairs.iter().map(|(name, value)| (name.to_string(), expr(value))).collect()
}

fn guarded(mut variant: Variant, guards: &[&str]) -> Variant {
    variant.when = parsed(guards);
    variant
}

/// A kernel with `T`, which is f16 or f32, and the opaque `q4` of 18 bytes.
fn family(params: &[&str], variants: Vec<Variant>) -> Kernel {
    let mut kernel = kernel("k", params, variants);
    kernel.types.insert("T".into(), TypeDef::OneOf(parsed(&["f16", "f32"])));
    kernel.types.insert("q4".into(), TypeDef::Opaque(Opaque::new(18)));
    kernel
}

/// The part of `kernel` that is at fault, and the message.
#[track_caller]
fn fault(kernel: &Kernel) -> (Part, String) {
    let error = kernel.validate().unwrap_err();
    (error.part, error.message)
}

/// The cases of the first variant.
#[track_caller]
fn cases_of(kernel: &Kernel) -> Vec<VariantPlan> {
    KernelPlan::new(kernel, None).unwrap().variants.remove(0).unwrap()
}

fn guards_of(case: &VariantPlan) -> String {
    case.guards.iter().map(|guard| guard.source.as_str()).collect::<Vec<_>>().join(", ")
}
