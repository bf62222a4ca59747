//! Microkernels as Intel's machine code. The hosts are compiled here, so the tests need ocloc and libiga64.

mod interpreter;
mod running;
mod scanning;
mod splicing;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use kernpak_link::micro::{
    self, Direction, Form, Fragment, Interface, Language, Microkernel, Parameter, Protocol, Registers, Source,
};
use kernpak_package::{DType, Target};

const IGA: &str = "/usr/lib/x86_64-linux-gnu/libiga64.so.1";
const GEMM: &str = include_str!("../../../../examples/micro/xe/gemm_dg2.asm");
/// Adds `x`, in `r1`, to the two values of `t`, in `r10` and `r11`.
const ADD: &str = "(W) add (16|M0) r10.0<1>:f r10.0<1;1,0>:f r1.0<0;1,0>:f\n";

/// Says so if the test must be skipped.
fn lacks_tools() -> bool {
    let lacks = Command::new("ocloc").arg("--help").output().is_err() || !Path::new(IGA).exists();
    if lacks {
        let test = std::thread::current().name().unwrap_or_default().to_string();
        // The test runner would hide what `eprintln!` says.
        let line = format!("{test} skips: it needs ocloc and {IGA}\n");
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    lacks
}

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

fn run(offset: u32, bytes: u32) -> Registers {
    Registers { offset, bytes }
}

fn gemm_interface(options: &[&str], b_k_major: i64) -> Interface {
    let names = Protocol::gemm().settings;
    let settings = names.into_iter().zip([16, 8, 32, 32, 2, 4, 1, 0, 1, b_k_major]).collect();
    let types =
        [("a", DType::F16), ("b", DType::F16), ("c", DType::F32)].map(|(name, dtype)| (name.into(), dtype));
    let options = options.iter().map(|option| option.to_string()).collect();
    let mut interface = Interface::new(Protocol::gemm(), options, &types.into(), settings, 8).unwrap();
    interface.args[4].tile.as_mut().unwrap().block = vec![8, 8];
    interface
}

/// The example, before it is scanned.
fn gemm() -> Microkernel {
    let mut gemm = Microkernel::new("gemm", gemm_interface(&[], 1));
    let integers = "lda ldb m n k i0 j0 h0 local_id_m local_id_n".split(' ').zip((48..).step_by(4));
    let runs = integers.map(|(name, offset)| (name, run(offset, 4)));
    let runs = runs.chain([("a", run(32, 8)), ("b", run(40, 8)), ("c", run(2048, 512))]);
    gemm.locations = runs.map(|(name, run)| (name.into(), vec![run])).collect();
    gemm
}

/// One that has a scalar `x` at `r1`, and a tile `t` of two values in each lane at `r10`.
fn small(lanes: u32, register_bytes: u32, dtype: DType) -> Microkernel {
    let mut tile = Parameter::new("t", Direction::InOut, Form::Tile, Some(dtype));
    tile.shape = vec!["2 * subgroup_size".parse().unwrap()];
    let mut protocol = Protocol::new("add", 1);
    protocol.params = vec![Parameter::new("x", Direction::In, Form::Scalar, Some(dtype)), tile];
    let interface = Interface::new(protocol, [].into(), &BTreeMap::new(), BTreeMap::new(), lanes).unwrap();
    let mut small = Microkernel::new("add", interface);
    let runs = [
        ("x", run(register_bytes, dtype.bytes())),
        ("t", run(10 * register_bytes, 2 * lanes * dtype.bytes())),
    ];
    small.locations = runs.map(|(name, run)| (name.into(), vec![run])).into();
    small
}

fn add() -> Microkernel {
    small(8, 32, DType::F32)
}

/// A microkernel that is scanned, and its code.
#[derive(Clone, Debug)]
struct Scanned(Microkernel, Vec<u8>);

fn try_scan(mut microkernel: Microkernel, source: &str, product: &str) -> Result<Scanned, String> {
    let bytes = micro::assemble_xe(source, target(product)).map_err(|error| error.to_string())?;
    let outcome = micro::scan(&mut microkernel, Source::Xe { bytes: &bytes, target: target(product) });
    outcome.map(|()| Scanned(microkernel, bytes)).map_err(|error| error.to_string())
}

fn scanned(microkernel: Microkernel, source: &str) -> Scanned {
    try_scan(microkernel, source, "dg2").unwrap()
}

fn shim(parts: &[&Scanned]) -> String {
    let named: Vec<_> =
        parts.iter().map(|Scanned(microkernel, _)| (&*microkernel.name, microkernel)).collect();
    micro::shim(&named, Language::OpenCl).unwrap()
}

fn with_shim(source: &str, shim: &str) -> Vec<u8> {
    format!("{shim}{}", source.replace("#include <kernpak/micro.h>", "")).into()
}

fn ocloc(product: &str, input: &[u8], flags: &[&str], options: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    let mut command = Command::new("ocloc");
    command.args("compile --format zebin -file in -output out -output_no_suffix".split(' '));
    command.args(["-device", product, "-options", options]).args(flags).current_dir(&folder);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{options}: {output:?}");
    std::fs::read(folder.path().join("out")).unwrap()
}

/// A zebin with its SPIR-V in it.
fn compile(source: &str, parts: &[&Scanned]) -> Vec<u8> {
    let product = parts[0].0.code[0].target.to_string();
    ocloc(&product, &with_shim(source, &shim(parts)), &[], "-cl-std=CL2.0")
}

fn fuse(host: &[u8], parts: &[&Scanned]) -> Result<Vec<u8>, String> {
    let fragments: Vec<_> = parts.iter().map(|part| Fragment::new(&part.0, &part.1).unwrap()).collect();
    micro::fuse(host, &fragments).map_err(|error| error.to_string())
}

/// The labels and instructions of the kernel `host`, as ocloc disassembles them.
fn disassemble(zebin: &[u8], product: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), zebin).unwrap();
    // ocloc looks for a name that only the development package has.
    std::os::unix::fs::symlink(IGA, folder.path().join("libiga64.so")).unwrap();
    let mut command = Command::new("ocloc");
    command.args(["disasm", "-file", "in", "-dump", ".", "-device", product]).current_dir(&folder);
    let output = command.env("LD_LIBRARY_PATH", folder.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let listing = std::fs::read_to_string(folder.path().join(".text.host.asm")).unwrap();
    let line = |line: &str| {
        let line = line.split("//").next().unwrap().rsplit("*/").next().unwrap();
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    listing.lines().map(line).filter(|line| !line.is_empty()).collect()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, String>, reason: &str) {
    let message = outcome.err().expect(reason);
    assert!(message.contains(reason), "{reason:?} is not in:\n{message}");
}
