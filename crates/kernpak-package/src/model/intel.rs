//! Intel's GPU products, as its compiler numbers and names them.

use std::fmt;

/// A family of Intel GPUs that run the same machine code, such as `dg2`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Intel(u32);

/// Each product family's number, then its own name and the others that ocloc takes. The numbers
/// are those of `PRODUCT_FAMILY` in the `igfxfmid.h` of Intel's compiler.
const PRODUCTS: [(u32, &[&str]); 26] = [
    (16, &["bdw"]),
    (18, &["skl"]),
    (19, &["kbl", "aml"]),
    (20, &["cfl", "whl", "cml"]),
    (22, &["bxt", "apl"]),
    (23, &["glk"]),
    (26, &["icllp"]),
    (27, &["lkf"]),
    (28, &["ehl", "jsl"]),
    (29, &["tgllp", "tgl"]),
    (30, &["rkl"]),
    (31, &["adl-s", "adls"]),
    (32, &["adl-p", "adlp"]),
    (33, &["adl-n", "adln"]),
    (1210, &["dg1"]),
    (1250, &["xe-hp-sdv"]),
    (1270, &["dg2", "acm-g10", "acm-g11", "acm-g12", "dg2-g10", "dg2-g11", "dg2-g12", "ats-m150", "ats-m75"]),
    (1271, &["pvc", "pvc-sdv", "pvc-vg"]),
    (1272, &["mtl", "mtl-u", "mtl-s", "mtl-m", "mtl-h", "mtl-p", "arl-u", "arl-s"]),
    (1273, &["arl", "arl-h"]),
    (1274, &["bmg", "bmg-g21", "bmg-g31"]),
    (1275, &["lnl", "lnl-m"]),
    (1300, &["ptl", "ptl-h", "ptl-u"]),
    (1340, &["nvl-s", "nvl-hx", "nvl-ul", "nvl-u", "nvl-h"]),
    (1360, &["nvl"]),
    (1380, &["cri"]),
];

impl Intel {
    /// From the product family's number, which a zebin's notes hold.
    pub const fn new(product_family: u32) -> Self {
        Self(product_family)
    }

    /// That number.
    pub const fn product_family(self) -> u32 {
        self.0
    }

    /// `text` is in lower case. A product with no name here is written `intel_4000`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let name = text.replace('_', "-");
        let name = name.strip_prefix("intel-").unwrap_or(&name);
        let known = PRODUCTS.iter().find(|(_, names)| names.contains(&name)).map(|(number, _)| *number);
        known.or_else(|| name.parse().ok().filter(|_| text.starts_with("intel"))).map(Self)
    }
}

impl fmt::Display for Intel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match PRODUCTS.iter().find(|(number, _)| *number == self.0) {
            Some((_, names)) => f.pad(names[0]),
            None => f.pad(&format!("intel_{}", self.0)),
        }
    }
}
