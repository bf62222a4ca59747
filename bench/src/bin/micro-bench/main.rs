//! Fused microkernels beside the same source inlined by hand, the ordinary device link and cuBLAS:
//! `micro-bench FOLDER`, where that is examples/micro. It exits with 1 if a target is missed.

mod cublas;
mod peers;

use std::path::Path;
use std::process::ExitCode;

use kernpak::micro::{self, Catalog, Query};
use kernpak::package::Variant;
use kernpak::{Arg, Backend, Buffer, DType, Device, Module, Package, Stream};
use kernpak_bench::Result;
use kernpak_bench::measure::{Contender, Report, medians, seconds};
use kernpak_example_micro::operand;

const ROUNDS: usize = 31;
const SIZE: usize = 4096;
/// Heads, length and depth.
const SEQUENCE: [usize; 3] = [64, 2048, 64];
/// The title and the label of each way to join a host and its microkernels.
const WAYS: [(&str, &str); 5] = [
    ("inlined by hand", peers::INLINED),
    ("spliced while packing", "spliced"),
    ("spliced at load", "at-load"),
    ("LTO-IR", "lto"),
    ("ordinary device link", peers::LINKED),
];

fn main() -> Result<ExitCode> {
    let folder = std::env::args().nth(1).ok_or("usage: micro-bench FOLDER")?;
    let (folder, mut report) = (Path::new(&folder).canonicalize()?, Report::default());
    let package = kernpak_build::open(folder.join("cuda.toml"))?;
    time_fusing(&package, &mut report)?;
    let device = match Device::open(Backend::Cuda, 0) {
        Ok(device) => device,
        Err(reason) => {
            println!("\n# micro is skipped on the device: {reason}");
            return Ok(report.finish());
        }
    };
    // SAFETY: both are made of the project's own example.
    let modules = unsafe { [device.load(&package)?, device.load(&peers::pack(&folder, &package)?)?] };
    let stream = device.stream()?;
    let input = |shape: &[usize]| operand(&stream, shape).map(|(_, buffer)| buffer);

    let (x, w, bias) = (input(&[SIZE; 2])?, input(&[SIZE; 2])?, device.upload(&[0.5_f32; SIZE])?);
    let (y, cublas) = (device.empty(DType::F32, &[SIZE; 2])?, cublas::Cublas::open(&stream));
    println!("\n# micro: matmul of {SIZE} cubed, on {device}");
    let product = || cublas.as_ref().map_err(ToString::to_string)?.multiply(&x, &w, &y);
    let args = [&x, &w, &bias, &y].map(Arg::Buffer);
    compare("matmul", &modules, &stream, (&args, &y), cublas.is_ok().then_some(&product), &mut report)?;
    if let Err(reason) = &cublas {
        println!("cuBLAS is skipped: {reason}");
    }

    let (q, k, v, out) =
        (input(&SEQUENCE)?, input(&SEQUENCE)?, input(&SEQUENCE)?, device.empty(DType::F32, &SEQUENCE)?);
    println!("\n# micro: attention of {SEQUENCE:?}, on {device}");
    let args = [Arg::Buffer(&q), Arg::Buffer(&k), Arg::Buffer(&v), Arg::Buffer(&out), 0.125_f32.into()];
    compare("attention", &modules, &stream, (&args, &out), None, &mut report)?;
    Ok(report.finish())
}

fn variant(package: &Package, name: &str, label: &str) -> Result<Variant> {
    let found = package.kernel(name)?.variants.into_iter().find(|variant| variant.label == label);
    Ok(found.ok_or("the example lacks a variant")?)
}

/// From a host's bytes and an open catalog to the fused code: picking, reading, checking and splicing.
fn time_fusing(package: &Package, report: &mut Report) -> Result {
    println!("\n# micro: fusing");
    let mut catalog = Catalog::new();
    catalog.add(package)?;
    for name in ["matmul", "attention"] {
        let host = package.image(variant(package, name, "at-load")?.code[0].image)?;
        let mut fused = Vec::new();
        let fuse = || {
            let time =
                seconds(
                    || Ok(micro::fuse_from(&host, &catalog, &Query::new()).map(|ptx| fused = ptx.code)?),
                )?;
            Ok([1e3 * time])
        };
        let time = medians(["ms"], ROUNDS, &mut [(name, Box::new(fuse))])?[0][0];
        report.at_most("milliseconds to fuse", time, 10.0);
        let calls =
            String::from_utf8(fused)?.lines().filter(|line| line.trim_start().starts_with("call")).count();
        report.at_most("calls that are left", calls as f64, 0.0);
    }
    Ok(())
}

fn compare(
    name: &str,
    [example, peers]: &[Module; 2],
    stream: &Stream,
    (args, output): (&[Arg<'_>], &Buffer),
    cublas: Option<&dyn Fn() -> Result>,
    report: &mut Report,
) -> Result {
    let on_device = |work: &dyn Fn() -> Result| {
        // The first keeps the device busy while the rest are enqueued.
        work()?;
        let start = stream.record_timed()?;
        (0..4).try_for_each(|_| work())?;
        let end = stream.record_timed()?;
        end.synchronize()?;
        Ok([end.since(&start)?.as_secs_f64() * 1e6 / 4.0])
    };
    let (mut contenders, mut expected) = (Vec::<Contender<'_, 1>>::new(), None);
    for (title, label) in WAYS {
        let kernel = example.variant(name, label).or_else(|_| peers.variant(name, label))?;
        let info = kernel.info(stream.device())?;
        let (registers, local_bytes) =
            (info.registers.unwrap_or(0), info.local_bytes.ok_or("the driver does not tell")?);
        stream.fill(output, 0xff)?;
        kernel.launch(stream, args)?;
        let found = output.read::<f32>()?;
        let expected: &Vec<f32> = expected.get_or_insert_with(|| found.clone());
        if !found
            .iter()
            .zip(expected)
            .all(|(found, expected)| (found - expected).abs() <= 1e-4 * (1.0 + expected.abs()))
        {
            return Err(format!("{title} differs from the inlined code").into());
        }
        println!("{title:44}{registers:6} registers, {local_bytes:4} bytes of local memory");
        if title.starts_with("spliced") {
            report.at_most("its local memory", local_bytes as f64, 0.0);
        }
        contenders.push((title, Box::new(move || on_device(&|| Ok(kernel.launch(stream, args)?)))));
    }
    contenders.extend(
        cublas.map(|cublas| ("cuBLAS, with no bias or activation", Box::new(move || on_device(cublas)) as _)),
    );
    let times = medians(["µs"], ROUNDS, &mut contenders)?;
    for ((title, _), time) in WAYS.iter().zip(&times).filter(|((title, _), _)| title.starts_with("spliced")) {
        report.at_most(&format!("{title} / inlined by hand"), time[0] / times[0][0], 1.02);
    }
    Ok(())
}
