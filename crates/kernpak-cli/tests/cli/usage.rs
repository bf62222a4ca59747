//! What holds for every command: help, exit statuses, streams and drivers.

use std::fs::File;
use std::io;

use crate::sandbox::{CUDA_LIBRARY, LEVEL_ZERO_LIBRARY, Sandbox, VULKAN_LIBRARY};

#[test]
fn every_command_has_help_with_examples() {
    let sandbox = Sandbox::new();
    for command in [
        "init", "pack", "inspect", "run", "bench", "test", "check", "prune", "diff", "verify", "extract",
        "devices", "cache",
    ] {
        sandbox.kpk("--help").succeeds().prints(&format!("\n  {command} "));
        sandbox.kpk(&format!("{command} --help")).succeeds().prints(&format!("Examples:\n  kpk {command}"));
    }
    sandbox.kpk("--version").succeeds().prints(env!("CARGO_PKG_VERSION"));
    assert_eq!(sandbox.kpk("").notes("Usage:").status, Some(2));
}

#[test]
fn wrong_usage_is_status_2() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        ("unpack x", "'unpack'"),
        ("pack data/ops.toml", "--output"),
        ("pack -o ops.kpk", "<INPUT>"),
        ("extract ops.kpk", "--output"),
        ("check ops.kpk", "--target"),
        ("check ops.kpk --target gfx942", "`gfx942` is not a target"),
        ("check ops.kpk --target sm_90 --driver new", "wanted a CUDA version such as 12.4"),
        ("run ops.kpk", "<KERNEL>"),
        ("run ops.kpk saxpy -3 --gird 4", "'--grid'"),
        ("run ops.kpk saxpy -3 -x", "'-x'"),
        ("run ops.kpk saxpy --device metal", "cuda, vulkan, level-zero"),
        ("run ops.kpk saxpy --device cuda:x", "`x` is not a device's number"),
        ("run ops.kpk saxpy --grid 1,2,3,4", "one to three whole numbers"),
        ("run ops.kpk saxpy --block -1", "one to three whole numbers"),
        ("run ops.kpk saxpy --tolerance -1e-3", "not negative"),
        ("run ops.kpk saxpy --tolerance nan", "not negative"),
        ("run ops.kpk saxpy --save y", "as in y=result.npy"),
        ("run ops.kpk saxpy --spec STEP=two", "`two` is not a number"),
    ] {
        assert_eq!(sandbox.kpk(line).fails(2, cause).stdout, "");
    }
}

#[test]
fn a_closed_pipe_changes_no_status() {
    let sandbox = Sandbox::with_ops();
    for (line, status) in [
        ("--help", 0),
        ("inspect ops.kpk", 0),
        ("inspect ops.kpk --json", 0),
        ("run ops.kpk saxpy 2 x.npy y.npy", 0),
        ("check ops.kpk --target sm_90", 1),
        ("verify missing.kpk", 1),
    ] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let ended =
            sandbox.command(line).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_result_that_cannot_be_written_is_a_failure() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = Sandbox::new().command("inspect data/ramp.spv").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: cannot write to stdout"));
}

#[test]
fn devices_are_listed_under_the_names_that_run_takes() {
    let sandbox = Sandbox::new();
    let report = sandbox.kpk("devices --json").json();
    let device = &report["devices"][0];
    assert_eq!(device["id"], "vulkan:0", "no Vulkan device: {report:#}");
    assert!(device["target"].as_str().unwrap().starts_with("vulkan1."));
    assert!(device["max_threads"].as_u64().unwrap() >= 128);
    let name = device["name"].as_str().unwrap();
    sandbox.kpk("devices").succeeds().prints("vulkan:0").prints(name).prints("unavailable: ");
    let run = |device| sandbox.kpk(&format!("run data/keep.wgsl main --grid 1 --device {device}"));
    run("vulkan:0").succeeds().notes(name);
    run("vulkan:99").fails(1, "there is no device 99");
    run("level-zero:1").fails(1, "level-zero is unavailable: no driver");
}

#[test]
fn only_run_needs_a_driver() {
    let sandbox = Sandbox::hiding(&[CUDA_LIBRARY, LEVEL_ZERO_LIBRARY, VULKAN_LIBRARY]);
    for line in [
        "pack data/ops.toml -o ops.kpk",
        "inspect ops.kpk",
        "check ops.kpk --target vulkan",
        "verify ops.kpk",
        "extract ops.kpk -o out",
        "devices",
    ] {
        assert_eq!(sandbox.kpk(line).succeeds().stderr, "", "no progress off a terminal");
    }
    let report = sandbox.kpk("devices --json").json();
    assert_eq!(report["devices"].as_array().unwrap().len(), 0);
    for (position, backend) in ["cuda", "vulkan"].into_iter().enumerate() {
        let (absent, cause) = (&report["unavailable"][position], format!("{backend} is unavailable"));
        assert_eq!(absent["backend"], backend);
        assert!(absent["reason"].as_str().unwrap().contains("no-such-driver.so"), "{absent}");
        sandbox.kpk("run ops.kpk saxpy 2 x.npy y.npy").fails(1, &cause);
        sandbox.kpk(&format!("run ops.kpk saxpy 2 x.npy y.npy --device {backend}")).fails(1, &cause);
    }
}
