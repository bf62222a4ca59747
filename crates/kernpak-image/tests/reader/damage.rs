//! Cut and mutated files must give an answer, never a panic or a hang.

use std::panic::catch_unwind;

use kernpak_image::{read, specialize};

use crate::spirv::module;
use crate::{fixture, intel, ptx, sample};

/// Mutations of each file. `MUTATIONS` in the environment asks for a longer search.
fn rounds() -> u64 {
    std::env::var("MUTATIONS").map_or(250, |count| count.parse().unwrap())
}

/// SplitMix64.
fn random(state: &mut u64) -> usize {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (mixed ^ mixed >> 31) as usize
}

fn mutate(name: &str, original: &[u8]) {
    let mut refused = 0;
    for seed in 0..rounds() {
        let (mut bytes, mut state) = (original.to_vec(), seed);
        for _ in 0..=seed % 3 {
            let [at, from, value] = [(); 3].map(|()| random(&mut state) % (bytes.len() - 4));
            let (word, other) = (at & !3, from & !3);
            match random(&mut state) % 5 {
                0 => bytes[at] = value as u8,
                1 => bytes[at] ^= 1 << (value % 8),
                2 => bytes[word] = bytes[word].wrapping_add(value as u8 % 7).wrapping_sub(3),
                3 => bytes[word..word + 4].fill([0, 0xff][value % 2]),
                _ => bytes.copy_within(other..other + 4, word),
            }
        }
        let outcome = catch_unwind(|| {
            let _ = specialize(&bytes, "main", &[(0, state), (3, state >> 8), (9, seed)]);
            read(&bytes).is_err()
        });
        refused += u64::from(outcome.unwrap_or_else(|_| panic!("{name} panicked with seed {seed}")));
    }
    assert!(refused > 0, "no mutation of {name} was noticed");
}

#[test]
fn every_truncation_of_spirv_is_refused() {
    for name in ["blocks.stripped", "constants", "entries", "unusual", "import"] {
        let bytes = module(name);
        for length in 0..bytes.len() {
            assert!(read(&bytes[..length]).is_err(), "{name} cut to {length}");
            assert!(specialize(&bytes[..length], "main", &[]).is_err(), "{name} cut to {length}");
        }
    }
}

#[test]
fn every_truncation_of_kernel_spirv_is_refused() {
    let samples = ["saxpy", "export", "import", "global", "spec"].map(|name| intel(&format!("{name}.spv")));
    for (index, bytes) in samples.into_iter().chain([fixture("opencl/unusual.spv")]).enumerate() {
        for length in 0..bytes.len() {
            assert!(read(&bytes[..length]).is_err(), "module {index} cut to {length}");
        }
    }
}

#[test]
fn mutated_kernel_spirv_never_panics() {
    for name in ["arguments.spv", "arguments.typed.spv", "unusual.spv"] {
        mutate(name, &fixture(&format!("opencl/{name}")));
    }
    for name in ["spec.spv", "struct.spv", "import.spv"] {
        mutate(name, &intel(name));
    }
}

#[test]
fn every_truncation_of_a_zebin_is_refused() {
    let bytes = intel("global.tgllp.zebin");
    for length in 0..bytes.len() {
        assert!(read(&bytes[..length]).is_err(), "cut to {length}");
    }
}

#[test]
fn a_truncated_ocloc_archive_gives_only_whole_members() {
    let bytes = intel("saxpy.fat.ar");
    let whole = crate::images(&bytes);
    for length in 0..bytes.len() {
        if let Ok(found) = read(&bytes[..length]) {
            let images = &found[0].images;
            assert!(whole[..2].starts_with(images) && !images.is_empty(), "cut to {length}");
        }
    }
}

#[test]
fn mutated_intel_code_never_panics() {
    for name in ["arguments.noir.zebin", "import.zebin", "older.ar"] {
        mutate(name, &fixture(&format!("opencl/{name}")));
    }
    for name in ["reqd.dg2.zebin", "global.tgllp.zebin", "saxpy.fat.ar"] {
        mutate(name, &intel(name));
    }
}

#[test]
fn every_truncation_of_a_cuda_binary_is_refused() {
    for name in ["probe.12.sm_90.cubin", "probe.13.sm_90a.cubin", "large.fatbin", "relocatable.o"] {
        let bytes = fixture(&format!("cuda/{name}"));
        for length in 0..bytes.len() {
            assert!(read(&bytes[..length]).is_err(), "{name} cut to {length}");
        }
    }
}

#[test]
fn truncated_ptx_never_gives_half_a_kernel() {
    let text = sample("link_main.ptx");
    let end = text.iter().rposition(|&byte| byte == b'}').unwrap();
    for length in 0..text.len() {
        let kernels = read(&text[..length]).map_or(0, |found| found[0].images[0].entries.len());
        assert_eq!(kernels, usize::from(length > end), "cut to {length}");
    }
}

#[test]
fn mutated_spirv_never_panics() {
    for name in ["blocks", "constants", "addresses.chase", "features", "entries", "mixed", "unusual"] {
        mutate(name, &module(name));
    }
}

#[test]
fn mutated_cuda_code_never_panics() {
    for name in [
        "probe.12.sm_90.cubin",
        "probe.13.sm_90a.cubin",
        "unlinked.fatbin",
        "large.fatbin",
        "linked.a",
        "lto.fatbin",
    ] {
        mutate(name, &fixture(&format!("cuda/{name}")));
    }
    mutate("a mangled cubin", &sample("kernels.sm_80.cubin"));
    mutate("nvcc's PTX", &sample("link_main.ptx"));
    mutate("unusual PTX", ptx::UNUSUAL.as_bytes());
}
