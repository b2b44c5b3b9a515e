//! The entries of a list that take time to find, such as directories or lines in panes.

use std::any::Any;
use std::sync::{Arc, Weak};

use super::picker::Item;

/// Begins to find the entries for a text. Dropping what it gives ends that.
pub type Lookup = Box<dyn Fn(&str, Query) -> Box<dyn Any>>;

/// Tells one call of a [`Lookup`] from every other.
#[derive(Clone)]
pub struct Query(Weak<()>);

/// All that a lookup has found so far. Later entries only add to the end.
#[derive(Default)]
pub struct Found {
    pub items: Vec<Item>,
    /// What it waits for, or has left out.
    pub note: String,
    pub is_final: bool,
}

/// A lookup for the text that is on the search line now.
pub(super) struct Finding {
    pub found: Found,
    identity: Arc<()>,
    _work: Box<dyn Any>,
}

impl Finding {
    pub fn begin(lookup: &Lookup, text: &str) -> Self {
        let identity = Arc::new(());
        let work = lookup(text, Query(Arc::downgrade(&identity)));
        Self { found: Found::default(), identity, _work: work }
    }

    pub fn is_for(&self, query: &Query) -> bool {
        Arc::as_ptr(&self.identity) == query.0.as_ptr()
    }
}
