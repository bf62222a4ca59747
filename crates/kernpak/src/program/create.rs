//! The ways to make a program. None of them calls a driver.

use std::sync::Arc;

use kernpak_image::EntryPoint;
use kernpak_package::plan::{Interface, Routine};
use kernpak_package::{Backend, Format, ImageId, Target};

use super::{Build, BuildOptions, BuildStatus, Log, Program, Source, State};
use crate::backend::{Image, Store, Unit};
use crate::{Context, Device, Error, Result};

impl Program {
    /// A program for each device of `context`, from PTX, a fatbin with LTO-IR, or the back end's
    /// dialect of SPIR-V. The bytes are copied, and their structure is checked.
    ///
    /// # Safety
    /// As with a shared library, the caller vouches for the code.
    #[allow(unsafe_code)]
    pub unsafe fn from_il(context: &Context, il: &[u8]) -> Result<Self> {
        let images = read(il, context.backend())?;
        let build = |device| {
            let image =
                best(images.iter().filter(|image| !image.format.is_native()), device).ok_or_else(|| {
                    Error::invalid("this is a native binary with no IL; pass it to `from_binaries`")
                })?;
            Ok(Build::of_image(context, device, image))
        };
        let builds = context.devices().iter().map(build).collect::<Result<Vec<_>>>()?;
        let mut constants: Vec<_> =
            images.iter().flat_map(|image| image.whole.spec_constants.clone()).collect();
        crate::sort::by_key(&mut constants, |constant| constant.id);
        constants.dedup_by_key(|constant| constant.id);
        Ok(Self { context: context.clone(), builds, il: Some(il.into()), constants })
    }

    /// A program from one binary for each device of `context`, in order: what
    /// [`binaries`](Self::binaries) or [`native_binary`](Self::native_binary) gave, a cubin, a zebin, or
    /// a fatbin or archive of those.
    ///
    /// # Safety
    /// As for [`from_il`](Self::from_il).
    #[allow(unsafe_code)]
    pub unsafe fn from_binaries(context: &Context, binaries: &[impl AsRef<[u8]>]) -> Result<Self> {
        let (devices, given) = (context.devices(), binaries.len());
        if given != devices.len() {
            return Err(Error::invalid(format!("{given} binaries were given for {} devices", devices.len())));
        }
        let builds = devices.iter().zip(binaries).map(|(device, binary)| {
            Build::of_binary(context, device, binary.as_ref())
                .map_err(|error| Error::invalid(format!("the binary for {device} cannot be used: {error}")))
        });
        Ok(Self {
            context: context.clone(),
            builds: builds.collect::<Result<_>>()?,
            il: None,
            constants: Vec::new(),
        })
    }

    /// An object that holds the code, constants, options and metadata of all `inputs`, ready for
    /// [`link`](Self::link). It has the devices on which each input is an object or native.
    /// The inputs stay as they are.
    pub fn from_objects(inputs: &[&Self]) -> Result<Self> {
        let first = inputs.first().ok_or_else(|| Error::invalid("a link needs at least one program"))?;
        let join = |device| {
            let object = |input: &Self| input.on(device)?.as_object();
            inputs[1..].iter().try_fold(object(first)?, |all, input| Ok(all.join(object(input)?)))
        };
        let (joined, failed): (Vec<_>, Vec<_>) = first.devices().iter().map(join).partition(Result::is_ok);
        let builds: Vec<_> = joined.into_iter().flatten().collect();
        if let Some(Err(error)) = failed.into_iter().next().filter(|_| builds.is_empty()) {
            return Err(error);
        }
        let context = first.context.narrowed(builds.iter().map(Build::device).cloned())?;
        Ok(Self { context, builds, il: None, constants: Vec::new() })
    }

    /// An executable program around a module that a driver has built already.
    pub(crate) fn adopt(device: &Device, image: Arc<dyn Image>) -> Result<Self> {
        let context = Context::new([device.clone()])?;
        let mut build = Build::new(&context, device, State::Native, Source::Handle);
        build.finish(image)?;
        Ok(Self { context, builds: vec![build], il: None, constants: Vec::new() })
    }

    /// Reads its kernels' signatures from the IL or binary that it was built from. A module handle
    /// or a driver's own binary may not tell them.
    ///
    /// # Safety
    /// The program's code was built from `image`.
    #[allow(unsafe_code)]
    pub unsafe fn describe(&mut self, image: &[u8]) -> Result<()> {
        let images = read(image, self.context.backend())?;
        for build in &mut self.builds {
            let mut routines: Vec<_> = best(images.iter(), build.device())
                .iter()
                .flat_map(|image| &image.entries)
                .map(routine)
                .collect();
            // The image has only the defaults of the constants that size a work-group.
            for entry in routines.iter_mut().map(|routine| &mut routine.entry) {
                let known = build.interface.routines.iter().find(|known| known.entry.name == entry.name);
                let is_specialized = entry.block_ids.iter().any(Option::is_some);
                if let Some(known) = known.filter(|known| is_specialized && known.entry.block.is_some()) {
                    (entry.block, entry.block_ids) = (known.entry.block, known.entry.block_ids);
                }
            }
            add_routines(&mut routines, std::mem::take(&mut build.interface.routines));
            build.interface.routines = routines;
        }
        Ok(())
    }
}

impl Build {
    fn new(context: &Context, device: &Device, stage: State, source: Source) -> Self {
        let own = device.info().profile.target;
        Self {
            builder: context.builder(device),
            stage,
            status: BuildStatus::NotStarted,
            source,
            options: BuildOptions::new(),
            log: Log::default(),
            interface: Interface::default(),
            target: device.dialect().program.1.unwrap_or(own),
            image: None,
        }
    }

    fn of_image(context: &Context, device: &Device, image: &kernpak_image::Image) -> Self {
        let (id, store) = (ImageId::of(&image.bytes), Store::Memory(image.bytes[..].into()));
        let unit =
            Unit { id, format: image.format, store, constants: Vec::new(), options: BuildOptions::new() };
        let stage = if image.format.is_native() { State::Native } else { State::Il };
        let mut build = Self::new(context, device, stage, Source::Units(vec![unit]));
        build.interface.routines = image.entries.iter().map(routine).collect();
        // No Vulkan driver checks this itself.
        if let Target::Vulkan(_) = image.target {
            build.target = image.target;
        }
        build
    }

    fn of_binary(context: &Context, device: &Device, bytes: &[u8]) -> Result<Self> {
        let Some(unwrapped) = Interface::unwrap(bytes) else {
            return Self::of_native(context, device, bytes);
        };
        let (interface, native) = unwrapped.map_err(Error::invalid)?;
        // A relocatable cubin is still one, and can be linked.
        let build = match Self::of_native(context, device, native) {
            // A driver may make what we cannot read yet, and the checksum has shown that it is whole.
            Err(_) if kernpak_image::read(native).is_err() => Self::opaque(context, device, native),
            build => build?,
        };
        Ok(Self { interface, ..build })
    }

    fn opaque(context: &Context, device: &Device, bytes: &[u8]) -> Self {
        Self::new(context, device, State::Native, Source::Binary(bytes.into()))
    }

    fn of_native(context: &Context, device: &Device, bytes: &[u8]) -> Result<Self> {
        let images = match read(bytes, device.backend()) {
            Ok(images) => images,
            Err(_) if device.dialect().has_opaque_binaries && is_opaque(bytes) => {
                return Ok(Self::opaque(context, device, bytes));
            }
            Err(error) => return Err(error),
        };
        let image = best(images.iter().filter(|image| image.format.is_native()), device);
        let image = image.ok_or_else(|| Error::invalid("it is IL; pass it to `from_il`"))?;
        Ok(Self::of_image(context, device, image))
    }

    /// This as an input of a link, with its options given to its code.
    fn as_object(&self) -> Result<Self> {
        match (&self.source, self.stage) {
            (Source::Units(_), State::Object | State::Native) => Ok(Self {
                stage: State::Object,
                status: BuildStatus::NotStarted,
                options: BuildOptions::new(),
                log: Log::default(),
                ..self.clone()
            }),
            (_, State::Native) => Err(Error::invalid("a driver's finished binary cannot be linked again")),
            _ => Err(self.wrong_state("link with")),
        }
    }

    fn join(mut self, other: Self) -> Self {
        if let (Source::Units(ours), Source::Units(theirs)) = (&mut self.source, other.source) {
            ours.extend(theirs);
        }
        add_routines(&mut self.interface.routines, other.interface.routines);
        self.interface.metadata.extend(&other.interface.metadata);
        self.target = self.target.max(other.target);
        self
    }
}

fn is_opaque(bytes: &[u8]) -> bool {
    !bytes.is_empty() && matches!(kernpak_image::sniff(bytes), None | Some(kernpak_image::Kind::Host))
}

/// The images in `bytes`, which are one compilation for `backend`.
fn read(bytes: &[u8], backend: Backend) -> Result<Vec<kernpak_image::Image>> {
    let mut compilations = kernpak_image::read(bytes).map_err(|error| Error::invalid(error.to_string()))?;
    let images = match compilations.pop() {
        Some(only) if compilations.is_empty() && !only.images.is_empty() => only.images,
        _ => return Err(Error::invalid("a program takes the code of exactly one compilation")),
    };
    match images.iter().find(|image| image.target.backend() != backend) {
        Some(image) => {
            let (target, format, theirs) = (image.target, image.format, image.target.backend());
            Err(Error::invalid(format!(
                "this is {target} {format} for {theirs}, but the devices are {backend}'s"
            )))
        }
        None => Ok(images),
    }
}

/// The image that a package would pick. If none suits the device, any does, so that the driver can say why.
fn best<'a>(
    images: impl Iterator<Item = &'a kernpak_image::Image>,
    device: &Device,
) -> Option<&'a kernpak_image::Image> {
    let profile = &device.info().profile;
    images.max_by_key(|image| {
        (profile.runs(image.format, image.target), image.format != Format::LtoIr, image.target)
    })
}

pub(crate) fn routine(point: &EntryPoint) -> Routine {
    Routine { entry: point.entry.clone(), slots: Some(point.slots.clone()), aliases: point.aliases.clone() }
}

/// Adds the routines of other names, and those that tell arguments which are not known yet.
pub(super) fn add_routines(known: &mut Vec<Routine>, others: Vec<Routine>) {
    for other in others {
        match known.iter_mut().find(|routine| routine.entry.name == other.entry.name) {
            Some(routine) if routine.slots.is_none() && other.slots.is_some() => *routine = other,
            Some(_) => {}
            None => known.push(other),
        }
    }
}
