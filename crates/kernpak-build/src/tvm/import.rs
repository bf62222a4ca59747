//! Turns TVM's modules into images, constants and metadata.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use kernpak_package::{Array, ArrayData, DType, Executor, ImageId, TvmMetadata};
use kernpak_tvm::{Code, DeviceModule, Factory, Function, Library, Module, Tensor};

use super::files::TvmFile;
use super::interface::{self, Origin};
use crate::Error;
use crate::compile::{Goal, Language};
use crate::loader::{Loaded, Loader};

/// Reads the modules of one file. Their constants and metadata go to the loader.
pub(crate) struct Importer<'a, 'b> {
    loader: &'a mut Loader<'b>,
    path: &'a Path,
    /// What to compile source for. Without any, each compiler has its default.
    goals: &'a [Goal],
    loaded: Loaded,
    metadata: TvmMetadata,
}

impl<'a, 'b> Importer<'a, 'b> {
    pub fn new(loader: &'a mut Loader<'b>, path: &'a Path, goals: &'a [Goal]) -> Self {
        Self { loader, path, goals, loaded: Loaded::default(), metadata: TvmMetadata::new() }
    }

    pub fn file(mut self, file: &TvmFile) -> Result<Loaded, Error> {
        match file {
            TvmFile::Library(library, _) => return self.library(library),
            TvmFile::Loose(module) => self.device(module)?,
            TvmFile::Parameters(parameters) => self.constants(&parameters.tensors)?,
        }
        Ok(self.finish())
    }

    pub fn library(mut self, library: &Library) -> Result<Loaded, Error> {
        for module in library.modules() {
            match module {
                Module::Host => {}
                Module::Device(module) => self.device(module)?,
                Module::Constants(module) => {
                    self.constants(&module.tensors)?;
                    self.metadata.symbols.extend(module.symbols.iter().cloned());
                }
                Module::Factory(factory) => self.factory(factory, library)?,
                other if other.kind() == "metadata_module" => {}
                other if other.kind().ends_with("Executable") => {
                    let kind = other.kind();
                    self.loaded
                        .skipped
                        .push(format!("the `{kind}` module and any weights in it: only TVM runs it"));
                }
                other => self.loaded.skipped.push(format!("the `{}` module", other.kind().escape_debug())),
            }
        }
        Ok(self.finish())
    }

    /// Fails as reading `module` would, but compiles nothing.
    pub fn check(mut self, module: &DeviceModule) -> Result<(), Error> {
        match module.code {
            Code::CudaSource(_) | Code::OpenClSource(_) => Ok(()),
            _ => self.device(module),
        }
    }

    fn finish(self) -> Loaded {
        self.loader.tvm.push(self.metadata);
        self.loaded
    }

    fn device(&mut self, module: &DeviceModule) -> Result<(), Error> {
        let (path, kind) = (self.path, module.code.kind());
        module.check_shaders().map_err(Error::tvm(path))?;
        let (text, language) = match &module.code {
            Code::CudaSource(text) => (Some(text), Language::Cuda),
            Code::OpenClSource(text) => (Some(text), Language::OpenCl),
            _ => (None, Language::Glsl),
        };
        let source = text
            .or(module.source.as_ref())
            .map(|text| self.loader.images.add(text.clone().into()))
            .transpose()?;
        let all: Vec<_> = module.functions.iter().collect();
        match (&module.code, text) {
            (Code::Vulkan(shaders) | Code::OpenClSpirv(shaders), _) => {
                let functions: HashMap<_, _> =
                    all.iter().map(|function| (&function.name, *function)).collect();
                for shader in shaders {
                    let place = format!("the shader `{}`", shader.name.escape_debug());
                    let mut loaded = self.read(&shader.spirv, &place)?;
                    // Any other entry point in it has a shader of its own, if TVM can call it.
                    for stored in loaded.compilations.iter_mut().flatten() {
                        stored.image.entries.retain(|point| point.entry.name == shader.name);
                        stored.image.refused.retain(|refused| refused.name == shader.name);
                    }
                    let uniform = (kind == "vulkan").then_some(shader.uses_uniform_buffer);
                    self.adopt(loaded, &[functions[&shader.name]], uniform, source)?;
                }
            }
            (Code::Ptx(bytes) | Code::Cubin(bytes), _) => {
                let loaded = self.read(bytes, "the `cuda` module")?;
                self.adopt(loaded, &all, None, source)?;
            }
            (_, Some(text)) => {
                let ours = self.goals.iter().filter(|goal| goal.target.backend() == language.backend());
                let mut compiled = Loaded { compilations: vec![Vec::new()], ..Loaded::default() };
                for goal in ours.copied().map(Some).chain(self.goals.is_empty().then_some(None)) {
                    let loaded = self.loader.compile_text(path, text, language, goal)?;
                    compiled.compilations[0].extend(loaded.compilations.into_iter().flatten());
                }
                if compiled.images().next().is_none() {
                    self.loaded.skipped.push(format!("`{kind}` source, for which `targets` has no target"));
                }
                self.adopt(compiled, &all, None, source)?;
            }
            _ => self.loaded.skipped.push(format!("the `{kind}` module")),
        }
        let devices = self.metadata.devices.get_or_insert_default();
        devices.extend((!devices.iter().any(|known| known == kind)).then(|| kind.into()));
        self.keep_order(all.iter().map(|function| &function.name));
        Ok(())
    }

    fn read(&mut self, bytes: &[u8], place: &str) -> Result<Loaded, Error> {
        Loaded::new(self.path, bytes, &mut self.loader.images).map_err(|error| match error {
            Error::Image { path, cause } => Error::Damaged { path, problem: format!("in {place}: {cause}") },
            error => error,
        })
    }

    /// Holds each image against the information on `functions`, which are all that it is taken to have.
    fn adopt(
        &mut self,
        mut loaded: Loaded,
        functions: &[&Function],
        uniform: Option<bool>,
        source: Option<ImageId>,
    ) -> Result<(), Error> {
        let mut seen = HashSet::new();
        if let Some(twice) = functions.iter().find(|function| !seen.insert(&function.name)) {
            return Err(Error::input(self.path, format_args!("two functions are called `{}`", twice.name)));
        }
        for stored in loaded.compilations.iter_mut().flatten().filter(|stored| stored.is_readable()) {
            let mut points: HashMap<_, _> =
                stored.image.entries.drain(..).map(|point| (point.entry.name.clone(), point)).collect();
            let mut interfaces = HashMap::new();
            for function in functions {
                let name = function.name.escape_debug();
                let damaged = |problem| Error::Damaged {
                    path: self.path.into(),
                    problem: format!("in the function `{name}`: {problem}"),
                };
                if let Some(reason) = interface::refusal(function) {
                    self.loaded.skipped.push(format!("`{name}`: {reason}"));
                } else if let Some(mut point) = points.remove(&function.name) {
                    let interface = interface::reconcile(function, &mut point, uniform).map_err(damaged)?;
                    interfaces.insert(function.name.clone(), interface);
                    stored.image.entries.push(point);
                } else if stored.image.refused.iter().all(|refused| refused.name != function.name) {
                    return Err(damaged(format!("the {} has no such entry point", stored.describe())));
                }
            }
            let mut unlisted: Vec<_> = points.into_keys().filter(|name| !seen.contains(name)).collect();
            unlisted.sort();
            let skipped = unlisted.iter().map(|name| format!("`{name}`, which TVM has no information on"));
            self.loaded.skipped.extend(skipped);
            stored.tvm = Some(Arc::new(Origin { interfaces, source }));
        }
        self.loaded.compilations.extend(loaded.compilations);
        self.loaded.skipped.extend(loaded.skipped);
        Ok(())
    }

    fn factory(&mut self, factory: &Factory, library: &Library) -> Result<(), Error> {
        self.constants(&factory.tensors)?;
        let interface = factory.interface().map_err(Error::tvm(self.path))?;
        self.metadata.executor = Some(if interface.is_some() { Executor::Graph } else { Executor::Aot });
        if let Some((inputs, outputs)) = interface {
            (self.metadata.inputs, self.metadata.num_outputs) = (Some(inputs), outputs.try_into().ok());
        }
        // Relay mangles with `tvmgen_` before the name that the factory holds.
        let mut names = library.modules().iter().flat_map(|module| match module {
            Module::Device(module) => &module.functions[..],
            _ => &[],
        });
        let is_plain = names.any(|function| function.name.starts_with(&format!("{}_", factory.name)));
        let name = if is_plain { factory.name.clone() } else { format!("tvmgen_{}", factory.name) };
        self.metadata.mod_name = Some(name).filter(|_| !factory.name.is_empty());
        Ok(())
    }

    fn constants(&mut self, tensors: &[Tensor]) -> Result<(), Error> {
        for Tensor { name, data_type, shape, data, .. } in tensors {
            let bytes = ArrayData::from_bytes(data.clone());
            let lanes = (data_type.lanes != 1).then_some(data_type.lanes.into());
            let array = |dtype| Array::new(dtype, shape.iter().copied().chain(lanes).collect(), bytes.id());
            let array =
                data_type.lane().map(array).filter(|array| array.byte_len() == Some(bytes.byte_len()));
            let array = array.unwrap_or_else(|| {
                let name = name.escape_debug();
                let warning =
                    format!("kernpak has no arrays of {data_type}{shape:?}, so `{name}` is its bytes");
                self.loader.warn(self.path, warning);
                Array::new(DType::U8, vec![data.len()], bytes.id())
            });
            self.loader.data.add_constant(name, array, bytes).map_err(|e| Error::input(self.path, e))?;
        }
        self.keep_order(tensors.iter().map(|tensor| &tensor.name));
        Ok(())
    }

    /// An export sorts by name whatever is not listed.
    fn keep_order<'n>(&mut self, names: impl Iterator<Item = &'n String> + Clone) {
        if !names.clone().is_sorted() {
            self.metadata.order.extend(names.cloned());
        }
    }
}
