//! Real nvcc and Triton output on an NVIDIA GPU.
//!
//! With no CUDA device these say that they are skipped, or fail if `KERNPAK_TEST_BACKENDS` names `cuda`.

use std::io::{self, Write};
use std::{env, fs};

use kernpak_package::{DType, Number};
use serde_json::Value;

use crate::sandbox::{CUDA_LIBRARY, Sandbox};

const NVCC_IMAGES: [&str; 7] = [
    "kernels.sm_80.cubin",
    "kernels.sm_90.cubin",
    "kernels.ptx",
    "kernels.plain.fatbin",
    "kernels.speed.fatbin",
    "kernels.size.fatbin",
    "libkernels.so",
];

/// A file of device code, and what follows it in each `kpk run`.
struct Sample {
    file: String,
    calls: Vec<String>,
}

impl Sample {
    fn lines(&self) -> impl Iterator<Item = String> {
        self.calls.iter().map(|call| format!("run {} {call} --device cuda", self.file))
    }
}

#[test]
fn triton_cases_give_their_expected_values() {
    run_on_gpu("Triton", triton_samples);
}

#[test]
fn nvcc_kernels_give_the_right_values_from_every_image() {
    run_on_gpu("nvcc", nvcc_samples);
}

#[test]
fn ptx_runs_however_it_was_saved() {
    run_on_gpu("edited PTX", |sandbox| {
        let ptx = String::from_utf8(sandbox.read("samples/nvcc/kernels.ptx")).unwrap();
        let edited = ptx.replace(".target sm_75", ".target SM75").replace('\n', "\r\n");
        sandbox.write("edited.ptx", format!("\u{feff}// Für später\r\n{edited}"));
        let clean = nvcc_samples(sandbox).into_iter().find(|sample| sample.file.ends_with(".ptx")).unwrap();
        vec![Sample { file: "edited.ptx".into(), ..clean }]
    });
}

/// Names, counts, keys and files are all checked before a device is opened.
#[test]
fn every_command_line_gets_as_far_as_the_driver() {
    let sandbox = Sandbox::hiding(&[CUDA_LIBRARY]);
    let samples: Vec<_> = triton_samples(&sandbox).into_iter().chain(nvcc_samples(&sandbox)).collect();
    assert_eq!(samples.len(), 14);
    for line in samples.iter().flat_map(Sample::lines) {
        sandbox.kpk(&line).fails(1, "error: cuda is unavailable");
    }
}

fn run_on_gpu(compiler: &str, samples: fn(&Sandbox) -> Vec<Sample>) {
    let required =
        env::var("KERNPAK_TEST_BACKENDS").is_ok_and(|list| list.split(',').any(|name| name.trim() == "cuda"));
    let sandbox = Sandbox::hiding(&[]);
    let report = sandbox.kpk("devices --json").json();
    let cuda = |list: &str| report[list].as_array().unwrap().iter().find(|row| row["backend"] == "cuda");
    let Some(device) = cuda("devices") else {
        let reason = text(&cuda("unavailable").unwrap()["reason"]);
        assert!(!required, "KERNPAK_TEST_BACKENDS names cuda, but: {reason}");
        return say(format!("skipped the {compiler} samples, since there is no CUDA device: {reason}"));
    };
    let (target, driver) = (text(&device["target"]), text(&device["cuda_version"]));
    let (mut right, mut wrong) = (0, Vec::new());
    for sample in samples(&sandbox) {
        let check = sandbox.kpk(&format!("check {} --target {target} --driver {driver}", sample.file));
        if check.status != Some(0) {
            let refusal = check.fails(1, "no variant of").stdout;
            let reason = refusal.lines().find_map(|line| line.split_once("passed over: ")).unwrap().1;
            say(format!("passed over {} on {target}: it {reason}", sample.file));
            sandbox.kpk(&sample.lines().next().unwrap()).fails(1, reason);
            continue;
        }
        for outcome in sample.lines().map(|line| sandbox.kpk(&line)) {
            match outcome.status == Some(0) && outcome.stdout.contains(" matches ") {
                true => right += 1,
                false => wrong.push(outcome.to_string()),
            }
        }
    }
    say(format!("{right} runs of {compiler} samples were right on {target} with a CUDA {driver} driver"));
    assert!(wrong.is_empty(), "{} runs failed:\n{}", wrong.len(), wrong.join("\n"));
    // Every Triton sample is for sm_90a, so having none to run is right on any other GPU.
    assert!(
        right > 0 || !required || target != "sm_90",
        "no {compiler} sample suits the CUDA {driver} driver"
    );
}

/// The test harness would hide what `eprintln!` prints.
pub fn say(message: String) {
    io::stderr().write_all((message + "\n").as_bytes()).unwrap();
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub fn join(numbers: &Value, separator: &str) -> String {
    numbers.as_array().unwrap().iter().map(Value::to_string).collect::<Vec<_>>().join(separator)
}

fn triton_samples(sandbox: &Sandbox) -> Vec<Sample> {
    let entries = fs::read_dir(sandbox.path("samples/triton")).unwrap().map(|entry| entry.unwrap());
    let mut names: Vec<_> =
        entries.filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name()).collect();
    names.sort();
    names.iter().map(|name| triton_sample(sandbox, &format!("samples/triton/{}", name.display()))).collect()
}

fn triton_sample(sandbox: &Sandbox, folder: &str) -> Sample {
    let case: Value = serde_json::from_slice(&sandbox.read(&format!("{folder}/case.json"))).unwrap();
    let mut call = format!(
        "{} --grid {} --tolerance {}",
        text(&case["kernel"]),
        join(&case["grid"], ","),
        case["tolerance"]
    );
    for (name, value) in case["args"].as_object().unwrap() {
        call += &match value {
            // Triton compiles an integer that equals 1 into the code, and drops the parameter.
            Value::Number(_) if value.as_i64() == Some(1) => continue,
            Value::Number(number) => format!(" {name}={number}"),
            Value::String(file) => format!(" {name}={folder}/{file}"),
            output => {
                let (dtype, shape) = (text(&output["dtype"]), join(&output["output"], "x"));
                format!(
                    " {name}=zeros:{dtype}:{shape} --expect {name}={folder}/{}",
                    text(&output["expected"])
                )
            }
        };
    }
    Sample { file: format!("{folder}/cache"), calls: vec![call] }
}

/// All values are small multiples of powers of two, so every result is exact. Scalars carry their
/// types, since a cubin gives only widths.
fn nvcc_samples(sandbox: &Sandbox) -> Vec<Sample> {
    const N: usize = 1000;
    // 60000 bytes: above the 48 KiB that needs no opting in, and within every GPU's limit from sm_75 on.
    const TILE: usize = 15_000;
    let floats = |name, length, value: &dyn Fn(usize) -> f32| {
        sandbox.write_floats(name, &(0..length).map(value).collect::<Vec<_>>());
    };
    let halves = |name, value: &dyn Fn(usize) -> f32| {
        let bits = |i| Number::Float(value(i).into()).encode(DType::F16).unwrap() as u16;
        sandbox.write_npy(name, "<f2", &format!("{N},"), (0..N).flat_map(|i| bits(i).to_le_bytes()));
    };
    let x = |i: usize| (i * i % 101) as f32 - 50.0;
    floats("x.npy", N, &x);
    floats("y.npy", N, &|i| i as f32);
    floats("saxpy.npy", N, &|i| i as f32 - 2.5 * x(i));
    floats("blur.npy", N, &|i| {
        if i == 0 || i == N - 1 { 0.0 } else { (x(i - 1) + 2.0 * x(i) + x(i + 1)) / 4.0 }
    });
    floats("tile.npy", TILE, &|i| i as f32);
    floats("reverse.npy", TILE, &|i| (TILE - 1 - i) as f32);

    // struct Affine { float scale; double shift; char negate; }
    let fields: [&[u8]; 5] = [&1.5_f32.to_le_bytes(), &[0; 4], &0.25_f64.to_le_bytes(), &[1], &[0; 7]];
    sandbox.write("affine.bin", fields.concat());
    let affine = |i| -(x(i) * 1.5 + 0.25);
    floats("affine.npy", N, &affine);
    halves("x.half.npy", &x);
    halves("affine.half.npy", &affine);

    let exactly = "--grid 4 --block 256 --tolerance 0 --expect";
    let calls = [
        format!("saxpy f32:-2.5 x.npy y.npy i32:{N} --time {exactly} 2=saxpy.npy"),
        format!("blur x.npy zeros:f32:{N} i32:{N} {exactly} 1=blur.npy"),
        format!("demo::affine<float> x.npy @affine.bin {N} {exactly} 0=affine.npy"),
        format!("demo::affine<__half> x.half.npy @affine.bin {N} {exactly} 0=affine.half.npy"),
        format!(
            "reverse tile.npy i32:{TILE} --grid 1 --block 256 --shared {} --tolerance 0 --expect 0=reverse.npy",
            4 * TILE
        ),
    ];
    NVCC_IMAGES.map(|image| Sample { file: format!("samples/nvcc/{image}"), calls: calls.to_vec() }).into()
}
