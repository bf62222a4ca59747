//! The names of the files that are extracted. Nothing in a package can make one a path.

use std::collections::{HashMap, HashSet};

use kernpak_package::micro::Microkernel;
use kernpak_package::{Code, ImageId, Kernel, Variant};

use crate::label::{numbered, safe_stem};

/// A file name for each image, from its first use.
pub(super) fn name_images(kernels: &[Kernel], microkernels: &[Microkernel]) -> Vec<(ImageId, String)> {
    let uses = || {
        let variants = kernels.iter().flat_map(|kernel| kernel.variants.iter().map(move |v| (kernel, v)));
        variants.flat_map(|(kernel, variant)| variant.all_code().map(move |code| (kernel, variant, code)))
    };
    let mut users = HashMap::<_, HashSet<_>>::new();
    uses().for_each(|(kernel, _, code)| _ = users.entry(code.image).or_default().insert(&kernel.name));
    let (mut named, mut taken) = (Vec::new(), HashSet::new());
    for (kernel, variant, Code { image, format, target, .. }) in uses() {
        let Some(users) = users.remove(image) else { continue };
        let library =
            variant.libraries.iter().find(|library| library.code.iter().any(|code| code.image == *image));
        let name =
            library.map_or_else(|| stem(kernel, variant, users.len() > 1), |library| library.name.clone());
        let stem = safe_stem(&name, "image");
        let file = |stem: &str| format!("{stem}.{target}.{}", format.extension());
        // Some file systems ignore case.
        let stem = numbered(&stem, "-", |stem| taken.insert(file(stem).to_lowercase()));
        named.push((*image, file(&stem)));
    }
    let mut seen: HashSet<_> = named.iter().map(|(id, _)| *id).collect();
    for Microkernel { name, code, .. } in microkernels {
        for Code { image, format, target, .. } in code.iter().filter(|code| seen.insert(code.image)) {
            let file = |stem: &str| format!("{stem}.{target}.{}", format.extension());
            let stem =
                numbered(&safe_stem(name, "micro"), "-", |stem| taken.insert(file(stem).to_lowercase()));
            named.push((*image, file(&stem)));
        }
    }
    for (kernel, variant, _) in uses() {
        if let Some(id) = variant.source.filter(|id| seen.insert(*id)) {
            let stem = safe_stem(&stem(kernel, variant, true), "source");
            let stem = numbered(&stem, "-", |stem| taken.insert(format!("{stem}.txt").to_lowercase()));
            named.push((id, format!("{stem}.txt")));
        }
    }
    named
}

/// The variant's label, after the kernel's name unless that repeats it or others share the image.
fn stem(kernel: &Kernel, variant: &Variant, is_shared: bool) -> String {
    let name = kernel.name.split('@').next().unwrap_or_default();
    let label = variant.label.split('.').next().unwrap_or_default();
    if is_shared || label.starts_with(name) { label.into() } else { format!("{name}_{label}") }
}
