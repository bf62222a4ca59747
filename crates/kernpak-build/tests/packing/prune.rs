//! Keeping what some devices would use.

use kernpak_build::{prune, target_named};
use kernpak_package::Profile;

use crate::*;

pub fn devices(names: &str) -> Vec<Profile> {
    names.split_whitespace().map(|name| Profile::of_target(target_named(name).unwrap(), None)).collect()
}

pub fn pruned(package: &Package, devices: &[Profile]) -> Package {
    let mut builder = prune(package, devices).unwrap().builder().unwrap();
    let package = Package::from_bytes(builder.compression(Compression::None).to_bytes().unwrap()).unwrap();
    package.verify().unwrap();
    package
}

fn code(package: &Package, name: &str) -> String {
    join(package.kernel(name).unwrap().variants.iter().map(images))
}

fn samples(names: &[&str]) -> Package {
    Packer::new().add_all(names.iter().map(|name| sample(name))).unwrap().to_package().unwrap()
}

#[test]
fn each_device_keeps_the_image_that_it_would_take() {
    let fatbin = samples(&["nvcc/kernels.size.fatbin"]);
    let files = samples(&["nvcc/kernels.sm_80.cubin", "nvcc/kernels.sm_90.cubin", "nvcc/kernels.ptx"]);
    for package in [fatbin, files] {
        for (names, kept) in [
            ("h100", "sm_90 cubin"),
            ("rtx4090", "sm_80 cubin"),
            ("rtx5090", "sm_75 ptx"),
            ("t4 a100", "sm_80 cubin, sm_75 ptx"),
        ] {
            assert_eq!(code(&pruned(&package, &devices(names)), "saxpy"), kept, "{names}");
        }
        let error = prune(&package, &devices("v100")).unwrap_err().to_string();
        assert!(error.starts_with("no code runs on `sm_70`; the package has `sm_75`, `sm_80`"), "{error}");
    }
}

#[test]
fn an_image_for_an_older_driver_stays_unless_the_driver_is_known() {
    let folder = Folder::new();
    let versioned = |target, version| {
        let text = ptx(target, "k", "");
        let (_, rest) = text.split_once('\n').unwrap();
        format!(".version {version}\n{rest}")
    };
    folder.write("new.ptx", versioned("sm_90", "9.0")).write("old.ptx", versioned("sm_80", "8.0"));
    let package = folder.manifest("file = ['new.ptx', 'old.ptx']").pack(&["k.toml"]);
    let kept = |driver: Option<&str>| {
        let device = Profile::of_target("sm_90".parse().unwrap(), driver.map(|own| own.parse().unwrap()));
        code(&pruned(&package, &[device]), "k")
    };
    assert_eq!(kept(None), "sm_90 ptx, sm_80 ptx");
    assert_eq!((kept(Some("13.0")), kept(Some("12.4"))), ("sm_90 ptx".into(), "sm_80 ptx".into()));
}

#[test]
fn code_that_a_machine_may_not_load_keeps_its_fallback() {
    let intel = samples(&["intel/saxpy.dg2.zebin", "intel/saxpy.tgllp.zebin", "intel/saxpy.spv"]);
    let targets = |names| join(prune(&intel, &devices(names)).unwrap().targets());
    assert_eq!((targets("dg2"), targets("spirv64")), ("spirv64, dg2".into(), "spirv64".into()));

    let folder = Folder::new();
    let files = |stem| format!("file = ['{stem}.lto.fatbin', '{stem}.cubin', '{stem}.ptx']");
    folder.copy(&sample("nvcc"), "");
    folder.manifest(&format!(
        "{}\nlink = ['math']\n[library.math]\n{}",
        files("link_main"),
        files("link_lib")
    ));
    let package = folder.pack(&["k.toml"]);
    let kept = |names| {
        let variant = pruned(&package, &devices(names)).kernel("k").unwrap().variants.remove(0);
        (images(&variant), join(variant.libraries[0].code.iter().map(|code| code.format)))
    };
    assert_eq!(kept("a100"), ("sm_80 ptx".into(), "ptx".into()));
    assert_eq!(kept("h100"), ("sm_90 cubin, sm_90 ltoir".into(), "ltoir, cubin, ptx".into()));
}

#[test]
fn a_vulkan_target_keeps_what_only_a_real_device_can_rule_out() {
    let folder = Folder::new();
    folder.write("k.wgsl", "@compute @workgroup_size(1) fn main() {}");
    let large = "{ label = 'large', when = 'device.shared_bytes > 50000' }";
    let package = folder.manifest(&format!("file = 'k.wgsl'\nvariant = [{large}, {{ label = 'small' }}]"));
    let (package, mut device) = (package.pack(&["k.toml"]), devices("vulkan1.3"));
    assert_eq!(labels(&pruned(&package, &device).kernel("k").unwrap()), "large, small");
    device[0].name = Some("a real one".into());
    assert_eq!(labels(&pruned(&package, &device).kernel("k").unwrap()), "small");
}

#[test]
fn a_function_stays_if_it_can_run_and_keeps_all_that_its_steps_name() {
    let folder = Folder::new();
    folder.write("a.ptx", ptx("sm_80", "k", "")).write("h.ptx", ptx("sm_90", "k", ""));
    let manifest = "
        kernel.any = { file = 'a.ptx', grid = 1, block = 1 }
        kernel.hopper = { file = 'h.ptx', grid = 1, block = 1 }
        kernel.unused = { file = 'h.ptx', grid = 1, block = 1 }
        function.never = { params = [], steps = [{ launch = 'unused', args = [] }] }
        function.either.params = []
        function.either.steps = [
            { launch = 'hopper', args = [], when = 'device.compute_capability >= 90' },
            { launch = 'any', args = [] },
        ]";
    let package = folder.write("k.toml", manifest).pack(&["k.toml"]);
    let selection = prune(&package, &devices("a100")).unwrap();
    let dropped = selection.dropped().iter().map(|own| format!("{} {}", own.kind, own.name));
    assert_eq!(join(dropped), "kernel unused, function never");
    assert_eq!(join(pruned(&package, &devices("a100")).kernel_names().unwrap()), "any, either, hopper");
}

#[test]
fn a_function_goes_if_guards_on_the_device_or_its_types_rule_it_out() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_80", "k", "")).write("k.wgsl", "@compute @workgroup_size(1) fn main() {}");
    let manifest = "
        kernel.cuda = { file = 'k.ptx', threads = 1 }
        kernel.large = { file = 'k.wgsl', grid = 1, when = 'device.shared_bytes > 50000' }
        function.by_device = { params = [], steps = { launch = 'cuda', args = [], when = 'device.compute_capability == 0' } }
        function.by_limit = { params = [], steps = { launch = 'cuda', args = [], when = 'device.shared_bytes < 50000' } }
        function.by_type = { params = ['x: in f16[1]'], steps = { launch = 'single', args = ['x', 'f16'] } }
        function.by_types = { params = ['x: in f32[1]'], steps = { launch = 'single', args = ['x', 'f32'] } }
        function.roomy = { params = [], steps = { launch = 'large', args = [] } }
        [kernel.single]
        types = { T = ['f32', 'f16'], U = ['f32', 'f16'] }
        params = ['x: in T[1]', 'U: type']
        args = []
        grid = 1
        variant = [{ file = 'k.wgsl', when = 'T != U' }, { file = 'k.ptx', block = 1 }]";
    let package = folder.write("k.toml", manifest).pack(&["k.toml"]);
    let dropped =
        |devices: &[Profile]| join(prune(&package, devices).unwrap().dropped().iter().map(|own| &own.name));
    let mut vulkan = devices("vulkan1.2");
    assert_eq!(dropped(&vulkan), "by_device, by_type, by_types");
    assert_eq!(dropped(&devices("vulkan1.2 a100")), "");
    vulkan[0].name = Some("a real one".into());
    assert_eq!(dropped(&vulkan), "cuda, large, by_device, by_limit, by_type, by_types, roomy");

    // `by_limit` keeps an image of `cuda`, which is of no use to this device.
    let error = prune(&package, &devices("dg2")).unwrap_err().to_string();
    assert!(error.starts_with("no code runs on `dg2`"), "{error}");
}

#[test]
fn a_package_that_is_all_in_use_keeps_every_byte() {
    let folder = Folder::new();
    folder.copy(Path::new("../../testing/conformance/kernels/micro"), "");
    let manifest = fs::read_to_string(folder.path("mix.toml")).unwrap().replace("EXT", "comp");
    folder.write("k.toml", manifest + "\n[tvm]\nmod_name = 'model'").write("k.ptx", ptx("sm_80", "k", ""));
    let package = folder.pack(&["k.toml", "k.ptx"]);
    let mut builder = prune(&package, &devices("vulkan1.3 a100")).unwrap().builder().unwrap();
    assert!(builder.compression(Compression::None).to_bytes().unwrap() == folder.bytes(&["k.toml", "k.ptx"]));
    let cuda = prune(&package, &devices("a100")).unwrap();
    assert_eq!(join(cuda.dropped().iter().map(|own| own.kind)), "kernel, microkernel, microkernel");
}

/// Changes text in the index of an uncompressed package that has one page, and renews the hashes over it.
fn rewritten(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Package {
    let field = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let page = field(88)..field(88) + field(96);
    let at = page.start + bytes[page.clone()].windows(old.len()).position(|own| own == old).unwrap();
    bytes[at..at + old.len()].copy_from_slice(new);
    for (covered, at) in [(page, 120), (0..152, 152)] {
        let hash = blake3::hash(&bytes[covered]);
        bytes[at..at + 32].copy_from_slice(hash.as_bytes());
    }
    Package::from_bytes(bytes).unwrap()
}

#[test]
fn what_a_later_release_wrote_is_never_lost() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_90", "k", "")).write("j.ptx", ptx("sm_80", "j", ""));
    folder.manifest("file = 'k.ptx'\nrequire = '10 > 1'\nwhen = 'true || true'\n[tvm]\nmod_name = 'm'");
    let bytes = folder.bytes(&["k.toml", "j.ptx"]);
    // Each pair is a CBOR key and value of one length.
    for (old, new, cause) in [
        (&b"\x67require\x81\x6610 > 1"[..], &b"\x68requires\x81\x65magic"[..], "`magic` for kernel `k`"),
        (b"\x64when\x81\x6ctrue || true", b"\x68requires\x81\x68teleport", "of `k` needs `teleport`"),
        (b"\0tvm", b"\0zzz", "the records under `zzz`"),
    ] {
        let package = rewritten(bytes.clone(), old, new);
        let error = prune(&package, &devices("a100")).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        let shares = package.sizes().unwrap().by_kernel;
        assert_eq!(shares.iter().map(|share| share.stored_bytes).sum::<u64>(), package.stored_bytes());
    }
}

#[test]
fn gpus_go_by_their_usual_names() {
    for (name, target) in
        [("A100", "sm_80"), ("GeForce RTX 4090", "sm_89"), ("b200", "sm_100"), ("dg2", "dg2")]
    {
        assert_eq!(target_named(name).unwrap().to_string(), target);
    }
    assert!(target_named("rtx4091").unwrap_err().contains("`rtx4090`"));
}
