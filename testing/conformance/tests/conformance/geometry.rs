//! Grids, blocks and their limits.

use kernpak::{DType, Device, Geometry, Kernel, KernelOptions};
use kernpak_conformance::{Needs, Outcome, kernel, load, on_each_device, pack, refusal, suite};

use crate::assert_contains;

const AXES: [char; 3] = ['x', 'y', 'z'];

/// The threads that ran, the grid and the block.
fn count(device: &Device, census: &Kernel, [x, y, z]: [i64; 3]) -> kernpak::Result<Vec<u32>> {
    let seen = device.zeros(DType::U32, &[7])?;
    census.launch(&device.stream()?, (&seen, x, y, z))?;
    seen.read()
}

fn census_with_block(device: &Device, block: [u32; 3]) -> kernpak::Result<Kernel> {
    // SAFETY: `census` works with any block.
    unsafe { load(device, suite())?.kernel_with("census", &KernelOptions::new().block(&block)) }
}

fn on_axis<T: Copy + From<u8>>(axis: usize, size: T) -> [T; 3] {
    std::array::from_fn(|index| if index == axis { size } else { 1.into() })
}

#[test]
fn every_axis_of_the_grid_and_the_block_arrives() {
    on_each_device(Needs::BASELINE, |device| {
        assert_eq!(count(device, &kernel(device, "census")?, [3, 4, 5])?, [120, 3, 4, 5, 2, 1, 1]);
        assert_eq!(
            count(device, &census_with_block(device, [5, 3, 2])?, [1, 7, 1])?,
            [210, 1, 7, 1, 5, 3, 2]
        );
        Ok(())
    });
}

#[test]
fn an_empty_grid_launches_nothing() {
    on_each_device(Needs::BASELINE, |device| {
        let census = kernel(device, "census")?;
        for grid in [[0, 1, 1], [1, 0, 1], [1, 1, 0], [0, i64::MAX, 1]] {
            assert_eq!(count(device, &census, grid)?, [0; 7], "{grid:?}");
        }
        Ok(())
    });
}

#[test]
fn a_grid_may_reach_its_limit_and_no_further() {
    on_each_device(Needs::BASELINE, |device| {
        let census = kernel(device, "census")?;
        let refused =
            |problem| format!("no variant of `census` takes this call\n  {}  {problem}", device.backend());
        for (axis, name) in AXES.into_iter().enumerate() {
            let limit = i64::from(device.info().profile.limits.grid[axis]);
            let size = limit.min(70_000);
            let expected = [&[2 * size as u32][..], &on_axis(axis, size as u32), &[2, 1, 1]].concat();
            assert_eq!(count(device, &census, on_axis(axis, size))?, expected);
            // The second would pass for 1 if it were narrowed first.
            for size in [limit + 1, (1 << 32) + 1] {
                let problem = format!("the grid is {size} on axis {name}, but the limit is {limit}");
                assert_eq!(refusal(count(device, &census, on_axis(axis, size))), refused(problem));
            }
            let problem = format!("the grid is -1 on axis {name}, but the least is 0");
            assert_eq!(refusal(count(device, &census, on_axis(axis, -1))), refused(problem));
        }
        Ok(())
    });
}

#[test]
fn a_block_may_reach_its_limits_and_no_further() {
    on_each_device(Needs::BASELINE, |device| {
        let limits = &device.info().profile.limits;
        for (axis, name) in AXES.into_iter().enumerate() {
            let (limit, size) = (limits.block[axis], limits.block[axis].min(limits.threads));
            let seen = count(device, &census_with_block(device, on_axis(axis, size))?, [1; 3])?;
            assert_eq!(seen, [&[size, 1, 1, 1][..], &on_axis(axis, size)].concat());
            assert_contains(
                &refusal(census_with_block(device, on_axis(axis, limit + 1))),
                &format!("needs {} threads on axis {name} of a block; the device has {limit}", limit + 1),
            );
        }
        let rows = limits.threads / 64 + 1;
        assert_contains(
            &refusal(census_with_block(device, [64, rows, 1])),
            &format!("needs {} threads in a block; the device has {}", 64 * rows, limits.threads),
        );
        Ok(())
    });
}

#[test]
fn a_contract_without_a_grid_takes_it_from_an_unchecked_launch() -> Outcome {
    let package = pack(
        r#"[kernel.census]
        params = ["seen: inout u32*"]
        variant = [
            { file = "cuda/portable.fatbin" },
            { file = "vulkan/census.spv", block = 4 },
            { file = "level-zero/portable.spv" },
        ]"#,
    )?;
    on_each_device(Needs::BASELINE, |device| {
        let (census, stream) = (load(device, &package)?.kernel("census")?, device.stream()?);
        let seen = device.zeros(DType::U32, &[7])?;
        assert_eq!(
            refusal(census.launch(&stream, (&seen,))),
            "the contract of `census` does not give the size of `seen`; complete it, or use `launch_unchecked`"
        );
        // SAFETY: `census` touches seven words, whatever its geometry.
        let launch = |geometry| unsafe { census.launch_unchecked(&stream, &geometry, (&seen,)) };
        assert_contains(
            &refusal(launch(Geometry::new())),
            "has no grid in its contract, so the launch must give one",
        );
        let limit = device.info().profile.limits.block[2];
        assert_contains(
            &refusal(launch(Geometry::new().grid([1]).block([1, 1, limit + 1]))),
            &format!("the block is {} on axis z, but the limit is {limit}", limit + 1),
        );
        launch(Geometry::new().threads([9, 2]).block([4]))?;
        assert_eq!(seen.read::<u32>()?, [24, 3, 2, 1, 4, 1, 1]);
        Ok(())
    });
    Ok(())
}
