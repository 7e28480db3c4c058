//! Keeping each board to one GitHub account. Another would not know our markers, and would run finished issues again.

use std::sync::Arc;

use tracing::info;

use super::github::{Client, Endpoint, Error};
use super::markers::is_among;
use super::{Board, Boards};
use crate::core::{Fact, Input};

/// What a board's account is remembered under. Each board has its own, so that one which is disabled during a
/// change of account still notices it.
pub fn service(board: &Board) -> String {
    format!("{} {}", board.api_url, board.name().to_lowercase())
}

/// A client of the account that is `remembered`, or of any if the config has retired that one.
pub async fn sign_in(
    endpoint: Arc<Endpoint>,
    board: &Board,
    remembered: Option<&str>,
) -> Result<Client, Error> {
    let client = endpoint.sign_in().await?;
    match (remembered, client.login.clone()) {
        (Some(before), Some(now))
            if !before.eq_ignore_ascii_case(&now) && !is_among(before, &board.former_accounts) =>
        {
            client.sign_out().await;
            Err(Error::OtherAccount { before: before.to_owned(), now })
        }
        _ => Ok(client),
    }
}

impl Boards {
    /// For a look that changes nothing.
    pub(super) async fn client_to_look(&self, board: &Board) -> Result<Client, Error> {
        sign_in(self.endpoint(board), board, self.remembered(board).await.as_deref()).await
    }

    /// Its account is on disk before it can post anything.
    pub(super) async fn client(&self, board: &Board) -> Result<Client, Error> {
        let before = self.remembered(board).await;
        let client = sign_in(self.endpoint(board), board, before.as_deref()).await?;
        let is_replaced = |login: &String| {
            (before.as_deref())
                .is_none_or(|before| !before.eq_ignore_ascii_case(login) && self.is_retired(board, before))
        };
        if let Some(login) = client.login.clone().filter(is_replaced) {
            info!("the GitHub account for {} is {login}", board.name());
            self.context.scheduler.tell(Input::Remember(Fact::Account { service: service(board), login }));
            self.context.ask_after_commit(|_| ()).await;
        }
        Ok(client)
    }

    async fn remembered(&self, board: &Board) -> Option<String> {
        let service = service(board);
        self.context.ask(move |machine| machine.rows().account(&service).map(str::to_owned)).await
    }

    /// Whether every watcher of the board counts that account's markers.
    fn is_retired(&self, board: &Board, login: &str) -> bool {
        let config = self.context.config();
        let mut alike = config.watchers_of::<Board>().filter(|(_, other)| service(other) == service(board));
        alike.all(|(_, other)| is_among(login, &other.former_accounts))
    }
}
