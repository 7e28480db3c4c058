//! Commands that are typed in the notes. Each acts once, whatever crashes, and gets a final status.

use super::notes::Properties;
use super::*;

pub struct Typed {
    command: Command,
    properties: Properties,
    times_obeyed: u32,
}

impl World {
    pub(super) fn type_command(&mut self, under: TaskId) {
        let command = Command {
            verb: [Verb::Undo, Verb::Undo, Verb::Pause, Verb::Resume, Verb::Approve][self.random.usize(..5)],
            watcher: self.watcher("claude").name.clone(),
            digest: 0,
            written_at: self.now().wall,
            quiet_in: 0,
            editing_for: 0,
            above: vec![under],
            nearest_task: None,
            question: None,
            refusal: None,
        };
        let id = TaskId::from(format!("command {}", self.notes.commands.len()));
        self.notes.commands.insert(id, Typed { command, properties: Properties::default(), times_obeyed: 0 });
        self.request_sweep(NOTES);
    }

    pub(super) fn read_commands(&self) -> impl Iterator<Item = Observation> {
        let pending = self.notes.commands.iter().filter(|(_, typed)| typed.properties.is_pending());
        pending.map(|(id, typed)| {
            typed.properties.observation(id.as_str(), Presence::Command(typed.command.clone()))
        })
    }

    pub(super) fn write_to_command(&mut self, task: Task, job: Job) {
        let (landing, has_nothing_to_undo) = (task.clone(), self.random.bool());
        let land = move |world: &mut Self| match job {
            Job::Reply { .. } if has_nothing_to_undo => WriteResult::Refused("nothing to undo".into()),
            Job::Reply { .. } => WriteResult::Applied,
            _ => {
                world.notes.commands.get_mut(&landing.id).unwrap().properties = Properties::closed(&landing);
                WriteResult::Applied
            }
        };
        self.command(land, move |world, outcome| world.wrote(&task, outcome));
    }

    pub(super) fn record_command(&mut self, id: &TaskId) {
        let typed = self.notes.commands.get_mut(id).unwrap();
        typed.times_obeyed += 1;
        assert!(typed.times_obeyed == 1 || self.ledger.was_damaged, "{id} was carried out twice");
    }

    pub(super) fn check_that_commands_are_marked(&self) {
        for (id, typed) in &self.notes.commands {
            assert!(typed.properties.status().is_final(), "{id} has no final status");
        }
    }
}
