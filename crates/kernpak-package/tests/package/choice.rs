use kernpak_package::{Choice, Profile, Version};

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
