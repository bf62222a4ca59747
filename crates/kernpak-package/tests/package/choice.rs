use kernpak_package::{Choice, DType, Library, Profile, SpecConstant, Version};

use super::*;

fn profile(target: &str) -> Profile {
    Profile::of_target(target.parse().unwrap(), None)
}

fn outcome(variant: Variant, device: &Profile) -> Result<(), String> {
    Choice::new(&kernel("k", &[], vec![variant]), device).unwrap().verdicts.remove(0).outcome.map(|_| ())
}

#[test]
fn architecture_rules_are_nvidias() {
    let devices = "sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_101 sm_103 sm_110 sm_120 sm_121";
    for (built, expected) in [
        ("sm_80", "sm_80 sm_86 sm_89"),
        ("sm_86", "sm_86 sm_89"),
        ("sm_90a", "sm_90"),
        ("compute_90a", "sm_90"),
        ("sm_100a", "sm_100"),
        ("sm_100f", "sm_100 sm_103"),
        ("compute_100f", "sm_100 sm_103"),
        ("sm_103f", "sm_103"),
        ("compute_120f", "sm_120 sm_121"),
        ("compute_103", "sm_103 sm_110 sm_120 sm_121"),
        ("vulkan1.0", ""),
    ] {
        let runs = |device: &&str| outcome(variant("v", &[built]), &profile(device)).is_ok();
        assert_eq!(devices.split(' ').filter(runs).collect::<Vec<_>>().join(" "), expected, "{built}");
    }
}

#[test]
fn the_closest_cubin_comes_first_and_then_the_highest_ptx() {
    let fat = variant("fat", &["compute_75", "sm_80", "compute_86", "sm_86", "sm_90", "compute_90"]);
    let choice = Choice::new(&kernel("k", &[], vec![fat]), &profile("sm_89")).unwrap();
    let fitting: Vec<_> = choice.verdicts.iter().filter(|v| v.outcome.is_ok()).map(|v| &v.image).collect();
    assert_eq!(fitting, ["sm_86 cubin", "sm_80 cubin", "sm_86 ptx", "sm_75 ptx"]);
}

#[test]
fn reasons_give_both_numbers() {
    let (mut big, mut new) = (variant("matmul_big", &["sm_80"]), variant("new", &["compute_80"]));
    big.code[0].entry.needs.shared_bytes = 1024;
    big.shared = Some(expr("127 * 1024"));
    new.code[0].entry.needs.isa = Some(Version::new(9, 4));
    new.code[0].entry.needs.driver = Some(Version::new(13, 4));
    let kernel = kernel("matmul", &[], vec![big, variant("matmul_tma", &["sm_90a"]), new]);
    let device = Profile::of_target("sm_86".parse().unwrap(), Some(Version::new(12, 4)));
    assert_eq!(device.to_string(), "sm_86 with a CUDA 12.4 driver");
    assert_eq!(
        Choice::new(&kernel, &device).unwrap().to_string(),
        "  matmul_big  sm_80 cubin   needs 131072 bytes of shared memory; the device has 101376\n  \
           matmul_tma  sm_90a cubin  runs only on compute capability 9.0\n  \
           new         sm_80 ptx     is PTX 9.4, which needs a CUDA 13.4 driver; this one is 12.4"
    );
}

#[test]
fn a_shader_needs_its_version_features_and_subgroups() {
    let mut device = profile("vulkan1.2");
    (device.features, device.subgroup_sizes) = (Some(["Int64".into()].into()), vec![8, 16]);
    let edited = |target, edit: fn(&mut Variant)| {
        let mut variant = variant("v", &[target]);
        edit(&mut variant);
        outcome(variant, &device).unwrap_err()
    };
    assert_eq!(edited("vulkan1.3", |_| {}), "needs Vulkan 1.3; the device has 1.2");
    assert_eq!(
        edited("vulkan1.1", |v| v.code[0].entry.needs.features = ["Float16".into(), "Int64".into()].into()),
        "needs Float16, which the device lacks"
    );
    assert_eq!(
        edited("vulkan1.1", |v| v.subgroup_size = Some(32)),
        "needs subgroups of 32; the device has 8, 16"
    );
}

#[test]
fn a_guard_on_the_device_is_decided_without_a_call() {
    let guarded = |guard| {
        let mut variant = variant("v", &["compute_75"]);
        variant.when = vec![expr(guard)];
        variant
    };
    let mut device = profile("sm_86");
    assert_eq!(
        outcome(guarded("device.compute_capability >= 90"), &device).unwrap_err(),
        "needs `device.compute_capability >= 90`"
    );
    // A bare target says nothing of the count, but a product must.
    assert_eq!(outcome(guarded("device.multiprocessors > 100"), &device), Ok(()));
    device.name = Some("a product".into());
    assert_eq!(
        outcome(guarded("device.multiprocessors > 100"), &device).unwrap_err(),
        "needs `device.multiprocessors`, which the device does not report"
    );
}

#[test]
fn distinct_variants_are_ambiguous_only_where_two_fit() {
    let mut kernel = kernel("k", &[], vec![variant("a", &["sm_80"]), variant("b", &["sm_86", "compute_86"])]);
    kernel.variants.iter_mut().for_each(|variant| variant.distinct = true);
    let ambiguous = |target| Choice::new(&kernel, &profile(target)).unwrap().ambiguous(&kernel).join(" ");
    assert_eq!([ambiguous("sm_80"), ambiguous("sm_89"), ambiguous("sm_90")], ["", "a b", ""]);
}

/// The images that fit, best first, each with the position of the image that it takes from each library.
fn fitting(variant: Variant, device: &Profile) -> Vec<String> {
    let verdicts = Choice::new(&kernel("k", &[], vec![variant]), device).unwrap().verdicts;
    verdicts
        .iter()
        .filter_map(|v| Some(format!("{} {:?}", v.image, v.outcome.as_ref().ok()?.libraries)))
        .collect()
}

fn linked(own: &[&str], library: &[&str]) -> Variant {
    let mut variant = variant("v", own);
    variant.libraries.push(Library::new("math", library.iter().map(|target| code(target)).collect()));
    variant
}

#[test]
fn a_zebin_wins_on_its_own_product_and_is_a_last_resort_on_an_unknown_one() {
    let all = || variant("v", &["spirv64", "dg2"]);
    assert_eq!(fitting(all(), &profile("dg2")), ["dg2 zebin []", "spirv64 spirv []"]);
    assert_eq!(outcome(variant("v", &["dg2"]), &profile("tgllp")).unwrap_err(), "runs only on dg2");
    let mut unknown = profile("spirv64");
    assert_eq!(fitting(all(), &unknown), ["spirv64 spirv []"]);
    unknown.vendor = Some(0x8086);
    assert_eq!(fitting(all(), &unknown), ["spirv64 spirv []", "dg2 zebin []"]);
    assert_eq!(outcome(all(), &profile("vulkan1.3")).unwrap_err(), "is for the level-zero back end");
}

#[test]
fn kernel_spirv_needs_its_version() {
    let (mut new, mut device) = (variant("v", &["spirv64"]), profile("dg2"));
    (new.code[0].entry.needs.isa, device.spirv) = (Some(Version::new(1, 4)), Some(Version::new(1, 2)));
    assert_eq!(outcome(new, &device).unwrap_err(), "is SPIR-V 1.4; the driver takes up to 1.2");
}

#[test]
fn lto_ir_comes_first_only_where_there_is_a_link() {
    let (all, device) = (["sm_90", "compute_80", "lto_90"], profile("sm_90"));
    assert_eq!(fitting(variant("v", &all), &device), ["sm_90 cubin []", "sm_80 ptx []", "sm_90 ltoir []"]);
    assert_eq!(fitting(linked(&all, &all), &device), ["sm_90 ltoir [2]", "sm_90 cubin [0]", "sm_80 ptx [1]"]);
}

#[test]
fn a_library_must_have_an_image_for_the_device() {
    assert_eq!(fitting(linked(&["sm_80"], &["sm_90", "compute_75"]), &profile("sm_86")), ["sm_80 cubin [1]"]);
    assert_eq!(
        outcome(linked(&["compute_80"], &["compute_90"]), &profile("sm_86")).unwrap_err(),
        "needs the library `math`, which needs compute capability 9.0 or later"
    );
    assert_eq!(fitting(linked(&["dg2", "spirv64"], &["spirv64"]), &profile("dg2")), ["spirv64 spirv [0]"]);
    let (mut wide, mut device) = (linked(&["spirv64"], &["spirv64"]), profile("dg2"));
    (wide.libraries[0].code[0].entry.needs.features, device.features) =
        (["Float64".into()].into(), Some([].into()));
    assert_eq!(
        outcome(wide, &device).unwrap_err(),
        "needs the library `math`, which needs Float64, which the device lacks"
    );
}

#[test]
fn an_image_that_cannot_take_a_constant_is_passed_over() {
    let mut both = variant("v", &["sm_90", "compute_80"]);
    both.code[1].entry.spec_constants.push(SpecConstant::new(3, None, DType::I32));
    both.spec.insert(3, expr("32"));
    assert_eq!(
        outcome(both.clone(), &profile("sm_90")).unwrap_err(),
        "cannot be given specialization constant 3"
    );
    assert_eq!(fitting(both, &profile("sm_90")), ["sm_80 ptx []"]);
}

#[test]
fn a_block_from_the_device_is_held_to_the_codes_limits() {
    let mut wide = variant("v", &["spirv64"]);
    (wide.block, wide.code[0].entry.max_block) = (Some(parsed(&["device.max_threads"])), Some([256, 1, 1]));
    assert_eq!(
        outcome(wide, &profile("dg2")).unwrap_err(),
        "block is [1024, 1, 1], but the code allows at most [256, 1, 1]"
    );
    let mut fixed = variant("v", &["spirv64"]);
    fixed.code[0].entry.subgroup_size = Some(64);
    assert_eq!(
        outcome(fixed, &profile("dg2")).unwrap_err(),
        "needs subgroups of 64; the device has 8, 16, 32"
    );
}
