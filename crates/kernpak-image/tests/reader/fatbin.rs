//! Fatbins, alone and inside host files.

use kernpak_image::{Error, Kind, read, sniff};

use crate::{assert_contains, error, fixture, image, images, only, sample};

/// Where the first member's header starts.
const MEMBER: usize = 16;

fn summary(bytes: &[u8]) -> Vec<String> {
    images(bytes)
        .iter()
        .map(|image| format!("{} {} {}", image.format, image.target, image.bytes.len()))
        .collect()
}

#[test]
fn kinds_are_told_by_content() {
    for (bytes, kind) in [
        (fixture("spirv/blocks.spv"), Some(Kind::Spirv)),
        (sample("kernels.ptx"), Some(Kind::Ptx)),
        (sample("kernels.sm_80.cubin"), Some(Kind::Cubin)),
        (sample("kernels.size.fatbin"), Some(Kind::Fatbin)),
        (sample("libkernels.so"), Some(Kind::Host)),
        (fixture("cuda/linked.a"), Some(Kind::Host)),
        (sample("kernels.cu"), None),
        (Vec::new(), None),
    ] {
        assert_eq!(sniff(&bytes), kind);
    }
    assert_contains(&error(b"hello\n"), "found a file that starts with \"hello\\n\", wanted SPIR-V, PTX");
}

#[test]
fn every_compression_mode_gives_what_cuobjdump_extracts() {
    let plain = sample("kernels.plain.fatbin");
    assert_eq!(
        summary(&plain),
        ["cubin sm_80 11680", "cubin sm_90 13424", "cubin sm_100 20752", "ptx sm_75 5631"]
    );
    let plain = images(&plain);
    assert!(plain[0] == image(&sample("kernels.sm_80.cubin")));
    assert!(plain[1] == image(&sample("kernels.sm_90.cubin")));
    for name in ["kernels.speed.fatbin", "kernels.size.fatbin", "libkernels.so"] {
        assert!(images(&sample(name)) == plain, "{name}");
    }
}

#[test]
fn padding_is_left_out() {
    assert!(image(&fixture("cuda/padded.fatbin")).bytes == fixture("cuda/probe.13.sm_100.cubin"));
}

#[test]
fn concatenated_fatbins_are_separate_compilations() {
    let bytes = [sample("link_main.lto.fatbin"), vec![0; 8], fixture("cuda/unlinked.fatbin")].concat();
    let [lto, unlinked] = &read(&bytes).unwrap()[..] else { panic!("wanted two compilations") };
    assert_eq!((lto.images.len(), lto.skipped.len()), (1, 0));
    assert_eq!((unlinked.images.len(), unlinked.skipped.len()), (2, 0));
}

#[test]
fn a_member_of_an_unknown_kind_is_skipped() {
    let mut bytes = sample("kernels.size.fatbin");
    bytes[MEMBER] = 64;
    let compilation = only(read(&bytes).unwrap());
    assert_eq!(
        (compilation.images.len(), only(compilation.skipped)),
        (3, "member of kind 64 for sm_80".into())
    );
}

#[test]
fn relocatable_code_is_read_unless_it_is_also_there_linked() {
    assert_eq!(summary(&fixture("cuda/relocatable.o")), ["cubin sm_90 6176", "ptx sm_90 1833"]);
    assert_eq!(summary(&fixture("cuda/linked.a")), ["cubin sm_90 5616"]);
}

#[test]
fn a_host_file_without_device_code_says_so() {
    let mut bytes = fixture("cuda/relocatable.o");
    while let Some(at) = bytes.windows(9).position(|name| name == b"relfatbin") {
        bytes[at] = b'_';
    }
    assert_eq!(read(&bytes), Err(Error::NoFatbin));
}

#[test]
fn the_size_that_a_member_claims_is_capped_and_checked() {
    for name in ["kernels.speed.fatbin", "kernels.size.fatbin"] {
        for (size, message) in
            [(1 << 40, "claims to expand to"), (11679, "the 11679 bytes"), (11681, "the 11681 bytes")]
        {
            let mut bytes = sample(name);
            bytes[MEMBER + 56..][..8].copy_from_slice(&u64::to_le_bytes(size));
            assert_contains(&error(&bytes), message);
        }
    }
}

#[test]
fn an_error_names_the_member() {
    let mut bytes = sample("kernels.plain.fatbin");
    bytes[MEMBER + 64] = 0;
    assert_contains(&error(&bytes), "in the cubin for sm_80 at byte 16 of the fatbin: malformed cubin");
}
