//! Sizes of local memory that an ARG gives as an expression, such as `4*block.x`.

use anyhow::Result;
use kernpak_package::{Binding, Compression, Expr, Kernel, Package, PackageBuilder, Param, Place, Variant};

use super::argument::Argument;

/// Whether `param` is a size of local memory, and no slot takes it for anything else.
pub fn is_size(kernel: &Kernel, param: &Param) -> bool {
    let slots = kernel.variants.iter().flat_map(|variant| variant.slots.iter().zip(&variant.args));
    let mut own = slots.filter(|(_, binding)| binding.passes(&param.name)).peekable();
    own.peek().is_some() && own.all(|(slot, _)| slot.place == Place::Local)
}

/// A package of `kernel` with each expression in its parameter's slots, or `None` if there is none.
///
/// Only a launch knows the block and the grid, so the expression becomes part of the contract.
pub fn bind(package: &Package, kernel: &Kernel, arguments: &[Argument]) -> Result<Option<Package>> {
    let size = |(param, argument): (&Param, &Argument)| match argument {
        Argument::LocalSize(size) => Some((param.name.clone(), size.clone())),
        _ => None,
    };
    let sizes: Vec<(String, Expr)> = kernel.params.iter().zip(arguments).filter_map(size).collect();
    if sizes.is_empty() {
        return Ok(None);
    }
    let (mut kernel, mut builder) = (kernel.clone(), PackageBuilder::new());
    kernel.foreign.clear();
    for binding in kernel.variants.iter_mut().flat_map(|variant| &mut variant.args) {
        if let Some((_, size)) = sizes.iter().find(|(name, _)| binding.passes(name)) {
            *binding = Binding::Value(size.clone());
        }
    }
    for code in kernel.variants.iter().flat_map(Variant::all_code) {
        builder.add_image(package.image(code.image)?);
    }
    Ok(Some(Package::from_bytes(builder.compression(Compression::None).add_kernel(kernel)?.to_bytes()?)?))
}
