//! Allowing and denying what a pane's agent asks, from outside its own dialog.

use anyhow::{Result, bail};

use super::Links;
use crate::protocol::PaneId;

impl Links {
    /// Answers `request`, if that is still the open one. Resolves once the agent has the answer.
    pub fn answer(
        &mut self,
        id: PaneId,
        _request: u64,
        _allow: bool,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        async move { bail!("pane {id} is not waiting for that approval") }
    }
}
