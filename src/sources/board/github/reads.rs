//! The operations. Each reads on through every list that GitHub cuts short.

use std::collections::BTreeSet;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::answer::Answer;
use super::types::{Cursor, FirstPages, Named, Page, Placement};
use super::{Client, Comment, Details, Error, Field, Fields, IssueName, Item, Summary};
use crate::sources::board::Board;

/// Two points a request, and far inside the limits on nodes and time.
const ISSUES_PER_READ: usize = 30;
const ITEMS_PER_READ: usize = 100;
/// A page that fails at this size is not failing for its size.
const FEWEST_ITEMS_PER_READ: usize = 12;
const ISSUE: &str = "/repository/issue";
const PROJECT: &str = "/repositoryOwner/projectV2";

#[derive(Default)]
pub struct Listing {
    pub items: Vec<Item>,
    /// For each item that may be an issue but cannot be read, its fields if those can.
    pub hidden: Vec<Option<Fields>>,
    /// The project's fields, if they can be read.
    pub fields: Option<Vec<Field>>,
}

pub struct Lookup {
    pub item: Item,
    pub body: String,
    pub details: Result<Details, Error>,
}

impl Client {
    /// The board's issues, without drafts and pull requests.
    pub async fn list(&self, board: &Board) -> Result<Listing, Error> {
        let (mut listing, mut walk) = (Listing::default(), Walk::default());
        let mut variables = with_fields(board, json!({"owner": board.owner, "project": board.project.0}));
        let mut size = ITEMS_PER_READ;
        loop {
            variables["first"] = size.into();
            let answer = match self.send(include_str!("board.graphql"), variables.clone()).await {
                Err(Error::NoAnswer(_)) if size > FEWEST_ITEMS_PER_READ => {
                    size /= 2;
                    continue;
                }
                answer => answer?,
            };
            if answer.lacks("/repositoryOwner") || answer.lacks(PROJECT) {
                return Err(Error::NoProject { owner: board.owner.clone(), project: board.project.0 });
            }
            let page: Page<IgnoredAny> = answer.as_given(&format!("{PROJECT}/items"))?;
            listing.fields = answer.whole(&format!("{PROJECT}/fields/nodes")).ok();
            for index in 0..page.nodes.len() {
                if let Some((issue, item)) = listing.add(&answer, &format!("{PROJECT}/items/nodes/{index}")) {
                    self.endpoint
                        .item_ids
                        .lock()
                        .await
                        .insert((board.owner.clone(), board.project.0, issue), item);
                }
            }
            match walk.after(page.page_info)? {
                Some(cursor) => variables["after"] = cursor.into(),
                None => return Ok(listing),
            }
        }
    }

    /// One result for each of the issues, in their order. Asks for fewer at a time when GitHub gives up.
    pub async fn details(&self, ids: &[&str]) -> Result<Vec<Result<Details, Error>>, Error> {
        let (mut all, mut size) = (Vec::new(), ISSUES_PER_READ);
        while let Some(next) = ids[all.len()..].chunks(size).next() {
            match self.details_at_once(next).await {
                Ok(found) => all.extend(found),
                Err(Error::NoAnswer(_)) if next.len() > 1 => size = next.len() / 2,
                Err(error @ Error::NoAnswer(_)) => {
                    // If GitHub answers a request for nothing, it is up, and this issue alone is too much for it.
                    self.details_at_once(&[]).await?;
                    all.push(Err(error));
                    size = ISSUES_PER_READ;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }

    async fn details_at_once(&self, ids: &[&str]) -> Result<Vec<Result<Details, Error>>, Error> {
        let answer = self.send(include_str!("details.graphql"), json!({"ids": ids})).await?;
        let mut all = Vec::new();
        for (index, id) in ids.iter().enumerate() {
            all.push(confined(self.complete(id, answer.whole(&format!("/nodes/{index}"))).await)?);
        }
        Ok(all)
    }

    /// `None` if the issue has been deleted.
    pub async fn look_up(&self, board: &Board, name: IssueName<'_>) -> Result<Option<Lookup>, Error> {
        let operation = include_str!("issue.graphql");
        let Some(answer) = self.about(name, operation).await? else { return Ok(None) };
        let issue: Summary = answer.as_given(ISSUE)?;
        let fields = confined(self.place(board, &issue.id).await)?;
        let details = confined(self.complete(&issue.id, answer.whole(ISSUE)).await)?;
        let body = answer.as_given(&format!("{ISSUE}/body"))?;
        Ok(Some(Lookup { item: Item { issue, fields }, body, details }))
    }

    /// The issue's id and its comments. It needs nothing else to be readable, so nothing else keeps an answer back.
    pub async fn conversation(&self, name: IssueName<'_>) -> Result<Option<(String, Vec<Comment>)>, Error> {
        let operation = include_str!("conversation.graphql");
        let Some(answer) = self.about(name, operation).await? else { return Ok(None) };
        let id: String = answer.as_given(&format!("{ISSUE}/id"))?;
        let first = answer.whole(&format!("{ISSUE}/comments"))?;
        let comments = self.read_on(first, include_str!("more_comments.graphql"), json!({"id": id})).await?;
        Ok(Some((id, comments)))
    }

    pub async fn can_write(&self, name: IssueName<'_>, login: &str) -> Result<bool, Error> {
        let variables = json!({"owner": name.owner, "repo": name.repo, "login": login});
        let answer = self.send(include_str!("permission.graphql"), variables).await?;
        if answer.lacks("/repository/collaborators") {
            return Ok(false);
        }
        let edges: Vec<Value> = answer.whole("/repository/collaborators/edges")?;
        Ok(edges.iter().any(|edge| {
            edge["node"]["login"].as_str().is_some_and(|found| found.eq_ignore_ascii_case(login))
                && matches!(edge["permission"].as_str(), Some("WRITE" | "MAINTAIN" | "ADMIN"))
        }))
    }

    /// After `Error::NoAnswer` the comment may be there; after any other error it is not.
    pub async fn comment(&self, issue_id: &str, body: &str) -> Result<(), Error> {
        let body = self.without_token(body);
        let answer =
            self.send(include_str!("add_comment.graphql"), json!({"id": issue_id, "body": body})).await?;
        let Err(error) = answer.as_given::<String>("/addComment/commentEdge/node/id") else { return Ok(()) };
        Err(match answer.errors.first().and_then(|fault| fault.kind.as_deref()) {
            Some("FORBIDDEN" | "NOT_FOUND" | "UNPROCESSABLE") => Error::Refused(error.to_string()),
            _ => Error::NoAnswer(error.to_string()),
        })
    }

    /// A token that has lost its access finds no repository either, so only a missing issue counts as deleted.
    async fn about(&self, name: IssueName<'_>, operation: &str) -> Result<Option<Answer>, Error> {
        let answer = self.send(operation, naming(name)).await?;
        if answer.lacks("/repository") {
            return Err(Error::NoRepository(name.repository()));
        }
        Ok((!answer.lacks(ISSUE)).then_some(answer))
    }

    /// By the item that a listing gave: an issue need not name a project of another owner, and may name one that
    /// the token cannot read.
    async fn place(&self, board: &Board, id: &str) -> Result<Option<Fields>, Error> {
        let key = (board.owner.clone(), board.project.0, id.to_owned());
        let listed = self.endpoint.item_ids.lock().await.get(&key).cloned();
        let Some(item) = listed else { return self.place_among_projects(board, id).await };
        let answer = self.send(include_str!("item.graphql"), with_fields(board, json!({"id": item}))).await?;
        if answer.lacks("/node") {
            // It may have been put back, as a new item.
            return Ok(confined(self.place_among_projects(board, id).await)?.unwrap_or(None));
        }
        answer.whole("/node").map(Fields::unless_archived)
    }

    async fn place_among_projects(&self, board: &Board, id: &str) -> Result<Option<Fields>, Error> {
        let (operation, variables) =
            (include_str!("placements.graphql"), with_fields(board, json!({"id": id})));
        let first = self.send(operation, variables.clone()).await?.whole("/node/list")?;
        let all: Vec<Placement> = self.read_on(first, operation, variables).await?;
        let path = format!("/{}/projects/{}", board.owner, board.project.0).to_lowercase();
        let is_ours = |placement: &Placement| placement.project.url.to_lowercase().ends_with(&path);
        Ok(all.into_iter().find(is_ours).and_then(|placement| placement.fields.unless_archived()))
    }

    async fn complete(&self, id: &str, first: Result<FirstPages, Error>) -> Result<Details, Error> {
        let (first, of) = (first?, || json!({"id": id}));
        let names = |all: Vec<Named>| all.into_iter().map(|named| named.name).collect::<Vec<_>>();
        Ok(Details {
            parent: first.parent,
            assignees: names(
                self.read_on(first.assignees, include_str!("more_assignees.graphql"), of()).await?,
            ),
            labels: names(self.read_on(first.labels, include_str!("more_labels.graphql"), of()).await?),
            blockers: self.read_on(first.blocked_by, include_str!("more_blockers.graphql"), of()).await?,
            sub_issues: self.read_on(first.sub_issues, include_str!("more_sub_issues.graphql"), of()).await?,
            comments: self.read_on(first.comments, include_str!("more_comments.graphql"), of()).await?,
            reopened_at: first.timeline_items.nodes.last().map(|event| event.created_at),
        })
    }

    async fn read_on<T: DeserializeOwned>(
        &self,
        mut page: Page<T>,
        operation: &str,
        mut variables: Value,
    ) -> Result<Vec<T>, Error> {
        let (mut all, mut walk) = (Vec::new(), Walk::default());
        loop {
            all.extend(page.nodes);
            let Some(cursor) = walk.after(page.page_info)? else { return Ok(all) };
            variables["after"] = cursor.into();
            page = self.send(operation, variables.clone()).await?.whole("/node/list")?;
        }
    }
}

impl Listing {
    /// Gives the ids of the issue and of its item.
    fn add(&mut self, answer: &Answer, place: &str) -> Option<(String, String)> {
        let kind = answer.as_given::<String>(&format!("{place}/type"));
        if matches!(kind.as_deref(), Ok("DRAFT_ISSUE" | "PULL_REQUEST")) {
            return None;
        }
        let Ok(issue) = answer.whole::<Summary>(&format!("{place}/content")) else {
            self.hidden.push(answer.as_given(place).ok());
            return None;
        };
        let issue_id = issue.id.clone();
        self.items.push(Item { issue, fields: answer.whole(place).map(Fields::unless_archived) });
        Some((issue_id, answer.as_given(&format!("{place}/id")).ok()?))
    }
}

/// The cursors so far, so that a list that goes in circles ends.
#[derive(Default)]
struct Walk(BTreeSet<String>);

impl Walk {
    fn after(&mut self, page: Cursor) -> Result<Option<String>, Error> {
        match page.end_cursor {
            _ if !page.has_next_page => Ok(None),
            Some(cursor) if self.0.insert(cursor.clone()) => Ok(Some(cursor)),
            _ => Err(Error::Unreadable("GitHub cut a list short, and gave no way to read on".into())),
        }
    }
}

/// Keeps an error that concerns one thing as that thing's result, and passes on any other.
fn confined<T>(result: Result<T, Error>) -> Result<Result<T, Error>, Error> {
    match result {
        Ok(_) | Err(Error::Unreadable(_)) => Ok(result),
        Err(error) => Err(error),
    }
}

fn naming(name: IssueName) -> Value {
    json!({"owner": name.owner, "repo": name.repo, "number": name.number})
}

fn with_fields(board: &Board, mut variables: Value) -> Value {
    variables["statusField"] = board.status_field.as_str().into();
    variables["laneField"] = board.lane_field.as_str().into();
    variables
}
