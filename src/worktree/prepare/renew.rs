//! Replacing a worktree's copies of dependencies, once what the project depends on has changed.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::Show;
use crate::config::PathKind;
use crate::store;
use crate::worktree::Worktree;

impl Worktree {
    /// With those of the worktree `from`, or else the user's. One that is cut short can be done again.
    pub fn renew_dependencies(&mut self, from: Option<&Worktree>, show: Show) -> Result<()> {
        let mut taker = self.clone();
        if let Some(from) = from {
            taker.origin = from.path.clone();
            taker.origin_git_dir = from.git_dir.clone();
            taker.prepared.settings.dependencies = true;
        }
        if !taker.prepared.settings.dependencies {
            return Ok(());
        }
        let is_dependencies = |name: &PathBuf| {
            let rule = taker.rule_in(&taker.origin, name);
            rule.is_some_and(|(rule, top)| rule.kind == PathKind::Dependencies && top == *name)
        };
        for name in self.repo()?.paths(&["ls-files", "--others", "--directory", "-z"])? {
            let name: PathBuf = name.components().collect();
            let own = self.path.join(&name);
            if is_dependencies(&name) && taker.origin.join(&name).is_dir() && !own.is_symlink() {
                store::remove_tree(&own)?;
            }
        }
        let mut items = taker.find()?.items;
        // A link of an agent's could lead to anything that the user may read.
        items.retain(|item| {
            is_dependencies(&item.name) && (from.is_none() || item.target.is_none())
        });
        taker.note_copies(&items);
        self.prepared.whole = taker.prepared.whole.clone();
        self.save_prepared()?;
        fs::create_dir_all(self.outside())?;
        let (_, began) = self.next_tick()?;
        let copied = taker.copy_items(&items, show);
        let (ended, _) = self.next_tick()?;
        self.prepared.renewals.push((began, ended));
        copied.and(self.save_prepared())
    }
}
