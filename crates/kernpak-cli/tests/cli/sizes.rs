//! `inspect` on large packages: sizes, patterns and summaries.

use serde_json::Value;

use crate::fleet::with_all;
use crate::sandbox::Sandbox;

fn total(rows: &Value, key: &str) -> u64 {
    rows.as_array().unwrap().iter().map(|row| row[key].as_u64().unwrap()).sum()
}

fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn sizes_add_up_to_the_file() {
    let sandbox = with_all();
    sandbox.write_floats("large.npy", &vec![0.5; 600_000]);
    sandbox.write("large.toml", "constant.large = 'large.npy'");
    sandbox.kpk("pack all.kpk large.toml samples/nvcc/kernels.sm_90.cubin -o no.kpk").fails(1, "`saxpy`");
    sandbox.kpk("pack all.kpk large.toml -o big.kpk").succeeds();
    for pattern in ["", "saxpy"] {
        let sizes = &sandbox.kpk(&format!("inspect big.kpk {pattern} --sizes --json")).json()["sizes"];
        for rows in [&sizes["by_kernel"], &sizes["by_target"]] {
            assert_eq!(total(rows, "stored_bytes"), sandbox.read("big.kpk").len() as u64);
            assert_eq!(total(rows, "uncompressed_bytes"), sizes["uncompressed_bytes"]);
        }
    }
    let report = sandbox.kpk("inspect big.kpk --sizes --json").json();
    let by_kernel = &report["sizes"]["by_kernel"];
    assert_eq!(row(by_kernel, "large")["stored_bytes"], 2_400_000);
    // These two share one image.
    let shares = ["keep", "loose"].map(|name| row(by_kernel, name)["uncompressed_bytes"].as_u64().unwrap());
    assert_eq!(shares[0] + shares[1], row(&report["kernels"], "keep")["variants"][0]["bytes"]);
    assert!(shares[0].abs_diff(shares[1]) <= 1);
    let text = sandbox.kpk("inspect big.kpk --sizes").succeeds();
    text.prints("  sm_90 cubin\n").prints("  constant large\n").prints("100.0%");
}

#[test]
fn many_kernels_are_summarized_and_found_by_pattern() {
    let sandbox = Sandbox::new();
    let entries: String =
        (0..300).map(|number| format!(".visible .entry k{number}() {{ ret; }}\n")).collect();
    sandbox.write("many.ptx", format!(".version 8.0\n.target sm_80\n.address_size 64\n{entries}"));
    sandbox.kpk("pack many.ptx -o many.kpk").succeeds();
    let inspect = |arguments: &str| sandbox.kpk(&format!("inspect many.kpk {arguments}"));
    let summary = inspect("").succeeds().prints("300 kernels, 1 image").prints("280 more; give a PATTERN");
    assert!(summary.stdout.lines().count() < 30);
    assert!(inspect("--sizes").prints("281 more, which --all shows").stdout.lines().count() < 40);
    for (arguments, count) in [("--all", 300), ("k1", 1), ("k1*", 111), ("99 k?", 13)] {
        assert_eq!(inspect(arguments).succeeds().stdout.matches("  variant ").count(), count, "{arguments}");
    }
    assert_eq!(inspect("--json").json()["kernels"].as_array().unwrap().len(), 300);
    inspect("k1 gemm").fails(1, "no name matches `gemm`");
    let aliased = sandbox.kpk("inspect samples/nvcc/kernels.ptx demo::affine<* --json").json();
    assert_eq!(aliased["kernels"].as_array().unwrap().len(), 2);
}
