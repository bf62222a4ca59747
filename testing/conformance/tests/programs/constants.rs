//! Specialization constants.

use kernpak::{Backend, DType, Geometry, Metadata, Program};
use kernpak_conformance::refusal;

use crate::rig::{assert_has, from_binaries, on_each_backend, reloaded};

#[test]
fn unset_constants_keep_their_defaults() {
    on_each_backend(|rig| {
        let program = rig.built("constants")?;
        let declared: Vec<_> =
            program.constants().iter().map(|constant| (constant.id, constant.dtype.bytes())).collect();
        assert_eq!(declared, [(1, 4), (2, 4), (3, 8), (4, 1)]);
        assert_eq!(program.constants()[1].dtype, DType::F32);
        rig.expect_constants(&program, [7, 15, 9, 0])
    });
}

#[test]
fn values_are_copied_when_they_are_set_and_the_last_wins() {
    on_each_backend(|rig| {
        let mut program = rig.program("constants")?;
        program.set_constant("1", 5)?;
        let mut bytes = (-11_i32).to_le_bytes();
        program.set_constant_bytes("1", &bytes)?;
        bytes.fill(0);
        // llvm-spirv gives constants no names.
        program.set_constant(if rig.backend == Backend::LevelZero { "2" } else { "SCALE" }, 0.25)?;
        program.set_constant("3", 1_i64 << 40)?;
        program.set_constant("4", true)?;
        program.build()?;
        rig.expect_constants(&program, [-11, 2, 1 << 40, 1])?;
        rig.expect_constants(&reloaded(&program)?, [-11, 2, 1 << 40, 1])
    });
}

#[test]
fn a_wrong_id_size_or_value_is_refused_at_once() {
    on_each_backend(|rig| {
        let mut program = rig.program("constants")?;
        assert_has(
            refusal(program.set_constant("99", 1)),
            "the program has no specialization constant `99`; it has ",
        );
        assert_has(refusal(program.set_constant_bytes("3", &[0; 4])), "has 8 bytes, not 4");
        assert_has(refusal(program.set_constant_bytes("1", &[])), "has 4 bytes, not 0");
        let unsigned = rig.program("constants")?.set_constant("1", u32::MAX);
        assert_eq!(unsigned.is_ok(), rig.backend == Backend::LevelZero);
        assert_has(refusal(program.set_constant("1", 0.5)), "which cannot be 0.5");
        assert_has(refusal(program.set_constant("1", 1_i64 << 40)), "which cannot be 1099511627776");
        program.build()?;
        assert_has(
            refusal(program.set_constant("1", 1)),
            "cannot set a constant of a program that is executable",
        );
        rig.expect_constants(&program, [7, 15, 9, 0])
    });
}

#[test]
fn an_object_brings_its_constants_to_a_link() {
    on_each_backend(|rig| {
        let mut object = rig.program("constants")?;
        object.set_constant("1", 21)?;
        object.compile()?;
        let mut linked = Program::from_objects(&[&rig.compiled("exporter")?, &object])?;
        linked.link()?;
        rig.expect_constants(&linked, [21, 15, 9, 0])
    });
}

#[test]
fn a_shaders_constants_can_size_its_work_groups() {
    on_each_backend(|rig| {
        if rig.backend != Backend::Vulkan {
            return Ok(());
        }
        let mut program = rig.program("basic")?;
        program.set_constant("10", 8)?;
        program.build()?;
        let overruled = program.add_metadata(&Metadata::new().required_block("sizes", [4, 1, 1]));
        assert_has(refusal(overruled), "but the code was compiled for [8, 1, 1]");
        let native = || -> kernpak::Result<Program> {
            let mut again = from_binaries(program.context(), &[program.native_binary(rig.first())?])?;
            again.build().map(|()| again)
        };
        let mut described = native()?;
        // SAFETY: it was built from this.
        unsafe { described.describe(&rig.il("basic")) }?;
        for program in [reloaded(&program)?, native()?, described, program] {
            rig.expect(
                rig.first(),
                &program.kernel("sizes")?,
                Geometry::new().threads([16]),
                &[80101_i32; 16],
            )?;
        }
        Ok(())
    });
}
