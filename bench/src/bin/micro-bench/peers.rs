//! The example's hosts and microkernels, joined without fusing.

use std::fs;
use std::path::Path;

use kernpak::Package;
use kernpak::micro::{self, Language, Microkernel};
use kernpak::package::{Binding, Expr, Grid};
use kernpak_bench::Result;
use kernpak_build::Packer;

/// The microkernel's source, as a function of the host's that is always inlined.
pub const INLINED: &str = "inlined";
/// Both as PTX, for the driver's linker.
pub const LINKED: &str = "linked";

/// What the example's `spliced` variants pick.
const HOSTS: [(&str, &[(&str, &str)]); 2] =
    [("matmul", &[("ugemm", "mma-64-64")]), ("attention", &[("qk", "mma-32-64"), ("pv", "mma_add-32-64")])];

/// Under another prefix, a microkernel is an import like any other.
fn unmarked(text: &str) -> String {
    text.replace(kernpak::package::micro::SYMBOL_PREFIX, "ordinary_")
}

/// Both kernels with both variants, each under the contract of the example's own.
pub fn pack(folder: &Path, example: &Package) -> Result<Package> {
    let (scratch, mut manifest) = (tempfile::tempdir()?, String::new());
    let read = |name: &str| {
        Result::Ok(
            fs::read_to_string(folder.join(format!("cuda/{name}.cu")))?
                .replace("#include <kernpak/micro.h>", ""),
        )
    };
    let write = |name: String, text: String| fs::write(scratch.path().join(name), unmarked(&text));
    for (name, used) in HOSTS {
        let microkernels = used
            .iter()
            .map(|(_, name)| example.microkernel(name))
            .collect::<std::result::Result<Vec<_>, _>>()?;
        let named: Vec<(&str, &Microkernel)> =
            used.iter().map(|(alias, _)| *alias).zip(&microkernels).collect();
        let (shim, mut inlined) = (micro::shim(&named, Language::Cuda)?, String::new());
        for (alias, microkernel) in &named {
            let (provider, source) =
                (micro::provider_shim(&microkernel.interface, Language::Cuda)?, read("gemm")?);
            write(format!("{alias}.cu"), provider.clone() + &source)?;
            manifest += &format!("[library.{alias}]\nfile = '{alias}.cu'\ntargets = 'compute_80'\n");
            // The macros alone: the types are the shim's, and nothing is exported.
            let macros = || provider.lines().filter_map(|line| line.strip_prefix("#define micro_"));
            inlined.extend(macros().map(|line| format!("#define micro_{line}\n")));
            inlined += &format!(
                "namespace own_{alias} {{\n{source}}}\n#define {alias}(...) own_{alias}::micro(__VA_ARGS__)\n"
            );
            inlined.extend(
                macros()
                    .flat_map(|line| line.split([' ', '(']).next())
                    .map(|name| format!("#undef micro_{name}\n")),
            );
        }
        write(format!("{name}_{INLINED}.cu"), format!("{shim}{inlined}{}", read(name)?))?;
        // The linker refuses a function that has more registers than its caller's bound.
        write(format!("{name}_{LINKED}.cu"), format!("#define RESIDENT 1\n{shim}{}", read(name)?))?;
        let aliases: Vec<_> = used.iter().map(|(alias, _)| alias).collect();
        manifest += &contract(example, name)?;
        manifest += &format!(
            "variant = [{{ label = '{INLINED}', file = '{name}_{INLINED}.cu' }}, {{ label = '{LINKED}', file = '{name}_{LINKED}.cu', link = {aliases:?} }}]\n"
        );
    }
    Ok(Packer::new().add_manifest(&manifest, scratch.path())?.to_package()?)
}

fn contract(example: &Package, name: &str) -> Result<String> {
    let variant = crate::variant(example, name, "spliced")?;
    let (Some(Grid::Groups(grid)), Some(block), Some(shared)) =
        (&variant.grid, &variant.block, &variant.shared)
    else {
        return Err("the example's geometry has changed".into());
    };
    let texts = |exprs: &[Expr]| exprs.iter().map(Expr::to_string).collect::<Vec<_>>();
    let params: Vec<_> = example.kernel(name)?.params.iter().map(ToString::to_string).collect();
    let value =
        |binding: &Binding| if let Binding::Value(value) = binding { Some(value.to_string()) } else { None };
    let (args, grid, block): (Vec<_>, _, _) =
        (variant.args.iter().filter_map(value).collect(), texts(grid), texts(block));
    let lets: String = variant.lets.iter().map(|(name, value)| format!("let.{name} = {value}\n")).collect();
    Ok(format!(
        "[kernel.{name}]\nparams = {params:?}\nargs = {args:?}\ngrid = {grid:?}\nblock = {block:?}\nshared = '{shared}'\n\
         targets = 'compute_80'\n{lets}"
    ))
}
