//! The one mention of `config import-tmux`.

use std::sync::Arc;

use super::{ClientId, Clients};
use crate::config::import;
use crate::daemon::Jobs;
use crate::session::Session;

const MENTION: &str = "You have a tmux.conf. `superterm config import-tmux` brings it over.";

/// Tells the client, if the user has a tmux.conf and no session has said so before.
pub fn mention_import(id: ClientId, session: &Arc<Session>, jobs: &Jobs<Clients>) {
    let session = session.clone();
    jobs.look(
        move |_| !import::usual_files().is_empty() && session.paths.claim_import_mention(),
        move |clients, is_claimed| {
            if let Some(client) = clients.get_mut(id).filter(|_| is_claimed) {
                client.suggest(MENTION);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use crate::store::Paths;

    #[test]
    fn only_the_first_session_gets_to_mention_it() {
        let home = tempfile::tempdir().unwrap();
        let claims = [(); 2].map(|()| Paths::under(home.path()).claim_import_mention());
        assert_eq!(claims, [true, false]);
    }
}
