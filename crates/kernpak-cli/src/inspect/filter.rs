//! Which names `kpk inspect` shows.

use anyhow::{Result, ensure};
use kernpak_package::{Package, did_you_mean};

/// How many names a pattern that matches nothing is compared with for a hint.
const NAMES_FOR_A_HINT: usize = 2000;

/// Each list is sorted.
pub struct Names {
    pub kernels: Vec<String>,
    pub microkernels: Vec<String>,
    pub constants: Vec<String>,
}

impl Names {
    pub fn all(package: &Package) -> Result<Self> {
        Ok(Self {
            kernels: package.kernel_names()?,
            microkernels: package.microkernel_names()?,
            constants: package.constant_names()?,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.kernels.iter().chain(&self.microkernels).chain(&self.constants)
    }

    /// Whether there is a `kind` of that name.
    pub fn has(&self, kind: &str, name: &String) -> bool {
        let names = match kind {
            "kernel" => &self.kernels,
            "microkernel" => &self.microkernels,
            "constant" => &self.constants,
            _ => return false,
        };
        names.binary_search(name).is_ok()
    }

    /// Keeps those that any pattern matches, or all if there is none. Each pattern must match something.
    pub fn matching(mut self, package: &Package, patterns: &[String]) -> Result<Self> {
        let mut wanted = std::collections::BTreeSet::new();
        for pattern in patterns {
            // Otherwise `gemm_1` could not be had without `gemm_10`.
            if self.iter().any(|name| name == pattern) {
                wanted.insert(pattern.clone());
                continue;
            }
            let glob = if pattern.contains(['*', '?']) { pattern.clone() } else { format!("*{pattern}*") };
            let spaceless = glob.replace(' ', "");
            let mut found = package.names_by_alias(|alias| matches(&spaceless, alias))?;
            found.extend(self.iter().filter(|name| matches(&glob, name)).cloned());
            ensure!(
                !found.is_empty(),
                "no name matches `{pattern}`{}",
                did_you_mean(pattern, self.iter().take(NAMES_FOR_A_HINT))
            );
            wanted.append(&mut found);
        }
        for names in [&mut self.kernels, &mut self.microkernels, &mut self.constants] {
            names.retain(|name| patterns.is_empty() || wanted.contains(name));
        }
        Ok(self)
    }
}

/// `*` stands for any text and `?` for any one character.
fn matches(glob: &str, name: &str) -> bool {
    let (mut glob, mut name) = (glob.chars(), name.chars());
    // Where to go on from if the last `*` must take one more character.
    let mut retry = None;
    loop {
        match glob.next() {
            Some('*') => retry = Some((glob.clone(), name.clone())),
            wanted => match (wanted, name.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
                _ => {
                    let Some((after_star, rest)) = &mut retry else { return false };
                    if rest.next().is_none() {
                        return false;
                    }
                    (glob, name) = (after_star.clone(), rest.clone());
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn wildcards_match_whole_names() {
        for (glob, name) in [("*", ""), ("a*c", "abcbc"), ("?é*", "aé"), ("*ab*", "aab"), ("a**", "a")] {
            assert!(matches(glob, name), "{glob} {name}");
        }
        for (glob, name) in [("?", ""), ("a*c", "abcb"), ("b*", "ab"), ("a", "ab")] {
            assert!(!matches(glob, name), "{glob} {name}");
        }
    }
}
