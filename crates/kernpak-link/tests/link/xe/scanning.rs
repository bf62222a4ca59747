//! What scanning finds, and what it refuses.

use super::*;

fn registers(runs: &[Registers]) -> Vec<(u32, u32)> {
    runs.iter().map(|run| (run.offset / 32, run.bytes / 32)).collect()
}

#[test]
fn the_example_shows_its_clobbers_and_needs_and_scans_again_unchanged() {
    if lacks_tools() {
        return;
    }
    let Scanned(gemm, _) = scanned(gemm(), GEMM);
    assert_eq!(registers(&gemm.clobbers), [(1, 47), (64, 16)]);
    let needs = &gemm.requirements;
    assert_eq!((needs.registers, needs.systolic, needs.barriers), (80, true, 0));
    let entry = &gemm.code[0].entry;
    assert_eq!((&entry.name, entry.subgroup_size), (&gemm.interface.symbol(), Some(8)));

    assert_eq!(scanned(gemm.clone(), GEMM).0, gemm);
    let mut extracted = gemm.clone();
    extracted.code.clear();
    assert_eq!(scanned(extracted, GEMM).0, gemm);
}

#[test]
fn each_kind_of_destination_has_its_span() {
    if lacks_tools() {
        return;
    }
    for (source, expected) in [
        ("(W) mov (1|M0) r20.7<1>:ud 0:uw", &[(20, 1)][..]),
        ("(W) mov (8|M0) (sat)r20.1<2>:ud 0:uw", &[(20, 2)]),
        ("(W) mov (16|M0) r20.0<1>:uw 0:uw", &[(20, 1)]),
        ("(W) cmp (16|M0) (lt)f1.0 r20.0<1>:d r1.0<0;1,0>:d 0:w", &[(20, 2)]),
        ("(W) cmp (16|M0) (lt)f1.0 null<1>:d r1.0<0;1,0>:d 0:w", &[]),
        ("(W) send.ugm (8|M0) r20 r10 null:0 0x0 0x04403580 {$0}", &[(20, 4)]),
        ("(W) dpas.8x4 (8|M0) r20:f null:f r20:hf r20.0:hf {$0}", &[(20, 8)]),
        // What a store reads is set aside, though it is not all written.
        (
            "(W) mov (8|M0) r20.0<1>:ud 0:uw\n(W) send.ugm (8|M0) null r10 r20:4 0x0 0x04003584 {$0}",
            &[(20, 4)],
        ),
    ] {
        assert_eq!(registers(&scanned(add(), source).0.clobbers), expected, "{source}");
    }
    let needs = scanned(add(), "(W) send.gtwy (1|M0) null r0 null:0 0x0 0x02000004 {$0}\n(W) sync.bar null")
        .0
        .requirements;
    assert_eq!((needs.registers, needs.systolic, needs.barriers), (12, false, 1));
}

#[test]
fn uncertain_clobbers_must_be_declared() {
    if lacks_tools() {
        return;
    }
    for source in
        ["(W) mov (8|M0) r[a0.0]<1>:f r10.0<1;1,0>:f", "(W) send.ugm (8|M0) r20 r10 null:0 0x0 a0.0 {$0}"]
    {
        assert_refused(
            try_scan(add(), source, "dg2"),
            "at byte 0 writes registers that cannot be determined",
        );
        let mut declared = add();
        declared.clobbers = vec![run(21 * 32, 33), run(20 * 32 + 4, 4)];
        let Scanned(found, _) = scanned(declared, &format!("{ADD}{source}"));
        assert_eq!(registers(&found.clobbers), [(10, 2), (20, 3)]);
    }
}

#[test]
fn code_that_cannot_be_spliced_is_refused() {
    if lacks_tools() {
        return;
    }
    for (source, reason) in [
        ("nop\nfrobnicate", "line 2: "),
        ("(W) mov (8|M0) r0.0<1>:ud 0:uw", "clashes with r0"),
        ("(W) mov (8|M0) r10.0<1>:ud r9.0<1;1,0>:ud", "uses r9, which holds no argument"),
        ("(W) send.gtwy (8|M0) null r10 null:0 0x0 0x02000010 {EOT}", "ends the host's thread"),
        ("(W) ret (1|M0) r10.0", "falls through its end"),
        ("(W) jmpi r1.0:d", "branches to no instruction"),
        ("illegal\nnop", "is not an instruction"),
    ] {
        assert_refused(try_scan(add(), source, "dg2"), reason);
    }
    assert_refused(try_scan(gemm(), ADD, "dg2"), "`c` comes out in r64, which nothing writes");
    assert_refused(try_scan(gemm(), GEMM, "mtl"), "mtl has no DPAS");
    assert_refused(try_scan(add(), ADD, "skl"), "from tgllp to lnl, not skl");
    assert_refused(try_scan(add(), ADD, "pvc"), "takes subgroups of 16, not 8");
    let Scanned(_, bytes) = scanned(add(), ADD);
    for (bytes, reason) in [
        (&[][..], "no instructions"),
        (&bytes[..12], "ends within an instruction"),
        (&[0xff; 16], "is not dg2 instructions"),
    ] {
        let outcome = micro::scan(&mut add(), Source::Xe { bytes, target: target("dg2") });
        assert_refused(outcome.map_err(|error| error.to_string()), reason);
    }
}

#[test]
fn declarations_that_do_not_suit_are_refused() {
    if lacks_tools() {
        return;
    }
    let changed = |change: &dyn Fn(&mut Microkernel)| {
        let mut microkernel = add();
        change(&mut microkernel);
        try_scan(microkernel, "nop", "dg2")
    };
    for (place, reason) in [
        (run(32, 8), "`x` takes 4 bytes, but its location has 8"),
        (run(34, 4), "at a multiple of 4"),
        (run(4, 4), "`x` clashes with r0"),
        (run(324, 4), "the registers of `t` and `x` clash"),
        (run(u32::MAX - 3, 4), "but dg2 has 256 registers"),
    ] {
        assert_refused(changed(&|add| drop(add.locations.insert("x".into(), vec![place]))), reason);
    }
    assert_refused(changed(&|add| drop(add.locations.remove("x"))), "`x` has no location");
    assert_refused(changed(&|add| add.requirements.barriers = 2), "needs 2 barriers, but dg2 has 1");
    assert_refused(
        changed(&|add| add.requirements.gmdid = "12.60.7".parse().ok()),
        "12.60.7 is not that of a dg2",
    );
    changed(&|add| add.requirements.gmdid = "12.55.8".parse().ok()).unwrap();
}

#[test]
fn a_missing_library_is_named() {
    if std::env::var_os("KERNPAK_IGA").is_some_and(|name| name == "absent.so") {
        return assert_refused(try_scan(add(), ADD, "dg2"), "cannot use absent.so, which KERNPAK_IGA names");
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]).env("KERNPAK_IGA", "absent.so");
    let said = crate::text(child.output().unwrap().stdout);
    assert!(said.contains("ok. 1 passed"), "{said}");
}
