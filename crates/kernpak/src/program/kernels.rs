//! The kernels and globals of an executable program.

use std::sync::Arc;

use kernpak_package::plan::Routine;
use kernpak_package::{
    self as package, Binding, Code, Effects, Entry, Expr, Format, ImageId, Metadata, Param, Target, Variant,
};

use super::{Build, Program, Source};
use crate::backend::{Image, LoadError};
use crate::site::Site;
use crate::{Device, Error, Global, Kernel, Result};

impl Program {
    /// The symbols of its kernels, on the first device where it is executable.
    pub fn kernel_names(&self) -> Result<Vec<&str>> {
        let routines = &self.executable("list the kernels of")?[0].interface.routines;
        Ok(routines.iter().map(|routine| routine.entry.name.as_str()).collect())
    }

    /// The kernel with that symbol or demangled name, on every device where the program is executable.
    ///
    /// Its parameters are the binary's slots, and it has no grid, so it is launched with
    /// [`launch_unchecked`](Kernel::launch_unchecked).
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let builds = self.executable("get a kernel of")?;
        Kernel::new(builds.into_iter().map(|build| build.kernel(build.find(name)?)).collect::<Result<_>>()?)
    }

    /// The kernel `name` on one device, with `image` standing in for the program's own.
    pub(crate) fn kernel_in(&self, device: &Device, name: &str, image: Arc<dyn Image>) -> Result<Kernel> {
        let build = Build { image: Some(image), ..self.on(device)?.clone() };
        Kernel::new(vec![build.kernel(build.find(name)?)?])
    }

    /// The device global with that public name or symbol.
    pub fn global(&self, device: &Device, name: &str) -> Result<Global> {
        let build = self.on(device)?;
        let (image, public) = (build.image("find a global of")?, build.interface.metadata.globals());
        let symbol = public.get(name).map_or(name, String::as_str);
        Global::find(device, Arc::clone(image), name, symbol)?.ok_or_else(|| {
            Error::invalid(format!(
                "the program has no global `{symbol}`{}",
                package::did_you_mean(name, public.keys())
            ))
        })
    }

    /// What a kernel's pointer to the device function `symbol` holds (Level Zero). Intel's compiler
    /// keeps such a function only in a program that is linked dynamically.
    pub fn function_address(&self, device: &Device, symbol: &str) -> Result<u64> {
        let address = self.on(device)?.image("find a function of")?.function_address(symbol)?;
        address
            .ok_or_else(|| Error::invalid(format!("the program has no function `{symbol}` with an address")))
    }

    fn executable(&self, action: &'static str) -> Result<Vec<&Build>> {
        let builds: Vec<_> = self.builds.iter().filter(|build| build.image.is_some()).collect();
        if builds.is_empty() { Err(self.builds[0].wrong_state(action)) } else { Ok(builds) }
    }
}

/// A routine's entry point with the limits that `metadata` adds.
pub(super) fn entry(routine: &Routine, metadata: &Metadata) -> Result<Entry> {
    let mut entry = routine.entry.clone();
    let applied = metadata.apply(&mut entry);
    applied.map_err(|problem| Error::invalid(format!("in the metadata of `{}`, {problem}", entry.name)))?;
    Ok(entry)
}

impl Build {
    /// Fails if no kernel has that symbol, unless only a build will tell which kernels there are.
    pub(super) fn require_symbol(&self, symbol: &str) -> Result<()> {
        let is_listed = self.image.is_some()
            || match &self.source {
                Source::Units(units) => units.iter().all(|unit| unit.format != Format::LtoIr),
                _ => !self.interface.routines.is_empty(),
            };
        let symbols: Vec<_> =
            self.interface.routines.iter().map(|routine| routine.entry.name.clone()).collect();
        if !is_listed || symbols.iter().any(|known| known == symbol) {
            return Ok(());
        }
        let hint = match self.find(symbol) {
            Ok(aliased) => format!("; did you mean `{}`?", aliased.entry.name),
            Err(_) => crate::hint(symbol, &symbols),
        };
        Err(Error::invalid(format!("the metadata limits `{symbol}`, which is no kernel's symbol{hint}")))
    }

    fn find(&self, name: &str) -> Result<&Routine> {
        let routines = || self.interface.routines.iter();
        if let Some(routine) = routines().find(|routine| routine.entry.name == name) {
            return Ok(routine);
        }
        let is_alias = |alias: &String| alias.replace(' ', "") == name.replace(' ', "");
        let aliased: Vec<_> = routines().filter(|routine| routine.aliases.iter().any(is_alias)).collect();
        let names = |routines: Vec<&Routine>| -> Vec<String> {
            routines
                .iter()
                .map(|routine| routine.aliases.first().unwrap_or(&routine.entry.name).clone())
                .collect()
        };
        Err(Error::invalid(match aliased[..] {
            [only] => return Ok(only),
            [] => format!(
                "the program has no kernel `{name}`{}",
                crate::hint(name, &names(routines().collect()))
            ),
            _ => format!("`{name}` is ambiguous; name one of {}", names(aliased).join(", ")),
        }))
    }

    fn kernel(&self, routine: &Routine) -> Result<(Arc<package::Kernel>, Arc<Site>)> {
        let mut entry = entry(routine, &self.interface.metadata)?;
        let slots = routine.slots.clone().ok_or_else(|| {
            Error::invalid(format!(
                "nothing tells the arguments of `{}`; give its IL to `describe`",
                entry.name
            ))
        })?;
        // The driver has taken the code, so only what it does not check itself is left to check.
        if !matches!(self.target, Target::Vulkan(_)) {
            entry.needs = Default::default();
        }
        let params = Param::for_slots(&slots);
        let args = params.iter().flat_map(|param| param.name.parse::<Expr>()).map(Binding::Value).collect();
        let mut kernel = package::Kernel::new(&entry.name, params);
        let format = self.builder.device.dialect().program.0;
        let mut variant = Variant::new(
            "program",
            vec![Code::new(ImageId::of(&[]), format, self.target, entry)],
            slots,
            args,
        );
        (variant.effects, variant.globals) = (Effects::Any, self.interface.metadata.globals().clone());
        kernel.variants.push(variant);
        Ok((
            Arc::new(kernel),
            Arc::new(Site::of_image(self.builder.clone(), Arc::clone(self.image("get a kernel of")?))),
        ))
    }

    /// Has a driver that compiles each function do so now, so that the step fails if that does.
    pub(super) fn compile_functions(&self) -> Result<(), LoadError> {
        if !self.image.as_ref().is_some_and(|image| image.compiles_each_function()) {
            return Ok(());
        }
        let kernels = self.interface.routines.iter().map(|routine| Kernel::new(vec![self.kernel(routine)?]));
        match kernels.collect::<Result<Vec<_>>>().and_then(|kernels| Kernel::preload_all(&kernels)) {
            Err(Error::NoVariant { kernel, rejected, .. }) => {
                let reason = rejected.trim_start().trim_start_matches("program").trim_start();
                Err(LoadError::Refused(format!("`{kernel}`: {reason}")))
            }
            outcome => Ok(outcome?),
        }
    }
}
