//! Which of one kernel's images some devices would use.

use std::collections::{BTreeSet, HashMap};

use kernpak_package::plan::Setting;
use kernpak_package::{Backend, Choice, Code, Entry, Format, Kernel, Profile, Variant};

use crate::{Error, merge};

pub(super) struct Usage<'a> {
    kernel: &'a Kernel,
    /// For each variant, the positions of the images that are kept.
    kept: Vec<Kept>,
}

#[derive(Clone, Default)]
struct Kept {
    code: BTreeSet<usize>,
    /// A library, and an image in it.
    libraries: BTreeSet<(usize, usize)>,
}

impl<'a> Usage<'a> {
    /// `is_named` tells the labels that steps ask for.
    pub fn new(
        kernel: &'a Kernel,
        devices: &[Profile],
        is_named: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        let mut usage = Self { kernel, kept: vec![Kept::default(); kernel.variants.len()] };
        let contracts = contracts(kernel, is_named);
        for device in devices {
            match device.target.backend() {
                _ if device.name.is_some() => usage.keep_chosen(device, &contracts)?,
                Backend::Cuda if device.driver.is_some() => usage.keep_chosen(device, &contracts)?,
                Backend::Cuda => {
                    // A driver that is too old for the best image takes another.
                    let code = kernel.variants.iter().flat_map(Variant::all_code);
                    let drivers = code.map(|code| code.entry.needs.driver).chain([None]);
                    for driver in BTreeSet::from_iter(drivers) {
                        let mut device = device.clone();
                        device.driver = driver;
                        usage.keep_chosen(&device, &contracts)?;
                    }
                }
                // Such a target fixes neither limits nor features.
                _ => usage.keep_all_for(device),
            }
        }
        Ok(usage)
    }

    fn keep_chosen(&mut self, device: &Profile, contracts: &[usize]) -> Result<(), Error> {
        let (_, _, cases) = Choice::with_plans(self.kernel, device).map_err(kernpak_package::Error::from)?;
        // For each contract and case, the image that takes all such calls.
        let mut settled = HashMap::<_, &Code>::new();
        for case in &cases {
            let (variant, kept) = (&self.kernel.variants[case.variant], &mut self.kept[case.variant]);
            let calls = (contracts[case.variant], Setting::describe(&case.plan.settings));
            for (position, fit) in &case.images {
                let code = &variant.code[*position];
                if settled.get(&calls).is_some_and(|earlier| is_better_build(earlier, code, variant)) {
                    break;
                }
                kept.code.insert(*position);
                kept.libraries.extend(fit.libraries.iter().copied().enumerate());
                let libraries = variant.libraries.iter().zip(&fit.libraries);
                if libraries.map(|(library, image)| &library.code[*image]).chain([code]).all(is_sure_to_load)
                {
                    settled.entry(calls).or_insert(code);
                    break;
                }
                // The driver links what the machine's own tools cannot.
                kept.libraries.extend(library_images(variant, |code| device.runs(code.format, code.target)));
            }
        }
        Ok(())
    }

    fn keep_all_for(&mut self, device: &Profile) {
        let runs = |code: &Code| device.runs(code.format, code.target);
        for (variant, kept) in self.kernel.variants.iter().zip(&mut self.kept) {
            if variant.libraries.iter().all(|library| library.code.iter().any(runs)) {
                kept.code.extend((0..variant.code.len()).filter(|position| runs(&variant.code[*position])));
                kept.libraries.extend(library_images(variant, runs));
            }
        }
    }

    /// Whether that variant, or any, has code left.
    pub fn has(&self, label: Option<&str>) -> bool {
        let mut variants = self.kernel.variants.iter().zip(&self.kept);
        variants.any(|(variant, kept)| !kept.code.is_empty() && label.is_none_or(|own| own == variant.label))
    }

    /// What a step refers to must exist, even if the step's guards keep these devices from reaching it.
    pub fn keep_at_least(&mut self, label: Option<&str>) {
        let variants = &self.kernel.variants;
        let wanted = variants.iter().position(|variant| label.is_none_or(|own| own == variant.label));
        if let Some(index) = wanted.filter(|_| !self.has(label)) {
            self.kept[index] =
                Kept { code: [0].into(), libraries: library_images(&variants[index], |_| true).collect() };
        }
    }

    pub fn into_kernel(self) -> Option<Kernel> {
        let mut kernel = self.kernel.clone();
        for (variant, kept) in kernel.variants.iter_mut().zip(&self.kept) {
            retain_positions(&mut variant.code, |position| kept.code.contains(&position));
            for (index, library) in variant.libraries.iter_mut().enumerate() {
                retain_positions(&mut library.code, |position| kept.libraries.contains(&(index, position)));
            }
        }
        kernel.variants.retain(|variant| !variant.code.is_empty());
        (!kernel.variants.is_empty()).then_some(kernel)
    }
}

/// For each variant, the first that is called in the very same way, as the builds of one kernel for several
/// targets are when they come in separate files. One that a launch may have to name stands alone.
fn contracts(kernel: &Kernel, is_named: impl Fn(&str) -> bool) -> Vec<usize> {
    let mut first = HashMap::new();
    let contract = |(index, variant): (usize, &Variant)| {
        if variant.distinct || is_named(&variant.label) || kernel.variants.len() == 1 {
            return index;
        }
        let mut bare = variant.clone();
        (bare.label, bare.code, bare.slots, bare.source) = Default::default();
        bare.libraries.clear();
        *first.entry(format!("{bare:?}")).or_insert(index)
    };
    kernel.variants.iter().enumerate().map(contract).collect()
}

/// Whether `earlier` is the same entry point as `later`, of `variant`, built for another target or as another
/// kind of code. A package that keeps both is also all that tells a merge their order, if its own is another.
fn is_better_build(earlier: &Code, later: &Code, variant: &Variant) -> bool {
    let geometry = |entry: &Entry| (entry.block, entry.max_block, entry.max_threads, entry.cluster);
    variant.code.iter().all(|code| merge::merit(code) < merge::merit(earlier))
        && earlier.entry.name == later.entry.name
        && geometry(&earlier.entry) == geometry(&later.entry)
}

/// LTO-IR needs nvJitLink, and Intel's driver may refuse machine code from another release of its compiler.
fn is_sure_to_load(code: &Code) -> bool {
    !matches!(code.format, Format::LtoIr | Format::Zebin)
}

fn library_images(
    variant: &Variant,
    is_wanted: impl Fn(&Code) -> bool,
) -> impl Iterator<Item = (usize, usize)> {
    let all = variant.libraries.iter().enumerate().flat_map(|(index, library)| {
        library.code.iter().enumerate().map(move |(position, code)| ((index, position), code))
    });
    all.filter(move |(_, code)| is_wanted(code)).map(|(place, _)| place)
}

fn retain_positions(code: &mut Vec<Code>, is_kept: impl Fn(usize) -> bool) {
    let mut positions = 0..;
    code.retain(|_| positions.next().is_some_and(&is_kept));
}
