//! `demo --dashboard`: work in every state, made by the real daemon, and the page that shows it.

use std::time::Duration;

use anyhow::Result;

use super::script::{FAILING_REQUEST, LONG_REQUESTS, SLOW_REQUEST};
use super::{Demo, REQUEST, screen};
use crate::daemon::api::wire::{Steering, Target};
use crate::dashboard::{self, Options};
use crate::km::bridge::{Client, Endpoint};

const MARKUP_REQUEST: &str = "is <script>alert(1)</script> safe in the screencast?";
const HELD_REQUEST: &str = "and what about the venue?";
const CHECK_EVERY: Duration = Duration::from_millis(100);

impl Demo {
    pub(super) fn show_dashboard(&mut self, options: Options) -> Result<()> {
        screen::say("Making sample work. Its tokens and costs are made up.")?;
        let (loaded, page) = (self.sandbox.loaded()?, self.page_id.clone());
        self.add_notes(&page)?;
        let answered = self.request(&page, REQUEST)?;
        self.add_notes(&answered)?;
        let (markup, failing) = (self.request(&page, MARKUP_REQUEST)?, self.request(&page, FAILING_REQUEST)?);
        for (id, status) in [(&answered, "done"), (&markup, "done"), (&failing, "error")] {
            self.reach(id, status)?;
        }

        self.sandbox.client()?.steer(Steering::Pause(Target::Thread(answered.clone())))?;
        self.request(&self.last_reply(&answered)?, HELD_REQUEST)?;
        for text in LONG_REQUESTS {
            self.reach(&self.request(&page, text)?, "running")?;
        }
        self.reach(&self.request(&page, SLOW_REQUEST)?, "queued")?;

        screen::heading("Both slots are taken: cancel a run, and the queued request starts")?;
        let endpoint = Endpoint::new(self.graph.url(), &loaded.paths.config_dir, &loaded.config.profile)?;
        dashboard::serve(loaded.file, loaded.paths, Client::new(endpoint)?, options, async {
            loop {
                tokio::time::sleep(CHECK_EVERY).await;
                self.check()?;
            }
        })
    }

    fn request(&self, parent_id: &str, text: &str) -> Result<String> {
        self.graph.add_block(parent_id, &format!("[[{}]] {text}", self.trigger))
    }
}
