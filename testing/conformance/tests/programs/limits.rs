//! Kernel queries, and the sizes that a launch may and does get.

use kernpak::{Backend, Geometry, Kernel, Metadata, TaggedValue};
use kernpak_conformance::{Outcome, refusal};

use crate::rig::{Rig, assert_has, on_each_backend};

fn sizes_with(rig: &Rig, metadata: Metadata) -> Outcome<Kernel> {
    let mut program = rig.program("basic")?;
    program.add_metadata(&metadata)?;
    program.build()?;
    Ok(program.kernel("sizes")?)
}

fn tagged_size(tag: &str, axes: &[u32]) -> Outcome<Metadata> {
    let bytes: Vec<u8> = [0, 0].iter().chain(axes).flat_map(|word| word.to_le_bytes()).collect();
    Ok(Metadata::new().tagged(&format!("sizes@{tag}"), TaggedValue::Bytes(&bytes))?)
}

#[test]
fn a_kernel_tells_what_it_uses() {
    on_each_backend(|rig| {
        let (device, kernel) = (rig.first(), rig.built("reverse")?.kernel("reverse")?);
        let info = kernel.info(device)?;
        assert_eq!((kernel.name(), info.symbol.as_str(), kernel.params().len()), ("reverse", "reverse", 1));
        assert!(info.shared_bytes >= 256 && info.subgroup_size.is_some_and(u32::is_power_of_two), "{info:?}");
        let resident = kernel.resident_groups(device, [64, 1, 1], 0)?;
        match rig.backend {
            // `__launch_bounds__` is a maximum.
            Backend::Cuda => {
                assert_eq!((info.required_block, info.max_threads, info.local_bytes), (None, 64, Some(0)));
                assert!(
                    info.registers > Some(0) && resident >= device.info().profile.multiprocessors,
                    "{info:?}"
                );
            }
            Backend::Vulkan => {
                assert_eq!((info.required_block, info.registers, resident), (Some([64, 1, 1]), None, None))
            }
            _ => {
                assert_eq!(info.required_block, Some([64, 1, 1]));
                assert!(resident > Some(0), "{resident:?}");
                assert!(info.local_bytes.is_some() && info.spill_bytes.is_some(), "{info:?}");
            }
        }
        assert_has(refusal(kernel.resident_groups(device, [0, 1, 1], 0)), "threads, not [0, 1, 1]");
        assert_has(refusal(kernel.info(rig.second())), "is not loaded on");
        Ok(())
    });
}

#[test]
fn the_codes_own_limit_is_enforced() {
    on_each_backend(|rig| {
        let kernel = rig.built("reverse")?.kernel("reverse")?;
        assert_eq!(kernel.suggest_block(rig.first(), [4096])?, [64, 1, 1]);
        let wanted = if rig.backend == Backend::Cuda {
            "the limit is 64"
        } else {
            "the code was built for [64, 1, 1]"
        };
        assert_has(rig.refusal(&kernel, Geometry::new().grid([1]).block([128]))?, wanted);

        let (values, stream) = (rig.first().upload(&(0..64).collect::<Vec<i32>>())?, rig.first().stream()?);
        // SAFETY: it reverses 64 values.
        unsafe { kernel.launch_unchecked(&stream, &Geometry::new().threads([64]), (&values,)) }?;
        assert!(!rig.computes || values.read::<i32>()?.into_iter().eq((0..64).rev()));
        Ok(())
    });
}

#[test]
fn a_required_size_is_chosen_accepted_and_enforced() {
    on_each_backend(|rig| {
        let kernel = sizes_with(rig, tagged_size("reqd_work_group_size", &[8, 4])?)?;
        let (device, all) = (rig.first(), Geometry::new().threads([16, 8]));
        assert_eq!(
            (kernel.info(device)?.required_block, kernel.suggest_block(device, [64, 64])?),
            (Some([8, 4, 1]), [8, 4, 1])
        );
        rig.expect(device, &kernel, all, &[80401_i32; 128])?;
        rig.expect(device, &kernel, all.block([8, 4]), &[80401_i32; 128])?;
        assert_has(
            rig.refusal(&kernel, all.block([4, 8]))?,
            "the block is [4, 8, 1], but the code was built for [8, 4, 1]",
        );
        Ok(())
    });
}

#[test]
fn a_chosen_size_divides_the_grid_and_obeys_each_maximum() {
    on_each_backend(|rig| {
        let limited = tagged_size("max_work_group_size", &[8, 4, 2])?
            .tagged("sizes@max_linear_work_group_size", TaggedValue::Integer(24))?;
        let (device, kernel, free) =
            (rig.first(), sizes_with(rig, limited)?, sizes_with(rig, Metadata::new())?);
        let info = kernel.info(device)?;
        assert_eq!((info.max_block, info.max_threads), ([8, 4, 2], 24));
        // A pipeline has one size, so there is nothing to choose.
        if rig.backend == Backend::Vulkan {
            assert_eq!(kernel.suggest_block(device, [12, 12])?, [1, 1, 1]);
            return Ok(());
        }
        for (threads, block) in [
            ([64, 1, 1], [8, 1, 1]),
            ([12, 12, 1], [6, 4, 1]),
            ([16, 16, 4], [8, 2, 1]),
            ([11, 3, 6], [1, 3, 2]),
        ] {
            assert_eq!(kernel.suggest_block(device, threads)?, block);
            let digits = (block[0] * 10000 + block[1] * 100 + block[2]) as i32;
            let expected = vec![digits; threads.iter().product::<u64>() as usize];
            rig.expect(device, &kernel, Geometry::new().threads(threads), &expected)?;
        }
        assert_has(
            rig.refusal(&kernel, Geometry::new().grid([1]).block([16]))?,
            "is 16 on axis x, but the limit is 8",
        );
        assert_has(
            rig.refusal(&kernel, Geometry::new().grid([1]).block([8, 4]))?,
            "has 32 threads, but the limit is 24",
        );

        assert_eq!(free.info(device)?.required_block, None);
        assert!(free.suggest_block(device, [1 << 20])?[0] >= 64);
        assert_has(rig.refusal(&free, Geometry::new().grid([1]).block([0]))?, "the block is 0 on axis x");
        assert_has(rig.refusal(&free, Geometry::new().grid([1]))?, "has no block size");
        rig.expect::<i32>(device, &free, Geometry::new().threads([0]), &[0])
    });
}

#[test]
fn metadata_that_cannot_hold_is_refused() {
    on_each_backend(|rig| {
        let mut program = rig.built("reverse")?;
        let message = refusal(program.add_metadata(&Metadata::new().required_block("reverse", [128, 1, 1])));
        assert!(message.starts_with("in the metadata of `reverse`, ") && message.contains("64"), "{message}");
        assert_eq!(program.kernel("reverse")?.suggest_block(rig.first(), [64])?, [64, 1, 1]);
        assert!(tagged_size("reqd_work_group_size", &[1, 1, 1, 1]).is_err());

        let odd = Metadata::new().tagged("reverse@reqd_sub_group_size", TaggedValue::Integer(1 << 10))?;
        program.add_metadata(&odd)?;
        assert_has(refusal(program.kernel("reverse")), "needs subgroups of 1024");
        Ok(())
    });
}

#[test]
fn metadata_for_a_kernel_that_is_not_there_is_refused() {
    on_each_backend(|rig| {
        for mut program in [rig.program("basic")?, rig.compiled("basic")?, rig.built("basic")?] {
            assert_eq!(
                refusal(program.add_metadata(&Metadata::new().max_threads("sises", 8))),
                "the metadata limits `sises`, which is no kernel's symbol; did you mean `sizes`?"
            );
        }
        Ok(())
    });
}
