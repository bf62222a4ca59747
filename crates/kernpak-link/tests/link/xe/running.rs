//! The example in a compiled host, run from end to end in the interpreter.

use super::interpreter::{FLAGS, Thread};
use super::*;

/// The first of each crosses a multiple of 4 GiB between its rows, and the second within one.
const A: [u64; 2] = [0x1_ffff_fe00, 0x5_ffff_fff0];
const B: [u64; 2] = [0x3_ffff_ff00, 0x7_ffff_ffe0];

/// `lda, ldb, m, n, k, i0, j0, h0, local_id_m, local_id_n`: a whole tile, a partial one with long rows, and no steps.
const CALLS: [[i64; 10]; 3] = [
    [50, 48, 64, 64, 48, 3, 5, 0, 1, 2],
    [70_000, 131_074, 11, 5, 38, 0, 0, 6, 0, 0],
    [16, 16, 16, 8, 16, 0, 0, 16, 0, 0],
];

/// A small integer, so that every sum is exact.
fn element(address: u64) -> i64 {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as i64 % 15 - 7
}

fn to_half(value: i64) -> u16 {
    let bits = ((value.abs() as f32) * 2_f32.powi(-112)).to_bits() >> 13;
    bits as u16 | u16::from(value < 0) << 15
}

/// Every tile stays in registers until the last call is over, so a call that harms the host's values shows.
fn host() -> String {
    let (mut calls, mut stores) = (String::new(), String::new());
    for (at, [lda, ldb, rest @ ..]) in CALLS.iter().enumerate() {
        let (a, b, rest) = (A[at % 2], B[at % 2], rest.map(|value| value.to_string()).join(", "));
        calls += &format!(
            "gemm_c_type c{at}; gemm((global half *){a}ul, {lda}, (global half *){b}ul, {ldb}, &c{at}, {rest});\n"
        );
        stores.extend((0..16).map(|index| format!("out[gemm_lane] = c{at}.x[{index}];\n")));
    }
    format!("gemm_attributes kernel void host(volatile global float *out) {{\n{calls}{stores}}}")
}

fn check(gemm: &Scanned) -> Vec<String> {
    let (interface, mut memory, mut expected) = (&gemm.0.interface, BTreeMap::new(), Vec::new());
    let places = interface.args[4].tile.as_ref().unwrap().placement(8, &interface.settings).unwrap();
    for (at, [lda, ldb, m, n, k, i0, j0, h0, local_m, local_n]) in CALLS.into_iter().enumerate() {
        let mut load = |base: u64, index: i64| {
            let address = base + 2 * index as u64;
            memory.extend((address..).zip(to_half(element(address)).to_le_bytes()));
            element(address)
        };
        for (index, lane) in (0..128).map(|at| (at / 8, at % 8)) {
            let place = [places[lane * 16 + index] / 8, places[lane * 16 + index] % 8];
            let (i, j) = (i0 + 16 * local_m + i64::from(place[0]), j0 + 8 * local_n + i64::from(place[1]));
            let term = |h| load(A[at % 2], i * lda + h) * load(B[at % 2], j * ldb + h);
            expected.push((i < m && j < n).then(|| (h0..k).map(term).sum::<i64>() as f32));
        }
    }
    let listing = disassemble(&fuse(&compile(&host(), &[gemm]), &[gemm]).unwrap(), "dg2");
    let thread = Thread::run(&listing, &memory);
    let found = thread.stored.concat();
    assert_eq!(thread.flags, FLAGS);
    assert_eq!(found.len(), expected.len());
    assert_eq!(
        found.iter().zip(&expected).map(|(found, wanted)| wanted.and(Some(*found))).collect::<Vec<_>>(),
        expected
    );
    listing
}

#[test]
fn the_spliced_example_gives_the_product_and_reads_nothing_else() {
    if lacks_tools() {
        return;
    }
    let listing = check(&scanned(gemm(), GEMM));
    assert!(listing.iter().all(|line| !line.contains("xor")));
}

#[test]
fn code_with_indirect_operands_runs_in_its_own_registers() {
    if lacks_tools() {
        return;
    }
    let unreached = "(W) jmpi END\n(W) mov (8|M0) r3.0<1>:ud r[a0.0]<1;1,0>:ud\nEND:\n";
    let listing = check(&scanned(gemm(), &format!("{GEMM}{unreached}")));
    assert_eq!(
        listing.iter().filter(|line| line.contains("r64:f r64:f r24:hf r40.0:hf")).count(),
        CALLS.len()
    );
}
