//! What `kpk inspect` says of a package. These names are its JSON keys, which scripts rely on.

use std::collections::BTreeMap;

use anyhow::Result;
use kernpak_package::{Access, Binding, Code, Effects, Expr, Grid, Kernel, Package, Param, Type, Variant};
use serde::Serialize;

use crate::text::{list, signature, strings};

#[derive(Serialize)]
pub struct Report {
    pub name: Option<String>,
    pub version: Option<String>,
    pub bytes: u64,
    pub kernels: Vec<KernelRow>,
}

#[derive(Serialize)]
pub struct KernelRow {
    pub name: String,
    pub aliases: Vec<String>,
    pub signature: String,
    pub params: Vec<ParamRow>,
    pub variants: Vec<ImageRow>,
    pub unreadable_variants: Vec<UnreadableRow>,
}

#[derive(Serialize)]
pub struct ParamRow {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    kind: &'static str,
    dtype: Option<String>,
    access: Option<&'static str>,
    shape: Option<Vec<String>>,
    strides: Option<Vec<String>>,
    /// The size of what is passed by value.
    bytes: Option<u32>,
}

/// One image of one variant.
#[derive(Serialize)]
pub struct ImageRow {
    pub label: String,
    pub target: String,
    pub format: String,
    pub backend: String,
    pub entry: String,
    pub image: String,
    pub bytes: u64,
    pub guards: Vec<String>,
    pub geometry: Geometry,
    pub args: Vec<ArgRow>,
    pub needs: Needs,
    pub constants: Vec<ConstantRow>,
    pub effects: &'static str,
    pub dependent: bool,
    pub distinct: bool,
}

#[derive(Serialize)]
pub struct Geometry {
    pub grid: Option<Vec<String>>,
    pub threads: Option<Vec<String>>,
    pub block: Option<Vec<String>>,
    pub cluster: Option<Vec<String>>,
    pub shared: Option<String>,
    pub max_threads: Option<u32>,
}

#[derive(Serialize)]
pub struct ArgRow {
    pub slot: Option<String>,
    #[serde(rename = "type")]
    ty: String,
    pub value: String,
}

#[derive(Serialize)]
pub struct Needs {
    pub driver: Option<String>,
    pub isa: Option<String>,
    pub shared_bytes: u64,
    pub features: Vec<String>,
    pub subgroup_size: Option<u32>,
    pub cooperative: bool,
}

#[derive(Serialize)]
pub struct ConstantRow {
    pub id: u32,
    pub name: Option<String>,
    pub dtype: String,
    pub value: Option<String>,
}

#[derive(Serialize)]
pub struct UnreadableRow {
    pub label: String,
    pub feature: String,
}

impl Report {
    pub fn new(package: &Package) -> Result<Self> {
        let names = package.kernel_names()?;
        let kernels = names.iter().map(|name| KernelRow::new(package, &package.kernel(name)?));
        Ok(Self {
            name: package.name().map(Into::into),
            version: package.version().map(Into::into),
            bytes: package.stored_bytes(),
            kernels: kernels.collect::<Result<_>>()?,
        })
    }

    /// The uncompressed size of each image, which kernels may share.
    pub fn image_sizes(&self) -> Vec<u64> {
        let rows = self.kernels.iter().flat_map(|kernel| &kernel.variants);
        rows.map(|row| (&row.image, row.bytes)).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}

impl KernelRow {
    fn new(package: &Package, kernel: &Kernel) -> Result<Self> {
        let mut variants = Vec::new();
        for variant in &kernel.variants {
            for code in &variant.code {
                variants.push(ImageRow::new(variant, code, package.image_bytes(code.image)?));
            }
        }
        let unreadable = kernel
            .foreign
            .iter()
            .map(|variant| UnreadableRow { label: variant.label.clone(), feature: variant.feature.clone() });
        Ok(Self {
            name: kernel.name.clone(),
            aliases: kernel.aliases.clone(),
            signature: signature(kernel),
            params: kernel.params.iter().map(ParamRow::new).collect(),
            variants,
            unreadable_variants: unreadable.collect(),
        })
    }
}

impl ParamRow {
    fn new(param: &Param) -> Self {
        let (kind, dtype, buffer) = match &param.ty {
            Type::Scalar(dtype) => ("scalar", Some(*dtype), None),
            Type::Buffer(buffer) => ("buffer", buffer.dtype(), Some(buffer)),
            Type::Struct(_) => ("struct", None, None),
            Type::Integer(_) => ("integer", None, None),
            _ => ("unknown", None, None),
        };
        Self {
            name: param.name.clone(),
            ty: param.ty.to_string(),
            kind,
            dtype: dtype.map(|dtype| dtype.to_string()),
            access: buffer.and_then(|buffer| match buffer.access {
                Access::In => Some("in"),
                Access::Out => Some("out"),
                Access::InOut => Some("inout"),
                _ => None,
            }),
            shape: buffer.and_then(|buffer| buffer.shape.as_ref()).map(strings),
            strides: buffer.and_then(|buffer| buffer.strides.as_ref()).map(strings),
            bytes: buffer.is_none().then(|| param.ty.bytes()),
        }
    }
}

impl ImageRow {
    fn new(variant: &Variant, code: &Code, bytes: u64) -> Self {
        let needs = &code.entry.needs;
        let args = variant.slots.iter().zip(&variant.args).map(|(slot, binding)| ArgRow {
            slot: slot.name.clone(),
            ty: slot.ty.to_string(),
            value: binding_text(binding),
        });
        let constants = code.entry.spec_constants.iter().map(|constant| ConstantRow {
            id: constant.id,
            name: constant.name.clone(),
            dtype: constant.dtype.to_string(),
            value: variant.spec.get(&constant.id).map(Expr::to_string),
        });
        Self {
            label: variant.label.clone(),
            target: code.target.to_string(),
            format: code.format.to_string(),
            backend: code.target.backend().to_string(),
            entry: code.entry.name.clone(),
            image: code.image.to_string(),
            bytes,
            guards: strings(&variant.when),
            geometry: Geometry::new(variant, code),
            args: args.collect(),
            needs: Needs {
                driver: needs.driver.map(|version| version.to_string()),
                isa: needs.isa.map(|version| version.to_string()),
                shared_bytes: needs.shared_bytes,
                features: strings(&needs.features),
                subgroup_size: variant.subgroup_size,
                cooperative: variant.cooperative,
            },
            constants: constants.collect(),
            effects: if variant.effects == Effects::Arguments { "arguments" } else { "any" },
            dependent: variant.dependent,
            distinct: variant.distinct,
        }
    }
}

impl Geometry {
    fn new(variant: &Variant, code: &Code) -> Self {
        let (grid, threads) = match &variant.grid {
            Some(Grid::Groups(axes)) => (Some(strings(axes)), None),
            Some(Grid::Threads(axes)) => (None, Some(strings(axes))),
            _ => (None, None),
        };
        Self {
            grid,
            threads,
            block: variant.block.as_ref().map(strings).or_else(|| code.entry.block.map(strings)),
            cluster: variant.cluster.as_ref().map(strings).or_else(|| code.entry.cluster.map(strings)),
            shared: variant.shared.as_ref().map(Expr::to_string),
            max_threads: code.entry.max_threads,
        }
    }
}

fn binding_text(binding: &Binding) -> String {
    match binding {
        Binding::Value(expr) => expr.to_string(),
        Binding::Raw(buffer) => format!("raw({buffer})"),
        Binding::Null => "null".into(),
        Binding::Scratch(scratch) if scratch.zeroed => format!("zeroed_scratch({})", scratch.bytes),
        Binding::Scratch(scratch) => format!("scratch({})", scratch.bytes),
        Binding::TensorMap(map) => format!("tensor_map({}, [{}])", map.buffer, list(&map.tile)),
        other => format!("{other:?}"),
    }
}
