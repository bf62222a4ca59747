//! What `kpk inspect` says of a package. These names are its JSON keys, which scripts rely on.

use std::collections::BTreeMap;

use anyhow::Result;
use kernpak_package::{Code, Effects, Expr, Grid, Kernel, Library, Package, Variant};
use serde::Serialize;

use super::binding::ArgRow;
use super::body::BodyRow;
use super::data::{ArrayRow, TestRow};
use super::filter::Names;
use super::signature::{ParamRow, TypeRow};
use super::sizes::SizesRow;
use super::tvm::{TvmRow, is_only_an_order};
use crate::micro::MicroRow;
use crate::text::{signature, strings};

#[derive(Serialize)]
pub struct Report {
    pub name: Option<String>,
    pub version: Option<String>,
    pub bytes: u64,
    pub kernels: Vec<KernelRow>,
    pub constants: Vec<ArrayRow>,
    pub microkernels: Vec<MicroRow>,
    pub tvm: Option<TvmRow>,
    pub sizes: Option<SizesRow>,
}

#[derive(Serialize)]
pub struct KernelRow {
    pub name: String,
    pub aliases: Vec<String>,
    pub signature: String,
    pub types: Vec<TypeRow>,
    pub params: Vec<ParamRow>,
    pub launch_tags: Vec<String>,
    #[serde(rename = "let")]
    pub lets: BTreeMap<String, String>,
    pub require: Vec<String>,
    pub in_place: BTreeMap<String, Vec<String>>,
    pub may_overlap: BTreeMap<String, Vec<String>>,
    pub variants: Vec<ImageRow>,
    pub unreadable_variants: Vec<UnreadableRow>,
    pub body: Option<BodyRow>,
    pub tests: Option<Vec<TestRow>>,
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
    #[serde(rename = "let")]
    pub lets: BTreeMap<String, String>,
    pub guards: Vec<String>,
    pub spec_over: BTreeMap<String, Vec<String>>,
    pub geometry: Geometry,
    pub args: Vec<ArgRow>,
    pub needs: Needs,
    pub constants: Vec<ConstantRow>,
    pub libraries: Vec<LibraryRow>,
    pub globals: BTreeMap<String, String>,
    pub source_bytes: Option<u64>,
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
    pub required_block: Option<[u32; 3]>,
    pub max_block: Option<[u32; 3]>,
    pub max_threads: Option<u32>,
}

/// One image of one library.
#[derive(Serialize)]
pub struct LibraryRow {
    pub name: String,
    pub target: String,
    pub format: String,
    pub image: String,
    pub bytes: u64,
    pub needs: Needs,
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
    pub fn new(package: &Package, names: &Names) -> Result<Self> {
        let kernels = names.kernels.iter().map(|name| KernelRow::new(package, &package.kernel(name)?));
        let mut microkernels = MicroRow::all(package)?;
        microkernels.retain(|row| names.has("microkernel", &row.name));
        Ok(Self {
            name: package.name().map(Into::into),
            version: package.version().map(Into::into),
            bytes: package.stored_bytes(),
            kernels: kernels.collect::<Result<_>>()?,
            constants: ArrayRow::constants(package, &names.constants)?,
            microkernels,
            tvm: package.tvm()?.filter(|tvm| !is_only_an_order(tvm)).map(TvmRow::new),
            sizes: None,
        })
    }
}

impl KernelRow {
    fn new(package: &Package, kernel: &Kernel) -> Result<Self> {
        let mut variants = Vec::new();
        for variant in &kernel.variants {
            for code in &variant.code {
                variants.push(ImageRow::new(package, variant, code)?);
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
            tests: TestRow::all(package, &kernel.name)?,
            types: kernel.types.iter().map(|(name, definition)| TypeRow::new(name, definition)).collect(),
            params: kernel.params.iter().map(|param| ParamRow::new(param, kernel)).collect(),
            launch_tags: strings(&kernel.launch_tags),
            lets: lets(&kernel.lets),
            require: strings(&kernel.require),
            in_place: kernel.in_place.clone(),
            may_overlap: kernel.may_overlap.clone(),
            variants,
            unreadable_variants: unreadable.collect(),
            body: kernel.body.as_ref().map(|body| BodyRow::new(kernel, body)),
        })
    }
}

impl ImageRow {
    fn new(package: &Package, variant: &Variant, code: &Code) -> Result<Self> {
        let libraries = variant
            .libraries
            .iter()
            .flat_map(|library| library.code.iter().map(|code| LibraryRow::new(package, library, code)));
        let linked = variant.libraries.iter().flat_map(|library| &library.code).chain([code]);
        let constants: BTreeMap<_, _> = linked
            .flat_map(|code| &code.entry.spec_constants)
            .map(|constant| (constant.id, constant))
            .collect();
        let args = variant.slots.iter().zip(&variant.args).map(|(slot, binding)| ArgRow::new(slot, binding));
        let constants = constants.into_values().map(|constant| ConstantRow {
            id: constant.id,
            name: constant.name.clone(),
            dtype: constant.dtype.to_string(),
            value: variant.spec.get(&constant.id).map(Expr::to_string),
        });
        Ok(Self {
            label: variant.label.clone(),
            target: code.target.to_string(),
            format: code.format.to_string(),
            backend: code.target.backend().to_string(),
            entry: code.entry.name.clone(),
            image: code.image.to_string(),
            bytes: package.image_bytes(code.image)?,
            lets: lets(&variant.lets),
            guards: strings(&variant.when),
            spec_over: variant
                .spec_over
                .iter()
                .map(|(name, values)| (name.clone(), strings(values)))
                .collect(),
            geometry: Geometry::new(variant, code),
            args: args.collect(),
            needs: Needs {
                subgroup_size: variant.subgroup_size.or(code.entry.subgroup_size),
                cooperative: variant.cooperative,
                ..Needs::new(code)
            },
            constants: constants.collect(),
            libraries: libraries.collect::<Result<_>>()?,
            globals: variant.globals.clone(),
            effects: if variant.effects == Effects::Arguments { "arguments" } else { "any" },
            source_bytes: variant.source.map(|id| package.image_bytes(id)).transpose()?,
            dependent: variant.dependent,
            distinct: variant.distinct,
        })
    }
}

impl LibraryRow {
    fn new(package: &Package, library: &Library, code: &Code) -> Result<Self> {
        Ok(Self {
            name: library.name.clone(),
            target: code.target.to_string(),
            format: code.format.to_string(),
            image: code.image.to_string(),
            bytes: package.image_bytes(code.image)?,
            needs: Needs::new(code),
        })
    }
}

impl Needs {
    fn new(code: &Code) -> Self {
        let needs = &code.entry.needs;
        Self {
            driver: needs.driver.map(|version| version.to_string()),
            isa: needs.isa.map(|version| version.to_string()),
            shared_bytes: needs.shared_bytes,
            features: strings(&needs.features),
            subgroup_size: code.entry.subgroup_size,
            cooperative: false,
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
            required_block: code.entry.block.filter(|_| code.entry.block_ids == [None; 3]),
            max_block: code.entry.max_block,
            max_threads: code.entry.max_threads,
        }
    }
}

fn lets(lets: &BTreeMap<String, Expr>) -> BTreeMap<String, String> {
    lets.iter().map(|(name, expr)| (name.clone(), expr.to_string())).collect()
}
