//! Native handles, out and in.

use kernpak::package::Type;
use kernpak::{Backend, Geometry, Ownership, Program, State, cuda, level_zero, vulkan};
use kernpak_conformance::{Outcome, refusal};

use crate::rig::{Rig, assert_has, on_each_backend};

fn raw_module(rig: &Rig, program: &Program) -> kernpak::Result<u64> {
    match rig.backend {
        Backend::Cuda => cuda::raw_module(program, rig.first()).map(|handle| handle as u64),
        Backend::Vulkan => vulkan::raw_module(program, rig.first()),
        _ => level_zero::raw_module(program, rig.first()).map(|handle| handle as u64),
    }
}

/// A program around a handle of the program `basic`.
fn wrap(rig: &Rig, handle: u64, ownership: Ownership) -> kernpak::Result<Program> {
    let (device, il) = (rig.first(), rig.il("basic"));
    // SAFETY: each test keeps the module alive or hands it over, and it was built from `il`.
    unsafe {
        match rig.backend {
            Backend::Cuda => cuda::program_from_raw(device, handle as _, ownership),
            Backend::Vulkan => vulkan::program_from_raw(device, handle, &il, ownership),
            _ => level_zero::program_from_raw(device, handle as _, ownership),
        }
    }
}

fn describe(rig: &Rig, program: &mut Program) -> Outcome {
    // SAFETY: it was built from this.
    Ok(unsafe { program.describe(&rig.il("basic")) }?)
}

#[test]
fn a_module_goes_out_and_is_borrowed_back() {
    on_each_backend(|rig| {
        assert_has(
            refusal(raw_module(rig, &rig.program("basic")?)),
            "cannot give the handle of a program that is IL",
        );
        assert_has(refusal(wrap(rig, 0, Ownership::Borrowed)), "is null");
        let owner = rig.built("basic")?;
        let handle = raw_module(rig, &owner)?;
        let mut guest = wrap(rig, handle, Ownership::Borrowed)?;
        assert_eq!((guest.state(rig.first())?, raw_module(rig, &guest)?), (State::Executable, handle));
        assert!(guest.kernel_names()?.contains(&"sizes"));
        if rig.backend == Backend::LevelZero {
            assert_has(refusal(guest.kernel("sizes")), "give its IL to `describe`");
        }
        describe(rig, &mut guest)?;
        rig.expect_sizes(rig.first(), &guest)?;
        drop(guest);
        rig.first().synchronize()?;
        rig.expect_sizes(rig.first(), &owner)
    });
}

#[test]
fn a_module_can_be_handed_over() {
    on_each_backend(|rig| {
        let maker = rig.built("basic")?;
        let mut owner = wrap(rig, raw_module(rig, &maker)?, Ownership::Owned)?;
        std::mem::forget(maker);
        describe(rig, &mut owner)?;
        let kernel = owner.kernel("sizes")?;
        drop(owner);
        rig.expect(rig.first(), &kernel, Geometry::new().grid([2]).block([1]), &[10101_i32; 2])
    });
}

#[test]
fn a_kernel_goes_out_and_is_borrowed_back() {
    on_each_backend(|rig| {
        let (device, program) = (rig.first(), rig.built("basic")?);
        let owner = program.kernel("sizes")?;
        let slots: [Type; 1] = ["out i32*".parse()?];
        // SAFETY: `owner` outlives the guest, is not launched meanwhile, and takes these slots.
        let guest = unsafe {
            match rig.backend {
                Backend::Cuda => {
                    cuda::kernel_from_raw(device, cuda::raw_function(&owner, device)?, Some(&slots))?
                }
                Backend::LevelZero => level_zero::kernel_from_raw(
                    &program,
                    device,
                    level_zero::raw_kernel(&owner, device)?,
                    Ownership::Borrowed,
                )?,
                // Nothing tells what a pipeline's layout holds, so it only goes out.
                _ => {
                    let handles @ vulkan::RawPipeline { pipeline, layout, .. } =
                        vulkan::raw_pipeline(&owner, device)?;
                    assert!(pipeline != 0 && layout != 0 && vulkan::raw_pipeline(&owner, device)? == handles);
                    return Ok(());
                }
            }
        };
        rig.expect(device, &guest, Geometry::new().grid([2]).block([2]), &[20101_i32; 4])?;
        drop(guest);
        Ok(device.synchronize()?)
    });
}
