//! The model's rules and the file, on kernels that are built by hand.

mod choice;
mod contract;
mod file;
mod growth;

use kernpak_package::{Binding, Code, Entry, Expr, Format, ImageId, Kernel, Place, Slot, Variant};

fn parsed<T: std::str::FromStr<Err: std::fmt::Debug>>(texts: &[&str]) -> Vec<T> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn expr(text: &str) -> Expr {
    text.parse().unwrap()
}

/// Code for `target`, whose image is the bytes of that text. `compute_80` is PTX.
fn code(target: &str) -> Code {
    let mut entry = Entry::new("main");
    let format = match &target[..2] {
        "sm" => Format::Cubin,
        "co" => Format::Ptx,
        _ => {
            entry.block = Some([64, 1, 1]);
            Format::Spirv
        }
    };
    Code::new(ImageId::of(target.as_bytes()), format, target.parse().unwrap(), entry)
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
