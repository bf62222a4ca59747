//! Cubins of CUDA 12 and 13.

use kernpak_package::{Effects, Format, Version};

use crate::{fixture, image, images, kernel, only, sample, types};

#[test]
fn every_layout_gives_its_target_and_attributes() {
    for toolkit in [12, 13] {
        for arch in ["sm_80", "sm_90", "sm_90a", "sm_100", "sm_100a", "sm_100f", "sm_120"] {
            let name = format!("cuda/probe.{toolkit}.{arch}.cubin");
            let image = image(&fixture(&name));
            assert_eq!((image.target.to_string(), &image.bytes), (arch.into(), &fixture(&name)), "{name}");
            assert!(image.imports.is_empty(), "{name}");
            let (bounded, tiled) = (&kernel(&image, "bounded").entry, kernel(&image, "tiled"));
            assert_eq!(bounded.needs.driver, Some(Version::new(toolkit, 0)), "{name}");
            assert_eq!((bounded.max_threads, bounded.needs.shared_bytes), (Some(128), 0), "{name}");
            assert_eq!((tiled.entry.needs.shared_bytes, tiled.effects), (1200, Effects::Arguments), "{name}");
            assert_eq!(types(tiled), "unknown[8], unknown[1]", "{name}");
            if arch != "sm_80" {
                assert_eq!(kernel(&image, "clustered").entry.cluster, Some([2, 3, 1]), "{name}");
            }
        }
    }
}

#[test]
fn a_required_block_size_is_read() {
    assert_eq!(only(image(&fixture("cuda/required.cubin")).entries).entry.block, Some([32, 4, 1]));
}

#[test]
fn parameters_may_pass_4_kib() {
    let cubin = only(
        images(&fixture("cuda/large.fatbin"))
            .into_iter()
            .filter(|image| image.format == Format::Cubin)
            .collect(),
    );
    assert_eq!(types(kernel(&cubin, "large")), "unknown[2], unknown[32000], unknown[8]");
}

#[test]
fn reserved_shared_memory_is_not_the_kernels_and_globals_are_effects() {
    let image = image(&sample("kernels.sm_90.cubin"));
    assert_eq!(image.entries.len(), 5);
    for kernel in image.entries {
        assert_eq!((kernel.entry.needs.shared_bytes, kernel.effects), (0, Effects::Any));
    }
}

#[test]
fn imports_are_what_a_link_must_supply() {
    let both = images(&fixture("cuda/unlinked.fatbin"));
    assert_eq!(both.len(), 2);
    for image in both {
        assert_eq!(image.imports, ["_Z5shapef", "bias"]);
        assert_eq!(kernel(&image, "hidden(float*)").entry.needs.shared_bytes, 100);
    }
    let library = image(&sample("link_lib.cubin"));
    assert_eq!((library.entries.len(), library.imports.len()), (0, 0));
}

#[test]
fn a_kernels_name_is_not_taken_for_a_sections_kind() {
    let image = image(&fixture("cuda/section_names.cubin"));
    assert_eq!(types(kernel(&image, "shared_sum")), "unknown[8], unknown[4]");
    assert_eq!(types(kernel(&image, "local")), "unknown[8]");
}

#[test]
fn a_global_counts_only_if_code_can_get_its_address() {
    for way in 0..5 {
        let images = images(&fixture(&format!("cuda/globals.{way}.fatbin")));
        assert_eq!(images.len(), 6);
        for image in images {
            let effects = if way == 0 { Effects::Arguments } else { Effects::Any };
            assert_eq!(kernel(&image, "k").effects, effects, "{way}: {} {}", image.target, image.format);
        }
    }
}
