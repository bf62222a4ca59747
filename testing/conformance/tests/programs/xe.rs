//! Intel's driver and a zebin with a microkernel spliced in, on a simulated dg2, which computes nothing.

use std::process::Command;

use kernpak::micro::{self, Fragment, Interface, Language, Microkernel, Protocol, Registers, Source};
use kernpak::{Backend, Cache, Context, DType, Geometry};
use kernpak_conformance::process::{rerun, role};
use kernpak_conformance::{Outcome, refusal, skip};

use crate::rig::{assert_has, from_binaries};

const GEMM: &str = include_str!("../../../../examples/micro/xe/gemm_dg2.asm");
const HOST: &str = "gemm_attributes kernel void host(global float *out, global const half *a, int k) {
  gemm_c_type c;
  gemm(a, k, a, k, &c, 16, 8, k, 0, 0, 0, 0, 0);
  for (int at = 0; at < gemm_c_values; at++) out[8 * at + gemm_lane] = c.x[at];
}";

fn gemm(bytes: &[u8]) -> Outcome<Microkernel> {
    let settings = Protocol::gemm().settings.into_iter().zip([16, 8, 16, 8, 1, 1, 1, 0, 1, 1]).collect();
    let types = [("a", DType::F16), ("b", DType::F16), ("c", DType::F32)].map(|(name, ty)| (name.into(), ty));
    let mut interface = Interface::new(Protocol::gemm(), [].into(), &types.into(), settings, 8)?;
    interface.args[4].tile.as_mut().expect("`c`").block = vec![8, 8];
    let mut gemm = Microkernel::new("gemm", interface);
    let integers = "lda ldb m n k i0 j0 h0 local_id_m local_id_n".split(' ').zip((48..).step_by(4));
    let runs = integers.map(|(name, offset)| (name, offset, 4)).chain([
        ("a", 32, 8),
        ("b", 40, 8),
        ("c", 2048, 512),
    ]);
    gemm.locations =
        runs.map(|(name, offset, bytes)| (name.into(), vec![Registers { offset, bytes }])).collect();
    micro::scan(&mut gemm, Source::Xe { bytes, target: "dg2".parse()? })?;
    Ok(gemm)
}

fn compile(source: &str) -> Outcome<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("host.cl"), source)?;
    let arguments =
        "compile -file host.cl -device dg2 --format zebin -output host -output_no_suffix -options";
    let options = "-cl-std=CL2.0 -cl-kernel-arg-info";
    let said = Command::new("ocloc").args(arguments.split(' ')).arg(options).current_dir(&folder).output()?;
    assert!(said.status.success(), "{said:?}");
    Ok(std::fs::read(folder.path().join("host"))?)
}

#[test]
fn the_driver_takes_a_spliced_zebin_and_refuses_an_unfused_one() -> Outcome {
    if std::env::var("KERNPAK_TEST_LEVEL_ZERO").as_deref() != Ok("simulated") {
        skip("a spliced zebin", "it needs Intel's driver with simulated devices");
        return Ok(());
    }
    if role().is_none() {
        // Without slices, subslices and EUs, the simulated dg2 has room for no work-group.
        let ended = rerun("dg2", &[("ProductFamilyOverride", "dg2"), ("HardwareInfoOverride", "2x4x16")])?;
        assert!(ended.status.success(), "{ended}");
        return Ok(());
    }
    let bytes = micro::assemble_xe(GEMM, "dg2".parse()?)?;
    let gemm = gemm(&bytes)?;
    let host = compile(&(micro::shim(&[("gemm", &gemm)], Language::OpenCl)? + HOST))?;
    let fused = micro::fuse(&host, &[Fragment::new(&gemm, &bytes)?])?;

    let device = Context::open(Backend::LevelZero)?.devices()[0].clone();
    let context = Context::new([device.clone()])?.with_cache(Cache::disabled());
    let load = |zebin: &Vec<u8>| {
        let mut program = from_binaries(&context, std::slice::from_ref(zebin))?;
        program.build().map(|()| program)
    };
    let program = load(&fused)?;
    assert!(program.native_binary(&device)? == fused, "the driver built other code");
    let (out, a) = (device.zeros(DType::F32, &[128])?, device.zeros(DType::F16, &[256])?);
    let (stream, geometry) = (device.stream()?, Geometry::new().grid([1]).block([8]));
    // SAFETY: `out` holds a tile, and `a` 16 rows of 16.
    unsafe { program.kernel("host")?.launch_unchecked(&stream, &geometry, (&out, &a, 16_i32)) }?;
    stream.synchronize()?;

    assert_has(refusal(load(&host)), &format!("unresolved external symbol {}", gemm.interface.symbol()));
    Ok(())
}
