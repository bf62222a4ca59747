//! Tells which family an Intel GPU is of.

use kernpak_package::Target;

/// From the IP version, or else from the PCI id, which is all that drivers before 2023 give.
pub(super) fn target(ip_version: Option<u32>, pci_id: u32) -> Target {
    let name = ip_version.and_then(by_ip_version).or_else(|| by_pci_id(pci_id));
    name.and_then(|name| name.parse().ok()).unwrap_or(Target::Spirv64)
}

/// Ten bits of architecture and eight of release come before the revision.
fn by_ip_version(version: u32) -> Option<&'static str> {
    Some(match (version >> 22, version >> 14 & 0xff) {
        (12, 0) => "tgllp",
        (12, 1) => "rkl",
        (12, 2) => "adl-s",
        (12, 3) => "adl-p",
        (12, 4) => "adl-n",
        (12, 10) => "dg1",
        (12, 55..=57) => "dg2",
        (12, 60 | 61) => "pvc",
        (12, 70 | 71) => "mtl",
        (12, 74) => "arl",
        (20, 1 | 2) => "bmg",
        (20, 4) => "lnl",
        (30, 0 | 1) => "ptl",
        _ => return None,
    })
}

fn by_pci_id(id: u32) -> Option<&'static str> {
    Some(match id {
        0x1602..=0x163e => "bdw",
        0x1902..=0x193d => "skl",
        0x5902..=0x593b => "kbl",
        0x3e90..=0x3ea9 | 0x9b21..=0x9bf6 => "cfl",
        0x9a40..=0x9af8 | 0xff20 => "tgllp",
        0x4c80..=0x4c9a => "rkl",
        0x4680..=0x4693 | 0xa780..=0xa78b => "adl-s",
        0x4626..=0x462a | 0x46a0..=0x46c3 | 0xa720 | 0xa721 | 0xa7a0..=0xa7ad => "adl-p",
        0x46d0..=0x46d4 => "adl-n",
        0x4905..=0x4909 => "dg1",
        0x4f80..=0x4f88 | 0x5690..=0x56c2 => "dg2",
        0x0bd0..=0x0bdb => "pvc",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_ip_version_comes_first_and_an_unknown_product_takes_spirv() {
        let cases = [
            (Some(0x030d_c008), 0, "dg2"),
            (Some(0x0501_0004), 0x9a49, "lnl"),
            (None, 0x9a49, "tgllp"),
            (Some(0x0240_0009), 0x1912, "skl"),
            (Some(0x0780_0004), 0xb080, "ptl"),
            (Some(0x0f00_0000), 0xffff, "spirv64"),
        ];
        for (ip_version, pci_id, name) in cases {
            assert_eq!(super::target(ip_version, pci_id).to_string(), name);
        }
    }
}
