//! A vendor's library, held against what `cuobjdump` finds in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use kernpak::Package;
use kernpak::package::{Format, ImageId};
use kernpak_bench::Result;
use kernpak_bench::measure::Report;

use crate::{image_ids, one_by_one, pack_each_way};

/// The kernels of each image that has any.
type Kernels = BTreeMap<ImageId, BTreeSet<String>>;

pub fn run(library: &Path, cuobjdump: &Path, report: &mut Report) -> Result {
    println!("\n# size: {}", library.file_name().unwrap_or_default().display());
    let output = tempfile::NamedTempFile::new()?.into_temp_path();
    let (bytes, _) = pack_each_way(library, &output)?;
    let package = Package::open(&output)?;
    let (ours, theirs) = (packed(&package)?, dumped(&library.canonicalize()?, &cuobjdump.canonicalize()?)?);
    let plain = image_ids(&package)?.into_iter().map(|id| package.image_bytes(id));
    let (plain, alone) = (plain.sum::<std::result::Result<u64, _>>()?, one_by_one(&package)?);
    let entries: usize = theirs.values().map(BTreeSet::len).sum();
    println!(
        "{} images of {plain} bytes, with {entries} entry points; {alone} with zstd 19 on each",
        theirs.len()
    );
    let differing = theirs.keys().chain(ours.keys()).filter(|id| ours.get(id) != theirs.get(id));
    report.at_most(
        "images whose bytes or kernels are not cuobjdump's",
        BTreeSet::from_iter(differing).len() as f64,
        0.0,
    );
    report.at_least("times smaller than zstd 19 on each image", alone as f64 / bytes as f64, 2.5);
    Ok(())
}

fn packed(package: &Package) -> Result<Kernels> {
    let (mut kernels, mut ptx) = (Kernels::new(), Vec::new());
    for name in package.kernel_names()? {
        for code in package.kernel(&name)?.variants.into_iter().flat_map(|variant| variant.code) {
            ptx.extend((code.format == Format::Ptx).then_some(code.image));
            kernels.entry(code.image).or_default().insert(code.entry.name);
        }
    }
    for id in ptx {
        if let Some(names) = kernels.remove(&id) {
            kernels.insert(words_of(&String::from_utf8(package.image(id)?)?), names);
        }
    }
    Ok(kernels)
}

/// cuobjdump prints PTX with its own spacing, so that is compared word for word.
fn words_of(ptx: &str) -> ImageId {
    ImageId::of(Vec::from_iter(ptx.split_whitespace()).join(" ").as_bytes())
}

fn dumped(library: &Path, cuobjdump: &Path) -> Result<Kernels> {
    let (folder, mut kernels) = (tempfile::tempdir()?, Kernels::new());
    let run = |flags: &[&str], file: &Path| -> Result<String> {
        let output = Command::new(cuobjdump).args(flags).arg(file).current_dir(&folder).output()?;
        output.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&output.stderr))?;
        Ok(String::from_utf8(output.stdout)?)
    };
    run(&["-xelf", "all"], library)?;
    run(&["-xptx", "all"], library)?;
    for file in fs::read_dir(&folder)? {
        let path = file?.path();
        let (id, names): (_, BTreeSet<_>) = if path.extension().is_some_and(|extension| extension == "ptx") {
            let text = fs::read_to_string(&path)?;
            let names = text.split(".entry ").skip(1).filter_map(|rest| rest.split('(').next());
            (words_of(&text), names.map(|name| name.trim().into()).collect())
        } else {
            let symbols = run(&["-symbols"], &path)?;
            let entries = symbols
                .lines()
                .filter(|line| line.split_whitespace().any(|word| ["ENTRY", "STO_ENTRY"].contains(&word)));
            let names = entries.filter_map(|line| line.split_whitespace().last());
            (ImageId::of(&fs::read(&path)?), names.map(Into::into).collect())
        };
        kernels.extend((!names.is_empty()).then_some((id, names)));
    }
    Ok(kernels)
}
