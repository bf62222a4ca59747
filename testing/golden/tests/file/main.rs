//! The file format, held against a package that is never made again. `kpk`'s tests run its kernels.

mod damage;
mod whole;

use kernpak_package::Package;

fn golden() -> Package {
    Package::from_bytes(kernpak_golden::V1).unwrap()
}
