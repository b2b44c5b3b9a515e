//! The one mention of `config import-tmux`.

use std::fs::File;
use std::sync::Arc;

use super::{ClientId, Clients};
use crate::config::import;
use crate::daemon::{Jobs, OffLoop};
use crate::session::Session;
use crate::store;

const MENTION: &str = "You have a tmux.conf. `superterm config import-tmux` brings it over.";

/// Tells the client, if the user has a tmux.conf and no session has said so before.
pub fn mention_import(id: ClientId, session: &Arc<Session>, jobs: &Jobs<Clients>) {
    let session = session.clone();
    jobs.look(
        move |off_loop| claim_mention(&session, off_loop),
        move |clients, is_claimed| {
            if let Some(client) = clients.get_mut(id).filter(|_| is_claimed) {
                client.suggest(MENTION);
            }
        },
    );
}

#[expect(clippy::disallowed_methods)]
fn claim_mention(session: &Session, _: &OffLoop) -> bool {
    !import::usual_files().is_empty()
        && store::create_private(&session.paths.state).is_ok()
        && File::create_new(session.paths.import_mentioned()).is_ok()
}
