//! Tests that make a CUDA call fail on purpose. Leave them out under compute-sanitizer, which
//! reports each such call.

use kernpak::{DType, Error, Geometry};
use kernpak_conformance::{Needs, kernel, load, on_each_device, refusal, suite};

use crate::assert_contains;
use crate::cuda_launches::next_in_ring;

#[test]
fn more_than_a_cuda_device_has_is_out_of_memory() {
    on_each_device(Needs::CUDA, crate::buffers::runs_out_of_memory);
}

#[test]
fn ptx_that_the_driver_refuses_gives_way_to_the_next_variant() {
    on_each_device(Needs::CUDA, |device| {
        let (module, stream, x) = (load(device, suite())?, device.stream()?, device.upload(&[1_u32])?);
        let (step, args) = (module.kernel("step_after_refusal")?, (&x, &x, 2, 0));
        step.launch(&stream, args)?;
        step.launch(&stream, args)?;
        assert_eq!(x.read::<u32>()?, [17]);
        assert_eq!(step.variant_for(&stream, &Geometry::new(), args)?, "sound");

        let message = refusal(module.variant("step_after_refusal", "refused")?.launch(&stream, args));
        assert_contains(&message, "sm_75 ptx: the driver refused it with CUDA_ERROR_INVALID_PTX");
        assert_contains(&message, "frobnicate");
        Ok(())
    });
}

#[test]
fn preloading_fails_only_if_every_variant_is_refused() {
    on_each_device(Needs::CUDA, |device| {
        let module = load(device, suite())?;
        module.preload()?;
        let refused = module.variant("step_after_refusal", "refused")?.preload();
        assert!(matches!(refused, Err(Error::NoVariant { .. })), "{refused:?}");
        Ok(())
    });
}

#[test]
fn a_cooperative_grid_that_cannot_be_resident_is_refused_with_the_most_that_can() {
    on_each_device(Needs::CUDA.alone(), |device| {
        let (pass_round, stream) = (kernel(device, "pass_round")?, device.stream()?);
        let y = device.empty(DType::U32, &[60_000])?;
        let message = refusal(pass_round.launch(&stream, (&y, 0)));
        let most = message
            .strip_prefix("the cooperative grid has 60000 work-groups, but only ")
            .and_then(|rest| rest.strip_suffix(" can be resident at once")?.parse::<u32>().ok());
        let most = most.ok_or(message)?;
        assert_contains(
            &refusal(pass_round.launch(&stream, (&y.slice(..=most as usize)?, 0))),
            "can be resident",
        );
        let y = y.slice(..most as usize)?;
        pass_round.launch(&stream, (&y, 100))?;
        assert_eq!(y.read::<u32>()?, next_in_ring(most, most));
        Ok(())
    });
}
