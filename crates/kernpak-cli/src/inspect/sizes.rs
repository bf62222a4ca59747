//! What `kpk inspect --sizes` says. The fields' names are JSON keys.

use anyhow::Result;
use kernpak_package::{Package, Share};
use serde::Serialize;

use super::filter::Names;
use crate::text::{size, table};

/// Without `--all`, the rows of a table after these are added up in one.
const MOST_ROWS: usize = 20;

#[derive(Serialize)]
pub struct SizesRow {
    stored_bytes: u64,
    uncompressed_bytes: u64,
    by_target: Vec<ShareRow>,
    by_kernel: Vec<ShareRow>,
}

#[derive(Serialize)]
struct ShareRow {
    kind: String,
    name: Option<String>,
    stored_bytes: u64,
    uncompressed_bytes: u64,
}

impl ShareRow {
    fn new(Share { kind, name, stored_bytes, uncompressed_bytes, .. }: Share) -> Self {
        Self { kind, name: (!name.is_empty()).then_some(name), stored_bytes, uncompressed_bytes }
    }

    fn sum(kind: String, rows: &[Self]) -> Self {
        let sum = |bytes: fn(&Self) -> u64| rows.iter().map(bytes).fold(0, u64::saturating_add);
        let (stored_bytes, uncompressed_bytes) =
            (sum(|row| row.stored_bytes), sum(|row| row.uncompressed_bytes));
        Self { kind, name: None, stored_bytes, uncompressed_bytes }
    }

    fn title(&self) -> String {
        match (self.kind.as_str(), &self.name) {
            ("index", _) => "(index and records)".into(),
            (kind, None) => format!("({kind})"),
            ("kernel", Some(name)) => name.clone(),
            (kind @ ("microkernel" | "constant"), Some(name)) => format!("{kind} {name}"),
            (format, Some(target)) => format!("{target} {format}"),
        }
    }
}

impl SizesRow {
    /// With `only`, the other kernels share a row, so that the list still adds up.
    pub fn new(package: &Package, only: Option<&Names>) -> Result<Self> {
        let sizes = package.sizes()?;
        let is_shown =
            |row: &ShareRow| only.zip(row.name.as_ref()).is_none_or(|(only, name)| only.has(&row.kind, name));
        let (mut by_kernel, rest): (Vec<_>, Vec<_>) =
            sizes.by_kernel.into_iter().map(ShareRow::new).partition(is_shown);
        by_kernel.extend((!rest.is_empty()).then(|| ShareRow::sum("unmatched".into(), &rest)));
        let ShareRow { stored_bytes, uncompressed_bytes, .. } = ShareRow::sum(String::new(), &by_kernel);
        let by_target = sizes.by_target.into_iter().map(ShareRow::new).collect();
        Ok(Self { stored_bytes, uncompressed_bytes, by_target, by_kernel })
    }

    pub fn lines(&self, all: bool) -> Vec<String> {
        let cells = |row: &ShareRow| {
            let percent = 100.0 * row.stored_bytes as f64 / self.stored_bytes.max(1) as f64;
            let (stored, plain) = (size(row.stored_bytes), size(row.uncompressed_bytes));
            [format!("{stored:>11}"), format!("{percent:5.1}%"), format!("{plain:>12}"), row.title()]
        };
        let mut rows = Vec::new();
        for (heading, shares) in [("by target", &self.by_target), ("by kernel", &self.by_kernel)] {
            let (shown, rest) = shares.split_at(if all { shares.len() } else { shares.len().min(MOST_ROWS) });
            rows.push(Default::default());
            rows.push([format!("{:>11}", "stored"), " share".into(), "uncompressed".into(), heading.into()]);
            rows.extend(shown.iter().map(cells));
            if !rest.is_empty() {
                rows.push(cells(&ShareRow::sum(format!("{} more, which --all shows", rest.len()), rest)));
            }
            rows.push(cells(&ShareRow::sum("total".into(), shares)));
        }
        table(&rows)
    }
}
