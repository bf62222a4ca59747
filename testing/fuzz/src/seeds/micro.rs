//! Hosts with their microkernels. SPIR-V and zebins are compiled here, since a host holds its shim's symbol.

use std::fs;
use std::process::Command;

use kernpak_link::micro::{Language, Source, assemble_xe, provider_shim, scan, shim};

use crate::parts::join;
use crate::targets::fusers::{XE_PRODUCT, bump, xe_bump};

const GLSLANG: &str = "glslangValidator --target-env vulkan1.1 -S comp in -o out";
const OCLOC: &str =
    "ocloc compile -device dg2 --format zebin -file in -output out -output_no_suffix -options -cl-std=CL2.0";

pub fn ptx_texts() -> [String; 2] {
    let texts = [include_str!("../../seeds/host.ptx.in"), include_str!("../../seeds/bump.ptx.in")];
    texts.map(|text| text.replace("SYMBOL", &bump(32).interface.symbol()))
}

pub fn ptx() -> Vec<Vec<u8>> {
    vec![join(ptx_texts())]
}

/// What `command` makes of `source`, or nothing if its program is missing.
fn compile(command: &str, source: String, output: &str) -> Option<Vec<u8>> {
    let (folder, mut words) = (tempfile::tempdir().unwrap(), command.split(' '));
    fs::write(folder.path().join("in"), source).unwrap();
    let outcome = Command::new(words.next()?).args(words).current_dir(&folder).output().ok()?;
    assert!(outcome.status.success(), "{command}: {outcome:?}");
    Some(fs::read(folder.path().join(output)).unwrap())
}

pub fn spirv() -> Vec<Vec<u8>> {
    [shaders(""), shaders(" -g0"), kernels()].into_iter().flatten().collect()
}

fn shaders(flags: &str) -> Option<Vec<u8>> {
    let glsl = |shim: String, body| {
        compile(&format!("{GLSLANG}{flags}"), format!("#version 450\n{shim}{body}"), "out")
    };
    let mut microkernel = bump(32);
    let body = "shared float staged[32];
        micro_function { if (by < 0) return; staged[micro_lane] = t.x[1]; barrier(); t.x[0] += staged[3]; }";
    let bytes = glsl(provider_shim(&microkernel.interface, Language::Glsl).unwrap(), body)?;
    scan(&mut microkernel, Source::Image { bytes: &bytes, entry: None }).unwrap();
    let main = "layout(local_size_x = 32) in; layout(binding = 0) buffer B { float x[]; };
        void main() { f_t_type t = f_t_type(float[2](x[0], x[1])); f(t, 1); f(t, 2); x[f_lane] = t.x[0]; }";
    Some(join([glsl(shim(&[("f", &microkernel)], Language::Glsl).unwrap(), main)?, bytes]))
}

const OPENCL_HOST: &str = "f_attributes kernel void host(global float *x) {
    f_t_type t = {{x[0], x[1]}};
    for (int i = 0; i < x[2]; i++) f(&t, x[3]);
    x[f_lane] = t.x[0] + t.x[1];
}";

fn kernels() -> Option<Vec<u8>> {
    let opencl = |shim: String, body| compile(&format!("{OCLOC} -spv_only"), shim + body, "out.spv");
    let mut microkernel = bump(32);
    let provided = provider_shim(&microkernel.interface, Language::OpenCl).unwrap();
    let bytes = opencl(provided, "micro_function { t->x[0] += by; }")?;
    scan(&mut microkernel, Source::Image { bytes: &bytes, entry: None }).unwrap();
    Some(join([opencl(shim(&[("f", &microkernel)], Language::OpenCl).unwrap(), OPENCL_HOST)?, bytes]))
}

pub fn xe() -> Vec<Vec<u8>> {
    let add = "(W) add (16|M0) r10.0<1>:f r10.0<1;1,0>:f r1.0<0;1,0>:f\n";
    let branching = format!("(W&f0.0) jmpi end\n(W) mov (8|M0) r20.0<1>:f r10.0<1;1,0>:f\n{add}end:\n");
    [add, &branching].into_iter().filter_map(machine_code).collect()
}

fn machine_code(text: &str) -> Option<Vec<u8>> {
    let (mut microkernel, target) = (xe_bump(), XE_PRODUCT.parse().unwrap());
    let bytes = assemble_xe(text, target).ok()?;
    scan(&mut microkernel, Source::Xe { bytes: &bytes, target }).unwrap();
    let source = shim(&[("f", &microkernel)], Language::OpenCl).unwrap() + OPENCL_HOST;
    Some(join([compile(&format!("{OCLOC} -exclude_ir"), source, "out")?, bytes]))
}
