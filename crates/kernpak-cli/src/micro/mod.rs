//! `kpk micro`.

mod row;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kernpak::micro::{self, Catalog, Language, Query};
use kernpak_package::{Backend, DType, Expr, Format, Profile, Target, write_atomically};

pub use self::row::MicroRow;
use crate::devices::DeviceName;
use crate::{Input, Usage, terminal};

/// List microkernels, write a host's shim, or fuse a compiled host
///
/// A microkernel is a precompiled fragment that hands a tile of values to a host kernel in registers. A manifest's
/// `micro` key does all of this while packing.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk micro list gemm.kpk --target sm_90 --where 'sg_tile_m >= 32'
  kpk micro shim gemm.kpk --target sm_90 --where 'sg_tile_m >= 32' --as ugemm -o kernpak/micro.h
  kpk micro fuse host.ptx gemm.kpk -o fused.ptx")]
pub struct Micro {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the microkernels that fit, best first, and why the others do not
    List {
        #[command(flatten)]
        choice: Choice,
        /// Print JSON, with a row for each image
        #[arg(long)]
        json: bool,
    },
    /// Write the header through which a host calls the best microkernel that fits
    Shim {
        #[command(flatten)]
        choice: Choice,
        /// What the host calls it
        #[arg(long = "as", value_name = "NAME", default_value = "ugemm", conflicts_with = "for_provider")]
        alias: String,
        /// Write the header for another microkernel of the same interface instead
        #[arg(long)]
        for_provider: bool,
        /// The file to write [default: stdout]
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
    },
    /// Put the best microkernel in place of each of a host's calls
    Fuse {
        /// PTX, SPIR-V or a zebin that was compiled with a shim. Splicing into a zebin is experimental
        host: PathBuf,
        #[command(flatten)]
        choice: Choice,
        /// The file to write
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
    },
}

#[derive(clap::Args)]
struct Choice {
    /// Packages, or manifests as if packed first. Among equals, an earlier one wins
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Only the microkernel of this name or id
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Only those of this protocol
    #[arg(long, value_name = "NAME")]
    protocol: Option<String>,
    /// Only those of this provider
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    /// Only those with just these options on, such as localA,addToC; with no value, none
    #[arg(long, value_name = "OPTION[,OPTION]", value_delimiter = ',', num_args = 0..=1)]
    with: Option<Vec<String>>,
    /// Only those with this type for an argument, such as a=f16
    #[arg(long = "type", value_name = "ARG=TYPE", value_parser = typed)]
    types: Vec<(String, DType)>,
    /// Only those whose settings meet this, such as 'sg_tile_m >= 32'
    #[arg(long = "where", value_name = "EXPR")]
    constraints: Vec<Expr>,
    /// Only those for hosts in this language
    #[arg(long, value_name = "LANG")]
    lang: Option<Lang>,
    /// Only those that run on this target, such as sm_86, vulkan1.2, spirv64 or dg2
    #[arg(long, value_name = "T", conflicts_with = "device")]
    target: Option<Target>,
    /// Only those that run on this device of this machine, such as cuda or vulkan:1
    #[arg(long, value_name = "DEVICE")]
    device: Option<DeviceName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Lang {
    Cuda,
    Glsl,
    Opencl,
}

fn typed(text: &str) -> Result<(String, DType), String> {
    let (name, dtype) = text.split_once('=').ok_or("wanted an argument and its type, such as a=f16")?;
    Ok((name.into(), dtype.parse::<DType>().map_err(|error| error.message)?))
}

impl Choice {
    fn open(&self, output: Option<&Path>) -> Result<(Catalog, Query)> {
        let (mut catalog, mut query) = (Catalog::new(), Query::new());
        for file in &self.files {
            catalog.add(&Input { file: file.clone() }.open_sparing(output)?)?;
        }
        (query.name, query.protocol, query.provider) =
            (self.name.clone(), self.protocol.clone(), self.provider.clone());
        query.options = self
            .with
            .as_ref()
            .map(|options| options.iter().filter(|option| !option.is_empty()).cloned().collect());
        (query.types, query.constraints) = (self.types.iter().cloned().collect(), self.constraints.clone());
        query.backend = self.lang.map(|lang| match lang {
            Lang::Cuda => Backend::Cuda,
            Lang::Glsl => Backend::Vulkan,
            Lang::Opencl => Backend::LevelZero,
        });
        let device = self
            .device
            .as_ref()
            .map(DeviceName::open)
            .transpose()?
            .map(|device| device.info().profile.clone());
        query.device = device.or(self.target.map(|target| Profile::of_target(target, None)));
        Ok((catalog, query))
    }
}

impl Micro {
    pub fn execute(self) -> Result<()> {
        match self.action {
            Action::List { choice, json } => list(&choice, json),
            Action::Shim { choice, alias, for_provider, output } => {
                let output = output.filter(|path| path.as_os_str() != "-");
                let text = shim(&choice, (!for_provider).then_some(&alias), output.as_deref())?;
                let Some(path) = output else { return terminal::text(&text) };
                // Sources include it as `kernpak/micro.h`. If the folder cannot be made, the write says why.
                _ = path.parent().map(fs::create_dir_all);
                Ok(write_atomically(path, text.as_bytes())?)
            }
            Action::Fuse { host, choice, output } => {
                kernpak_build::spare([&host], [&output])?;
                let bytes = fs::read(&host).with_context(|| format!("cannot read {}", host.display()))?;
                let (catalog, query) = choice.open(Some(&output))?;
                let fused = micro::fuse_from(&bytes, &catalog, &query);
                let fused = fused.with_context(|| format!("cannot fuse {}", host.display()))?;
                write_atomically(&output, &fused.code)?;
                let names: Vec<_> =
                    fused.microkernels.iter().map(|picked| &*picked.microkernel.name).collect();
                terminal::line(format_args!("fused {} into {}", names.join(", "), output.display()))
            }
        }
    }
}

fn list(choice: &Choice, json: bool) -> Result<()> {
    let (catalog, query) = choice.open(None)?;
    let (fitting, rejected) = catalog.judge(&query);
    let mut rows = fitting
        .iter()
        .map(|found| MicroRow::new(found.package, found.microkernel, found.code))
        .collect::<Result<Vec<_>>>()?;
    if json {
        for micro::Rejection { candidate: found, reason, .. } in rejected {
            rows.push(MicroRow {
                rejected: Some(reason),
                ..MicroRow::new(found.package, found.microkernel, found.code)?
            });
        }
        terminal::json(&serde_json::json!({ "microkernels": rows }))?;
    } else {
        let passed_over = rejected.iter().map(|rejection| format!("  {rejection}"));
        let mut blocks: Vec<_> = rows.iter().map(MicroRow::lines).collect();
        blocks.extend(
            (!rejected.is_empty()).then(|| ["passed over".into()].into_iter().chain(passed_over).collect()),
        );
        blocks.join(&String::new()).iter().try_for_each(terminal::line)?;
    }
    ensure!(!fitting.is_empty(), "no microkernel fits");
    Ok(())
}

fn shim(choice: &Choice, alias: Option<&String>, output: Option<&Path>) -> Result<String> {
    let (catalog, query) = choice.open(output)?;
    let best = catalog.select(&query)?;
    let backend = best.code.target.backend();
    ensure!(
        catalog.judge(&query).0.iter().all(|other| other.code.target.backend() == backend),
        Usage("microkernels for several back ends fit; give --lang, --target or --device".into())
    );
    terminal::note(format_args!("for {} ({} {})", best.microkernel.name, best.code.target, best.code.format));
    ensure!(alias.is_some() || best.code.format != Format::Xe, "Xe instructions are written with no header");
    Ok(match alias {
        Some(alias) => micro::shim(&[(alias, best.microkernel)], Language::of(backend))?,
        None => micro::provider_shim(&best.microkernel.interface, Language::of(backend))?,
    })
}
