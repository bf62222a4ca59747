//! What only a CUDA launch can do.

use kernpak::DType;
use kernpak::package::{Choice, Profile, Version};
use kernpak_conformance::{Needs, Outcome, SLOW, kernel, load, on_each_device, refusal, stepped, suite};

use crate::{assert_contains, counting};

/// This needs no device, so a manifest that would not run is found before a GPU is.
#[test]
fn every_cuda_image_suits_compute_capability_9_0() -> Outcome {
    let profile = Profile::of_target("sm_90".parse()?, Some(Version::new(12, 9)));
    for name in suite().kernel_names()? {
        let choice = Choice::new(&suite().kernel(&name)?, &profile)?;
        let mut for_cuda = choice.verdicts.iter().filter(|verdict| verdict.image.starts_with("sm_"));
        assert!(for_cuda.all(|verdict| verdict.outcome.is_ok()), "{name}\n{choice}");
    }
    Ok(())
}

fn runs_from(needs: Needs, label: &str) {
    on_each_device(needs, |device| {
        let x = device.upload(&counting(100))?;
        load(device, suite())?.variant("step_from", label)?.launch(&device.stream()?, (&x, &x, 1, 0))?;
        assert_eq!(x.read::<u32>()?, Vec::from_iter((0..100).map(|i| 3 * i + 1)));
        Ok(())
    });
}

#[test]
fn a_cubin_alone_runs() {
    runs_from(Needs::SM_90, "cubin");
}

#[test]
fn ptx_alone_runs() {
    runs_from(Needs::CUDA, "ptx");
}

#[test]
fn shared_memory_above_the_default_is_opted_in_to_with_the_static_part_counted() {
    on_each_device(Needs::CUDA, |device| {
        let (sum_words, stream) = (kernel(device, "sum_words")?, device.stream()?);
        let limit = device.info().profile.limits.shared_bytes;
        // The third has less than 48 KiB of dynamic memory, and more with the static.
        for bytes in [1024, 48 << 10, (48 << 10) + 4, 60 << 10, 2048, limit] {
            let (sum, words) = (device.zeros(DType::U32, &[1])?, bytes / 4);
            sum_words.launch(&stream, (&sum, words))?;
            assert_eq!(sum.read::<u32>()?, [(words * (words + 1) / 2) as u32], "{bytes} bytes");
        }
        assert_contains(
            &refusal(sum_words.launch(&stream, (&device.zeros(DType::U32, &[1])?, limit / 4 + 1))),
            &format!("needs {} bytes of shared memory; the device has {limit}", limit + 4),
        );
        Ok(())
    });
}

#[test]
fn a_struct_of_32_000_bytes_goes_by_value() {
    on_each_device(Needs::CUDA, |device| {
        let (unpack, stream) = (kernel(device, "unpack")?, device.stream()?);
        let outputs = [(device.empty(DType::U32, &[8000])?, 3), (device.empty(DType::U32, &[8000])?, 70_001)];
        for (y, factor) in &outputs {
            let table = Vec::from_iter((0..8000_u32).flat_map(|i| (i * factor).to_le_bytes()));
            unpack.launch(&stream, (5, &table[..], y))?;
        }
        for (y, factor) in &outputs {
            assert!(y.read::<u32>()? == Vec::from_iter((0..8000).map(|i| i * factor + 5)), "times {factor}");
        }
        assert_eq!(
            refusal(unpack.launch(&stream, (5, &[0_u8; 8], &outputs[0].0))),
            "argument `table` of `unpack` is a struct of 8 bytes, but the signature says struct[32000]"
        );
        Ok(())
    });
}

#[test]
fn launch_bounds_limit_the_block() {
    on_each_device(Needs::CUDA, |device| {
        let (bounded, stream, y) = (kernel(device, "bounded")?, device.stream()?, device.upload(&[0_u32])?);
        bounded.launch(&stream, (&y, 128))?;
        assert_contains(
            &refusal(bounded.launch(&stream, (&y, 129))),
            "the block has 129 threads, but the limit is 128",
        );
        assert_eq!(y.read::<u32>()?, [128]);
        Ok(())
    });
}

#[test]
fn device_globals_are_shared_within_a_module_and_not_between_modules() {
    on_each_device(Needs::CUDA, |device| {
        let (first, second) = (load(device, suite())?, load(device, suite())?);
        let (stream, y) = (device.stream()?, device.empty(DType::U32, &[3])?);
        let kernels =
            [first.kernel("ticket")?, first.variant("ticket", "special")?, second.kernel("ticket")?];
        for (index, ticket) in kernels.iter().enumerate() {
            ticket.launch(&stream, (&y.slice(index..=index)?,))?;
        }
        assert_eq!(y.read::<u32>()?, [100, 101, 100]);
        Ok(())
    });
}

/// Copies a view of 13 by 70 in tiles of 8 by 32. `source` says which column of a tile lands where.
fn copies_tiles(needs: Needs, label: &str, source: fn(u32, u32) -> u32) {
    on_each_device(needs, |device| {
        let x = device.upload(&counting(15 * 80))?.reshape(&[15, 80])?.slice(1..14)?.narrow(1, 4..74)?;
        let y = device.upload(&[u32::MAX; 16 * 96])?.reshape(&[16, 96])?;
        load(device, suite())?.variant("tiles", label)?.launch(&device.stream()?, (&x, &y))?;
        let expected = (0..16 * 96).map(|index| {
            let (row, column) = (index / 96, index % 96);
            let column = column / 32 * 32 + source(row % 8, column % 32);
            if row < 13 && column < 70 { (row + 1) * 80 + column + 4 } else { 0 }
        });
        assert_eq!(y.read::<u32>()?, Vec::from_iter(expected));
        Ok(())
    });
}

#[test]
fn a_tensor_map_reaches_a_cubin() {
    copies_tiles(Needs::SM_90, "cubin", |_, column| column);
}

#[test]
fn a_tensor_map_reaches_ptx() {
    copies_tiles(Needs::FROM_SM_90, "ptx", |_, column| column);
}

#[test]
fn a_tensor_map_swizzles() {
    // The number of each 16-byte piece of a row is exclusive-ored with that of the row.
    copies_tiles(Needs::FROM_SM_90, "swizzled", |row, column| column ^ (4 * row));
}

#[test]
fn a_view_that_no_tensor_map_describes_is_refused_with_the_rule() {
    on_each_device(Needs::FROM_SM_90, |device| {
        let (tiles, stream) = (kernel(device, "tiles")?, device.stream()?);
        let (x, y) = (device.empty(DType::U32, &[8, 32])?, device.empty(DType::U32, &[8, 32])?);
        let cases = [
            (x.narrow(1, 1..)?, "be aligned to 16 bytes"),
            (x.with_strides(&[8, 30], &[30, 1])?, "have rows a multiple of 16 bytes apart"),
        ];
        for (view, rule) in cases {
            let message = refusal(tiles.launch(&stream, (&view, &y)));
            assert_contains(&message, &format!("for a tensor map, argument `x` must {rule}"));
        }
        Ok(())
    });
}

/// For each work-group, 1 + the index of the next one in its ring of `size`.
pub fn next_in_ring(groups: u32, size: u32) -> Vec<u32> {
    (0..groups).map(|index| index / size * size + (index + 1) % size + 1).collect()
}

#[test]
fn a_cluster_reads_its_neighbours_shared_memory() {
    on_each_device(Needs::FROM_SM_90, |device| {
        let (neighbour, stream, y) =
            (kernel(device, "neighbour")?, device.stream()?, device.empty(DType::U32, &[48])?);
        for size in [2, 1, 3, 8] {
            neighbour.launch(&stream, (&y, size))?;
            assert_eq!(y.read::<u32>()?, next_in_ring(48, size), "clusters of {size}");
        }
        kernel(device, "partner")?.launch(&stream, (&y,))?;
        assert_eq!(y.read::<u32>()?, next_in_ring(48, 2), "the size that the code fixes");
        Ok(())
    });
}

#[test]
fn a_cluster_above_the_portable_size_is_opted_in_to() {
    on_each_device(Needs::SM_90, |device| {
        let y = device.empty(DType::U32, &[48])?;
        kernel(device, "neighbour")?.launch(&device.stream()?, (&y, 16))?;
        assert_eq!(y.read::<u32>()?, next_in_ring(48, 16));
        Ok(())
    });
}

#[test]
fn a_cluster_must_fit_the_device_and_divide_the_grid() {
    on_each_device(Needs::FROM_SM_90, |device| {
        let (neighbour, stream, y) =
            (kernel(device, "neighbour")?, device.stream()?, device.empty(DType::U32, &[7])?);
        let (uneven, limit) = (
            "the grid is 7 on axis x, which is not a multiple of the cluster's 2",
            device.info().profile.limits.cluster,
        );
        assert_contains(&refusal(neighbour.launch(&stream, (&y, 2))), uneven);
        assert_contains(&refusal(kernel(device, "partner")?.launch(&stream, (&y,))), uneven);
        assert_contains(
            &refusal(neighbour.launch(&stream, (&y, limit + 1))),
            &format!("the cluster is {} on axis x, but the limit is {limit}", limit + 1),
        );
        Ok(())
    });
}

#[test]
fn a_cooperative_grid_synchronizes() {
    on_each_device(Needs::CUDA.alone(), |device| {
        let groups = device.info().profile.multiprocessors.ok_or("no count of multiprocessors")?;
        let y = device.empty(DType::U32, &[groups as usize])?;
        kernel(device, "pass_round")?.launch(&device.stream()?, (&y, SLOW))?;
        assert_eq!(y.read::<u32>()?, next_in_ring(groups, groups));
        Ok(())
    });
}

/// `cuda_graphs` shows that these launches are marked as dependent.
#[test]
fn dependent_launches_see_the_results_before_them() {
    on_each_device(Needs::FROM_SM_90, |device| {
        let (eager, step, stream) =
            (kernel(device, "eager_step")?, kernel(device, "step")?, device.stream()?);
        let x = device.upload(&[1_u32; 200])?;
        for add in 0..30 {
            let kernel = if add % 10 == 5 { &step } else { &eager };
            kernel.launch(&stream, (&x, &x, add, if add % 3 == 0 { SLOW } else { 0 }))?;
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, 0..30); 200]);
        Ok(())
    });
}
