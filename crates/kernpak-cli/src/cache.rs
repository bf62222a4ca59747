//! `kpk cache`.

use anyhow::{Context, Result};
use kernpak_cache::{Amount, Cache as Store, Usage};
use serde_json::{Value, json};

use crate::{terminal, text};

/// Show or clear the cache of compiled code
///
/// It holds what compilers, linkers and drivers have built. KERNPAK_CACHE_DIR names its folder (default:
/// ~/.cache/kernpak). KERNPAK_CACHE_SIZE caps it (default: 2G), and 0 turns it off.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk cache
  kpk cache --json | jq .bytes
  kpk cache clear")]
pub struct Cache {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Remove every entry, and no other file
    Clear,
}

impl Cache {
    pub fn execute(self) -> Result<()> {
        let store = Store::try_from_environment()?;
        let usage = match self.action {
            None => store.usage().context("cannot use the cache")?,
            Some(Action::Clear) => store.clear().context("cannot clear the cache")?,
        };
        match (&usage.folder, self.action) {
            _ if self.json => terminal::json(&report(&usage, store.limit())),
            (None, _) => {
                terminal::line("there is no cache, for lack of a home folder; set KERNPAK_CACHE_DIR")
            }
            (Some(folder), None) => {
                let cap = match store.limit() {
                    0 => "0, so the cache is off".into(),
                    bytes => text::size(bytes),
                };
                terminal::line(format_args!("folder  {}", folder.display()))?;
                terminal::line(format_args!("cap     {cap}"))?;
                let kinds = usage.kinds.iter().map(|(kind, amount)| (kind.as_str(), amount));
                let row = |(kind, amount): (&str, &Amount)| {
                    [format!("  {kind}"), entries(amount), text::size(amount.bytes)]
                };
                let rows: Vec<_> = kinds.chain([("total", &usage.total)]).map(row).collect();
                text::table(&rows).into_iter().try_for_each(terminal::line)
            }
            (Some(folder), Some(Action::Clear)) => {
                let (entries, size) = (entries(&usage.total), text::size(usage.total.bytes));
                terminal::line(format_args!("removed {entries} ({size}) from {}", folder.display()))
            }
        }
    }
}

fn entries(amount: &Amount) -> String {
    format!("{} {}", amount.entries, if amount.entries == 1 { "entry" } else { "entries" })
}

fn report(usage: &Usage, limit: u64) -> Value {
    let kind = |(kind, amount): (_, &Amount)| json!({ "kind": kind, "entries": amount.entries, "bytes": amount.bytes });
    json!({
        "folder": usage.folder.as_ref().map(|folder| folder.to_string_lossy()),
        "limit_bytes": limit,
        "entries": usage.total.entries,
        "bytes": usage.total.bytes,
        "kinds": usage.kinds.iter().map(kind).collect::<Vec<_>>(),
    })
}
