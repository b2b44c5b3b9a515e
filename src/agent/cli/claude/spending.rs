//! What each turn of Claude Code's has used. Only its running totals cover sub-agents and
//! compactions, and those go on from the conversation's earlier processes.

use serde_json::Value;

use super::log::{MESSAGE_TOKENS, TOTAL_TOKENS};
use crate::agent::log::Tokens;
use crate::protocol::run::Usage;

/// The totals so far.
#[derive(Default)]
pub struct Spending(Usage);

impl Spending {
    /// Goes on from the totals in a record of the log.
    pub fn since(record: &Value) -> Self {
        Self(totals(record, "totalCostUSD"))
    }

    /// What the turn that ends with `result` has added.
    pub fn of_turn(&mut self, result: &Value) -> Usage {
        let (before, now) = (self.0, totals(result, "total_cost_usd"));
        self.0 = Usage { cost: now.cost.or(before.cost), ..now };
        // The turn's own requests count even if the totals have begun anew.
        let own = Tokens::read(&result["usage"], MESSAGE_TOKENS);
        Usage {
            input_tokens: now.input_tokens.saturating_sub(before.input_tokens).max(own.input()),
            output_tokens: now.output_tokens.saturating_sub(before.output_tokens).max(own.output),
            cost: now.cost.map(|cost| (cost - before.cost.unwrap_or_default()).max(0.0)),
        }
    }
}

fn totals(message: &Value, cost_field: &str) -> Usage {
    let mut totals = Usage { cost: message[cost_field].as_f64(), ..Usage::default() };
    for (_, of_model) in message["modelUsage"].as_object().into_iter().flatten() {
        let tokens = Tokens::read(of_model, TOTAL_TOKENS);
        totals += Usage { input_tokens: tokens.input(), output_tokens: tokens.output, cost: None };
    }
    totals
}
