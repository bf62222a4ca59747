//! What sets one product's machine code apart.

use std::ops::RangeInclusive;

use kernpak_package::Target;
use kernpak_package::micro::Gmdid;

// Values of `iga_gen_t`.
const XE_LP: u32 = 0x0100_0000;
const XE_HP: u32 = 0x0100_0001;
const XE_HPG: u32 = 0x0100_0002;
const XE_HPC: u32 = 0x0100_0004;
const XE2: u32 = 0x0200_0000;

#[derive(Clone, Copy)]
pub(super) struct Product {
    pub target: Target,
    /// What libiga64 calls its instruction set.
    pub platform: u32,
    pub has_dpas: bool,
    architecture: u16,
    releases: (u8, u8),
}

impl Product {
    pub fn of(target: Target) -> Result<Self, String> {
        let family = if let Target::Intel(intel) = target { intel.product_family() } else { 0 };
        let (platform, has_dpas, architecture, releases) = match family {
            29..=33 => (XE_LP, false, 12, (0, 9)),
            1210 => (XE_LP, false, 12, (10, 10)),
            1250 => (XE_HP, true, 12, (50, 50)),
            1270 => (XE_HPG, true, 12, (51, 59)),
            1271 => (XE_HPC, true, 12, (60, 69)),
            1272 => (XE_HPG, false, 12, (70, 71)),
            1273 => (XE_HPG, true, 12, (73, 74)),
            1274 => (XE2, true, 20, (1, 2)),
            1275 => (XE2, true, 20, (4, 4)),
            _ => {
                return Err(format!(
                    "Xe instructions are for Intel's products from tgllp to lnl, not {target}"
                ));
            }
        };
        Ok(Self { target, platform, has_dpas, architecture, releases })
    }

    pub fn includes(self, gmdid: Gmdid) -> bool {
        gmdid.architecture == self.architecture
            && (self.releases.0..=self.releases.1).contains(&gmdid.release)
    }

    pub fn register_bytes(self) -> u32 {
        if self.platform >= XE_HPC { 64 } else { 32 }
    }

    /// The size of its largest register file.
    pub fn registers(self) -> u32 {
        if self.platform == XE_LP { 128 } else { 256 }
    }

    pub fn barriers(self) -> u32 {
        if self.platform >= XE_HPC { 32 } else { 1 }
    }

    /// The subgroup sizes at which a compiler keeps each value in one variable.
    pub fn subgroup_sizes(self) -> RangeInclusive<u32> {
        if self.platform >= XE_HPC { 16..=16 } else { 8..=16 }
    }

    /// The annotation that waits for every earlier instruction of the in-order pipes.
    pub fn wait(self) -> &'static str {
        if self.platform == XE_LP { "{@1}" } else { "{A@1}" }
    }
}
