//! The tables of a race, and of the routes' records.

use anyhow::Result;

use super::print;
use crate::command::Listing;
use crate::protocol::handoff::RunState;
use crate::protocol::race::{RaceEntry, RouteRecord};

/// The reviewers' reasons follow the table.
pub fn standings(all: &[RaceEntry], listing: Listing) -> Result<()> {
    let heads = ["ID", "ROUTE", "CHECK", "FILES", "LINES", "SECONDS", "TOKENS", "REMARKS"];
    print::list(all, listing, heads, |it| {
        let run = (it.run != RunState::Succeeded).then(|| it.run.to_string());
        let stale = (it.stale == Some(true)).then(|| "stale".to_owned());
        let suspect = it.suspect.then(|| "suspect".to_owned());
        let warnings = it.warnings.iter().map(|warning| warning.kind.words().to_owned());
        let mut remarks: Vec<_> =
            run.into_iter().chain(stale).chain(suspect).chain(warnings).collect();
        remarks.dedup();
        [
            it.id.to_string(),
            it.route.clone(),
            it.check.to_string(),
            it.files.to_string(),
            format!("+{} -{}", it.added, it.removed),
            format!("{:.1}", it.seconds),
            it.usage.input_tokens.saturating_add(it.usage.output_tokens).to_string(),
            remarks.join(", "),
        ]
    })?;
    for RaceEntry { id, place, label, reasons, .. } in all.iter().filter(|_| !listing.json) {
        if let Some((place, label)) = place.zip(label.as_ref()) {
            let reasons = reasons.join("\n  ");
            print::text(&format!("\n#{place}: hand-off {id}, as {label}\n  {reasons}\n"))?;
        }
    }
    Ok(())
}

pub fn records(all: &[RouteRecord], listing: Listing) -> Result<()> {
    print::list(all, listing, ["ROUTE", "TRIED", "PASSED", "CHOSEN", "MEDIAN", "PROJECT"], |it| {
        [
            it.route.to_string(),
            it.tried.to_string(),
            it.passed.to_string(),
            it.chosen.to_string(),
            it.median_seconds.map_or("-".into(), |seconds| format!("{seconds:.1} s")),
            it.project.clone(),
        ]
    })
}
