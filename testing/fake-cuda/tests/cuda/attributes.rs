//! Clusters, cooperative and dependent launches, and tensor maps.

use kernpak_fake_cuda::TensorMap;

use crate::*;

fn mapped(device: &Device, ty: &str, map: &str) -> Kernel {
    let keys =
        format!("params = ['x: in {ty}']\nargs = [7, {{ tensor_map = 'x', {map} }}]\ngrid = 1\nblock = 1");
    declared(device, "mapped", &keys)
}

#[test]
fn a_cluster_must_divide_the_grid_and_is_opted_in_to_above_eight() {
    on_sm_90(|fake, device, stream| {
        let keys = "params = ['size: i32']\nargs = []\ngrid = [2, 32]\ncluster = [2, 'size']\nblock = 1";
        let clustered = declared(device, "nothing", keys);
        for (size, expected) in [(4, &[][..]), (8, &[(14, 1)]), (8, &[])] {
            clustered.launch(stream, (size,)).unwrap();
            assert_eq!(only_launch(fake).cluster, Some([2, size, 1]));
            let set: Vec<_> =
                calls_of(fake, "cuFuncSetAttribute").iter().map(|args| (args[1], args[2])).collect();
            assert_eq!(set, expected);
        }
        for (size, reason) in [
            (3, "the grid is 32 on axis y, which is not a multiple of the cluster's 3"),
            (16, "the cluster has 32 work-groups, but the limit is 16"),
        ] {
            assert_eq!(
                message(clustered.launch(stream, (size,))),
                format!("no variant of `k` takes this call\n  kernels  {reason}")
            );
        }
    });
}

#[test]
fn a_cluster_that_the_code_fixes_is_used() {
    on_sm_90(|fake, device, stream| {
        let fixed = ptx_package("8.0", "sm_90", "k() .reqnctapercluster 16, 1, 1", "grid = 32\nblock = 1");
        load(device, &fixed).kernel("k").unwrap().launch(stream, ()).unwrap();
        assert_eq!(only_launch(fake).cluster, Some([16, 1, 1]));
    });
}

#[test]
fn a_cooperative_grid_must_be_resident_at_once() {
    on_sm_90(|fake, device, stream| {
        let keys = "params = ['groups: i32']\nargs = []\ngrid = 'groups'\nblock = 512\ncooperative = true";
        let cooperative = declared(device, "nothing", keys);
        cooperative.launch(stream, (16,)).unwrap();
        assert!(only_launch(fake).cooperative);
        assert_eq!(
            message(cooperative.launch(stream, (17,))),
            "the cooperative grid has 17 work-groups, but only 16 can be resident at once"
        );
    });
}

#[test]
fn attributes_combine_and_do_not_carry_over_to_the_next_launch() {
    on_sm_90(|fake, device, stream| {
        for (keys, expected) in [
            ("cluster = 2\ncooperative = true\ndependent = true", (Some([2, 1, 1]), true, true)),
            ("dependent = true", (None, false, true)),
            ("", (None, false, false)),
        ] {
            declared(device, "nothing", &format!("grid = 2\nblock = 1\n{keys}")).launch(stream, ()).unwrap();
            let launch = only_launch(fake);
            assert_eq!((launch.cluster, launch.cooperative, launch.dependent), expected);
        }
    });
}

#[test]
fn a_dependent_launch_waits_its_turn_on_older_devices() {
    on_device(Config::new((13, 0), &[89]), |fake, device, stream| {
        declared(device, "nothing", "grid = 1\nblock = 1\ndependent = true").launch(stream, ()).unwrap();
        assert!(!only_launch(fake).dependent);
    });
}

#[test]
fn a_dependent_launch_waits_its_turn_when_it_reuses_scratch() {
    on_sm_90(|fake, device, stream| {
        let (dependent, x) =
            (kernel(device, &format!("{WITH_SCRATCH}\ndependent = true")), floats(device, 1));
        (0..4).for_each(|_| dependent.launch(stream, (&x, 1 << 19)).unwrap());
        let launches = fake.take_launches();
        let start = words(&launches[0])[1].1;
        assert_eq!(
            launches.iter().map(|launch| (words(launch)[1].1 - start, launch.dependent)).collect::<Vec<_>>(),
            [(0, true), (1 << 19, true), (0, false), (1 << 19, true)]
        );
    });
}

#[test]
fn a_tensor_map_counts_axes_from_the_innermost_and_strides_in_bytes() {
    on_sm_90(|fake, device, stream| {
        let map = "tile = [1, 8, 32], swizzle = 64, l2_promotion = 256, fill_nan = true";
        let whole = device.empty(DType::BF16, &[3, 20, 128]).unwrap();
        let view = whole.narrow(2, 8..108).unwrap();
        mapped(device, "bf16[a, b, c] strides[s, t, 1]", map).launch(stream, (&view,)).unwrap();
        let expected = TensorMap {
            data_type: 9,
            address: address(&whole) + 16,
            shape: vec![100, 20, 3],
            stride_bytes: vec![256, 5120],
            tile: vec![32, 8, 1],
            element_strides: vec![1; 3],
            interleave: 0,
            swizzle: 2,
            l2_promotion: 3,
            fill: 1,
        };
        assert_eq!(only_launch(fake).params, [&[7][..], &expected.bytes()]);
        assert_eq!(fake.take_tensor_maps().pop(), Some(expected));
    });
}

#[test]
fn a_tensor_map_has_the_drivers_number_for_its_element_type() {
    use DType::*;
    on_sm_90(|fake, device, stream| {
        let types =
            [(U8, 0), (I8, 0), (F8E4M3, 0), (U16, 1), (I16, 1), (U32, 2), (I32, 3), (U64, 4), (I64, 5)];
        for (dtype, number) in types.into_iter().chain([(F16, 6), (F32, 7), (F64, 8)]) {
            let x = device.empty(dtype, &[64]).unwrap();
            mapped(device, &format!("{dtype}[n]"), "tile = 16").launch(stream, (&x,)).unwrap();
            let map = fake.take_tensor_maps().remove(0);
            assert_eq!(
                (map.data_type, map.swizzle, map.l2_promotion, map.fill),
                (number, 0, 0, 0),
                "{dtype}"
            );
        }
    });
}

#[test]
fn a_buffer_that_breaks_a_tensor_maps_rule_is_told_which() {
    on_sm_90(|fake, device, stream| {
        let tiled = mapped(device, "f32[m, n] strides[ld, 1]", "tile = [4, 4]");
        let matrix = |columns| device.empty(DType::F32, &[8, columns]).unwrap();
        for (x, rule) in [
            (matrix(8).narrow(1, 1..).unwrap(), "be aligned to 16 bytes"),
            (matrix(7), "have rows a multiple of 16 bytes apart"),
        ] {
            assert_eq!(
                message(tiled.launch(stream, (&x,))),
                format!(
                    "no variant of `k` takes this call\n  kernels  for a tensor map, argument `x` must {rule}"
                )
            );
        }
        assert_eq!(calls_of(fake, "cuTensorMapEncodeTiled").len(), 0);
    });
}

#[test]
fn a_driver_without_tensor_maps_still_runs_other_kernels() {
    with_driver(Config::default(), |fake| {
        fake.hide("cuTensorMapEncodeTiled");
        let device = open(fake, 0);
        let (stream, x) = (device.stream().unwrap(), floats(&device, 16));
        assert_eq!(
            message(mapped(&device, "f32[n]", "tile = 16").launch(&stream, (&x,))),
            "no variant of `k` takes this call\n  \
             kernels  sm_75 ptx: needs cuTensorMapEncodeTiled, which the driver lacks"
        );
        kernel(&device, READ).launch(&stream, (&x,)).unwrap();
        assert_eq!(only_launch(fake).kernel, "one");
    });
}
