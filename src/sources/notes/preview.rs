//! What a run of a block would be sent, for `prompt`.

use std::borrow::Cow;

use super::block_tree::Known;
use super::draft::{self, Draft};
use super::explain::explain;
use super::{Mentions, NAME};
use crate::core::{Address, Now, Party, State, Task, TaskId, wall_clock};
use crate::km::bridge::BridgeError;
use crate::sources::launch;

impl Mentions {
    /// As if the owner asked for the block now.
    pub(super) async fn preview(&self, id: &TaskId) -> Result<Option<Result<String, String>>, BridgeError> {
        let (Some(tree), config) = (self.tree_of(id).await?, self.context.config()) else { return Ok(None) };
        let (targets, wanted) = (self.targets(&config), id.clone());
        let (row, items) = (self.context)
            .ask(move |machine| {
                let items = machine.rows().items_of(&wanted).map(|(_, text)| text);
                (machine.rows().task(&wanted).map(Cow::into_owned), Vec::from_iter(items))
            })
            .await;
        let party = Party::watcher(tree.root.properties.text("agent:watcher"));
        let blank =
            Task::new(id.clone(), Address { thread: id.clone(), source: NAME.into(), party }, Now::default());
        let mut task = row.unwrap_or(blank);
        // An open task stays a request whatever the baseline.
        let known = Known { is_open: true, ..Known::from(&task) };
        let observation = tree.observation(&targets, Some(&known), &Default::default(), wall_clock());
        let (Some(request), Ok(target)) = (observation.request(), tree.target(&targets, Some(&known))) else {
            return Ok(Some(Err(format!("{id} is no request: {}", explain(&tree, &targets).reason))));
        };
        match task.state() {
            State::Closed => task.attempts = Default::default(),
            state if state.is_queued() => task.attempts.count += 1,
            _ => {}
        }
        (task.thread, task.ask.session) = (request.thread.clone(), request.session.clone());

        let (client, roots) = (self.tab.connect().await?, draft::roots(&task, &[]));
        let trees = self.read_for_prompts(&client, &targets, &roots, &[id.to_string()]).await?;
        let Some(tree) = trees.get(id.as_str()) else { return Ok(None) };
        let draft =
            Draft { task: &task, target, tree, trees: &trees, batched: &[], items: &items, is_preview: true };
        let (prompt, _) = self.write_prompt(&client, draft).await?;
        let runner = target.watcher.runner(&task.runner).or(target.watcher.runners.first());
        Ok(Some(Ok(runner.map(|runner| launch::preface(&task, runner)).unwrap_or_default() + &prompt)))
    }
}
