//! Inputs that are too large to hold in memory.

use crate::*;

/// Enough for a host file to be read in parts.
const PADDING: usize = 17 << 20;

#[test]
fn a_large_host_file_packs_as_a_small_one_does() {
    let fixtures = Path::new("../kernpak-image/tests/fixtures/cuda");
    let tvm = sample("tvm/v0.17/scale_bias_vm_vulkan.so");
    for path in [
        sample("nvcc/libkernels.so"),
        sample("nvcc/kernels.size.fatbin"),
        fixtures.join("linked.a"),
        fixtures.join("relocatable.o"),
        tvm,
    ] {
        let (folder, small) = (Folder::new(), fs::read(&path).unwrap());
        let member = format!("{:48}{PADDING:<10}`\n", "padding/");
        let member = if small.starts_with(b"!<arch>") { member.as_bytes() } else { &[] };
        let wanted = folder.write("in", &small).bytes(&["in"]);
        let packed = folder.write("in", [&small, member, &vec![0; PADDING]].concat()).bytes(&["in"]);
        assert!(packed == wanted, "{}", path.display());
    }
}

#[test]
fn damage_in_a_large_file_is_placed() {
    let (folder, fatbin) = (Folder::new(), fs::read(sample("nvcc/kernels.size.fatbin")).unwrap());
    for (end, problem) in [(&fatbin[..100], "that the header gives"), (b"other", "a fatbin's magic number")] {
        let message = folder.write("in", [&fatbin, &vec![0; PADDING], end].concat()).error(&["in"]);
        let place = format!("the fatbin at byte {}", fatbin.len() + PADDING);
        assert!(message.contains(&place) && message.contains(problem), "{message}");
    }
}

#[test]
fn images_that_overflow_to_a_file_come_back_whole() {
    let (folder, cubin) = (Folder::new(), fs::read(sample("nvcc/kernels.sm_80.cubin")).unwrap());
    let mut manifest = String::new();
    for byte in 1..=5 {
        folder.write(&format!("{byte}.txt"), vec![b'0' + byte; PADDING]);
        manifest +=
            &format!("kernel.k{byte} = {{ file = 'k.cubin', entry = 'saxpy', source = '{byte}.txt' }}\n");
    }
    let package = folder.write("k.cubin", cubin).write("k.toml", manifest).pack(&["k.toml"]);
    for byte in 1..=5 {
        let source = package.kernel(&format!("k{byte}")).unwrap().variants[0].source.unwrap();
        assert!(package.image(source).unwrap() == vec![b'0' + byte; PADDING]);
    }
}

#[test]
fn a_large_image_is_not_taken_for_a_host_file() {
    for name in ["nvcc/kernels.sm_80.cubin", "nvcc/kernels.ptx", "intel/saxpy.dg2.zebin"] {
        let (folder, small) = (Folder::new(), fs::read(sample(name)).unwrap());
        let wanted = folder.write("in", &small).pack(&["in"]).kernel_names().unwrap();
        folder.write("in", [small, vec![0; PADDING]].concat());
        assert_eq!(kernpak_build::open(folder.path("in")).unwrap().kernel_names().unwrap(), wanted, "{name}");
    }
}
