//! Intel's GPU products, as its compiler numbers and names them.

use std::fmt;

/// A family of Intel GPUs that run the same machine code, such as `dg2`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Intel(u32);

/// Each product family's number, then its own name and the others that ocloc takes.
const PRODUCTS: [(u32, &[&str]); 16] = [
    (16, &["bdw"]),
    (18, &["skl"]),
    (19, &["kbl"]),
    (20, &["cfl"]),
    (29, &["tgllp", "tgl"]),
    (30, &["rkl"]),
    (31, &["adl-s"]),
    (32, &["adl-p"]),
    (33, &["adl-n"]),
    (1210, &["dg1"]),
    (1270, &["dg2", "acm-g10", "acm-g11", "acm-g12"]),
    (1271, &["pvc"]),
    (1272, &["mtl"]),
    (1273, &["arl"]),
    (1274, &["bmg"]),
    (1275, &["lnl"]),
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

    /// `text` is in lower case. A product with no name here is written `intel_1300`.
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
