//! The kinds of module that a library holds.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Error, Result, quoted};
use crate::stream::{Reader, Writer, check_distinct};
use crate::{DeviceModule, Era, Function, Tensor};

pub(crate) const HOST: &str = "_lib";
const GRAPH_FACTORY: &str = "GraphExecutorFactory";
/// Its name up to 0.7.
const OLD_GRAPH_FACTORY: &str = "GraphRuntimeFactory";
const AOT_FACTORY: &str = "AotExecutorFactory";
const EXECUTABLES: [&str; 3] = ["relax.Executable", "relax.VMExecutable", "VMExecutable"];
/// Other runtimes of TVM's, whose end only a frame shows. So it is with those whose kinds end in `_json`.
const FRAMED_ONLY: [&str; 6] = ["coreml", "hexagon", "nnapi", "static_library", "tensorrt", "webgpu"];

/// One module of a [`Library`](crate::Library).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Module {
    /// The place of the library's own host code, which is never read.
    Host,
    /// Kernels.
    Device(DeviceModule),
    /// Constants, and the symbols that require them.
    Constants(ConstantModule),
    /// A graph or AOT executor, with its weights.
    Factory(Factory),
    /// A kind that is kept as it is: a virtual machine's executable, or code for another back end.
    Opaque(Opaque),
}

/// TVM's `const_loader` module.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConstantModule {
    /// The constants.
    pub tensors: Vec<Tensor>,
    /// Each symbol, with the names of the constants that it requires, in order.
    pub symbols: Vec<(String, Vec<String>)>,
}

/// What makes a model's executor.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Factory {
    /// The model's name, such as `default`.
    pub name: String,
    /// The graph as JSON. An AOT executor has none.
    pub graph: Option<String>,
    /// The weights.
    pub tensors: Vec<Tensor>,
}

/// A module that is only passed through.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Opaque {
    kind: String,
    payload: Vec<u8>,
}

impl Module {
    /// TVM's newest name for its kind.
    pub fn kind(&self) -> &str {
        self.kind_in(Era::NEWEST)
    }

    pub(crate) fn kind_in(&self, era: Era) -> &str {
        match self {
            Self::Host => HOST,
            Self::Device(module) => module.code.kind(),
            Self::Constants(_) if era < Era::CONST_LOADER => "metadata",
            Self::Constants(_) => "const_loader",
            Self::Factory(Factory { graph: None, .. }) => AOT_FACTORY,
            Self::Factory(_) if era < Era::LAUNCH_PARAMS => OLD_GRAPH_FACTORY,
            Self::Factory(_) => GRAPH_FACTORY,
            Self::Opaque(opaque) => &opaque.kind,
        }
    }

    /// Reads the payload of a module, whose kind was at the offset `at`.
    pub(crate) fn read(reader: &mut Reader<'_>, kind: &str, at: usize) -> Result<Self> {
        let start = reader.peek();
        let is_framed = reader.era() >= Era::FRAMES;
        match kind {
            "cuda" | "vulkan" | "opencl" => return DeviceModule::read(reader, kind).map(Self::Device),
            "metadata" | "const_loader" => return ConstantModule::read(reader).map(Self::Constants),
            GRAPH_FACTORY | OLD_GRAPH_FACTORY | AOT_FACTORY => {
                return Factory::read(reader, kind != AOT_FACTORY).map(Self::Factory);
            }
            "metadata_module" => {}
            "hip" | "metal" if !is_framed => skip_device_code(reader, kind)?,
            _ if EXECUTABLES.contains(&kind) && !is_framed => _ = reader.bytes("the executable")?,
            _ if is_framed && is_known(kind) => _ = reader.take(start.len(), "the module")?,
            _ => return Err(Error::at(at, format_args!("unknown module kind {}", quoted(kind)))),
        }
        let payload = start[..start.len() - reader.peek().len()].into();
        Ok(Self::Opaque(Opaque { kind: kind.into(), payload }))
    }

    pub(crate) fn write(&self, writer: &mut Writer) -> Result<()> {
        match self {
            Self::Host => {}
            Self::Device(module) => module.write(writer)?,
            Self::Constants(module) => module.write(writer)?,
            Self::Factory(factory) => factory.write(writer)?,
            Self::Opaque(opaque) => writer.raw(&opaque.payload),
        }
        Ok(())
    }
}

fn is_known(kind: &str) -> bool {
    ["hip", "metal"].iter().chain(&EXECUTABLES).chain(&FRAMED_ONLY).any(|known| *known == kind)
        || kind.ends_with("_json")
}

fn skip_device_code(reader: &mut Reader<'_>, kind: &str) -> Result<()> {
    reader.bytes("its format")?;
    if kind == "metal" {
        reader.map("kernel", |reader, _| reader.bytes("its source"))?;
    }
    Function::read_all(reader)?;
    reader.bytes("its code").map(drop)
}

impl ConstantModule {
    /// Fails if two tensors or symbols have one name, or a symbol requires a constant that is not there.
    pub fn new(tensors: Vec<Tensor>, symbols: Vec<(String, Vec<String>)>) -> Result<Self> {
        let module = Self { tensors, symbols };
        module.check().map(|()| module)
    }

    fn check(&self) -> Result<()> {
        check_distinct("tensor", self.tensors.iter().map(|tensor| &tensor.name))?;
        check_distinct("symbol", self.symbols.iter().map(|(symbol, _)| symbol))?;
        let known: HashSet<_> = self.tensors.iter().map(|tensor| &tensor.name).collect();
        for (symbol, names) in &self.symbols {
            if let Some(name) = names.iter().find(|name| !known.contains(name)) {
                let (symbol, name) = (quoted(symbol), quoted(name));
                return Err(Error::new(format_args!(
                    "{symbol} requires the constant {name}, which is missing"
                )));
            }
        }
        Ok(())
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (tensors, symbols) = (Tensor::read_all(reader)?, reader.texts("symbols")?);
        reader.same_count("lists of constants", symbols.len(), "symbols")?;
        let symbols = symbols.into_iter().map(|symbol| Ok((symbol, reader.texts("constants' names")?)));
        Self::new(tensors, symbols.collect::<Result<_>>()?)
    }

    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.check()?;
        Tensor::write_all(&self.tensors, writer)?;
        writer.list(&self.symbols, |writer, (symbol, _)| writer.bytes(symbol));
        writer
            .list(&self.symbols, |writer, (_, names)| writer.list(names, |writer, name| writer.bytes(name)));
        Ok(())
    }
}

#[derive(Deserialize)]
struct Graph {
    nodes: Vec<Node>,
    arg_nodes: Vec<usize>,
    heads: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Node {
    name: String,
}

impl Factory {
    /// The names of the graph's inputs other than its weights, and how many outputs it has. `None` without a graph.
    pub fn interface(&self) -> Result<Option<(Vec<String>, usize)>> {
        let Some(json) = &self.graph else { return Ok(None) };
        let fault = |problem: &dyn std::fmt::Display| Error::new(problem).within("the executor's graph");
        let Graph { nodes, arg_nodes, heads } = serde_json::from_str(json).map_err(|error| fault(&error))?;
        let weights: HashSet<_> = self.tensors.iter().map(|tensor| &tensor.name).collect();
        let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
        for index in arg_nodes {
            if !seen.insert(index) {
                return Err(fault(&format_args!("node {index} is an input twice")));
            }
            let node = nodes.get(index).ok_or_else(|| fault(&format_args!("there is no node {index}")))?;
            inputs.extend((!weights.contains(&node.name)).then(|| node.name.clone()));
        }
        Ok(Some((inputs, heads.len())))
    }

    fn read(reader: &mut Reader<'_>, has_graph: bool) -> Result<Self> {
        let graph = has_graph.then(|| reader.text("its graph")).transpose()?;
        let mut count = reader.clone();
        reader.u64("the count of weights")?;
        let names = reader.texts("weights' names")?;
        count.same_count("weights", names.len(), "names")?;
        let tensors = Tensor::read_each(reader, &names)?;
        Ok(Self { graph, tensors, name: reader.text("its name")? })
    }

    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.graph.iter().for_each(|graph| writer.bytes(graph));
        writer.count(self.tensors.len());
        Tensor::write_names(&self.tensors, writer)?;
        self.tensors.iter().for_each(|tensor| tensor.write(writer));
        writer.bytes(&self.name);
        Ok(())
    }
}
