//! The architectures of well-known GPUs, from NVIDIA's table of compute capabilities.

use kernpak_package::{Portability, Sm, SyntaxError, Target, did_you_mean};

const GPUS: &[(u32, &[&str])] = &[
    (60, &["p100"]),
    (61, &["p4", "p40", "gtx1080"]),
    (70, &["v100"]),
    (75, &["t4", "rtx2060", "rtx2080"]),
    (80, &["a30", "a100"]),
    (86, &["a2", "a10", "a16", "a40", "rtxa4000", "rtxa5000", "rtxa6000", "rtx3060", "rtx3080", "rtx3090"]),
    (87, &["orin"]),
    (89, &["l4", "l40", "l40s", "rtx6000ada", "rtx4060", "rtx4070", "rtx4080", "rtx4090"]),
    (90, &["h100", "h200", "gh200"]),
    (100, &["b200", "gb200"]),
    (103, &["b300", "gb300"]),
    (120, &["rtxpro6000", "rtx5060", "rtx5070", "rtx5080", "rtx5090"]),
    (121, &["gb10"]),
];

/// A target as [`Target`] reads it, or that of a well-known GPU such as `h100` or `RTX 4090`.
pub fn target_named(name: &str) -> Result<Target, String> {
    name.parse().or_else(|error: SyntaxError| {
        let plain = name.to_ascii_lowercase().replace([' ', '-', '_'], "");
        let plain =
            plain.trim_start_matches("nvidia").trim_start_matches("geforce").trim_start_matches("tesla");
        let found = GPUS.iter().find(|(_, names)| names.contains(&plain));
        found.map(|(number, _)| architecture(*number)).ok_or_else(|| {
            let hint = did_you_mean(plain, GPUS.iter().flat_map(|(_, names)| *names));
            format!("{error}, or a GPU such as a100, h100 or rtx4090{hint}")
        })
    })
}

/// Those of all the GPUs that have names.
pub(crate) fn architectures() -> impl Iterator<Item = Target> {
    GPUS.iter().map(|(number, _)| architecture(*number))
}

fn architecture(number: u32) -> Target {
    Target::Cuda(Sm::new(number, Portability::Forward))
}
