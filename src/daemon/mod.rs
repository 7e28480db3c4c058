//! The running daemon: the scheduler's thread, the tokio tasks around it, and the control socket.

mod allocator;
pub mod api;
mod clock;
mod file_watch;
mod kill_switch;
mod ledger;
mod notices;
mod once;
mod open_files;
mod own_files;
mod pace;
mod pid_file;
mod reload;
mod scheduler;
pub mod siblings;
mod startup;
pub mod state_file;
mod sweeps;
mod tidy;
mod workers;

use std::any::Any;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context as _, anyhow};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tracing::{info, warn};

use self::kill_switch::SwitchFile;
use self::ledger::Ledger;
pub use self::notices::{NOTIFY_SEND, OSASCRIPT};
pub use self::pid_file::PidFile;
use self::scheduler::{Handle, Scheduler};
pub use self::startup::import_claude_tasks;
use self::sweeps::Sweeper;
use crate::agents;
use crate::config::{self, Config, ConfigError, Paths};
use crate::core::{Effect, Input, Transaction, Wall, wall_clock};
use crate::fleet;
use crate::km::bridge::{Client, Endpoint};
use crate::run::spool::Spool;
use crate::sources::{self, Context, Source, Tab};
use crate::util::mutex::Mutex;

const SAY_AGAIN_AFTER: Duration = Duration::from_secs(3600);
const CLEAR_PUSH_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Always,
    /// Sweep, wait for the runs and their replies, and exit.
    Once,
}

/// A config, and where it came from.
#[derive(Clone)]
pub struct Loaded {
    pub config: Config,
    /// Absolute.
    pub file: PathBuf,
    pub paths: Paths,
}

impl Loaded {
    pub fn read(file: &Path, paths: &Paths) -> Result<Self, ConfigError> {
        let config = config::load(file, paths, &sources::kinds())?;
        let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        Ok(Self { config, file, paths: paths.clone() })
    }
}

struct Daemon {
    config: watch::Sender<Arc<Config>>,
    unapplied: watch::Sender<reload::Unapplied>,
    started_at: Wall,
    context: Arc<Context>,
    scheduler: Handle,
    sweepers: Vec<Sweeper>,
    tab: Arc<Tab>,
    /// Why push is off, if it is.
    push_trouble: watch::Sender<Option<String>>,
    /// The way to etcd, once the daemon serves in a fleet.
    transactions: OnceLock<UnboundedSender<Transaction>>,
    said: Mutex<BTreeMap<String, Instant>>,
}

/// Runs until a signal. Runs carry on without it, and the next daemon picks them up.
pub fn run(loaded: Loaded, mode: Mode) -> anyhow::Result<()> {
    allocator::configure();
    let Loaded { config, paths, .. } = loaded.clone();
    let bridge = Client::new(Endpoint::from_env(&paths, &config.profile)?)?;
    let mut pid_file = PidFile::take(&paths.pid_file(&config.instance))?;
    siblings::refuse_twin(&loaded)?;
    open_files::raise_limit();
    let runtime = crate::util::runtime::new()?;
    config.warnings.iter().for_each(|warning| warn!("{warning}"));
    if config.watchers.is_empty() {
        // If this fails, the registration expires by itself.
        let _ = runtime.block_on(async {
            tokio::time::timeout(CLEAR_PUSH_WITHIN, Tab::clear_push(&bridge, &config)).await
        });
        info!("every watcher is disabled, so nothing new is started");
        if !config.store_dir().exists() {
            return Ok(());
        }
    }
    // With no watcher there may still be answers to deliver.
    let is_disabled = config.watchers.is_empty();
    let mode = if is_disabled { Mode::Once } else { mode };
    log_billing(&config);

    let (ledger, spool) = startup::open(&config)?;
    startup::point_to_migrate(&config, &paths, ledger.machine().rows());
    let served = Daemon::with(loaded, bridge, (ledger, spool), runtime, |daemon, effects| {
        daemon.serve(effects, mode, &mut pid_file)
    })?;
    match served {
        // A failure would only have launchd start it again.
        Err(error) if is_disabled => warn!("{error:#}"),
        served => served?,
    }
    Ok(())
}

fn log_billing(config: &Config) {
    let variables = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    agents::billing_report(config, variables).iter().for_each(|line| info!("{line}"));
}

impl Daemon {
    /// Runs `body` with the scheduler's thread beside it. A failed commit is the error, whatever `body` made of it.
    fn with<T, Body: Future<Output = T>>(
        Loaded { config, file, paths }: Loaded,
        bridge: Client,
        (ledger, spool): (Ledger, Spool),
        runtime: Runtime,
        body: impl FnOnce(Arc<Self>, UnboundedReceiver<Effect>) -> Body,
    ) -> anyhow::Result<T> {
        let (effects, to_carry_out) = unbounded_channel();
        let (scheduler, handle) = Scheduler::new(ledger, SwitchFile::new(paths.kill_switch_file()), effects);
        let config = watch::Sender::new(Arc::new(config));
        let context = Arc::new(Context {
            config: config.subscribe(),
            config_file: file,
            paths,
            spool,
            exe: env::current_exe().context("cannot find this program's own path")?,
            scheduler: Box::new(handle.clone()),
        });
        let tab = Arc::new(Tab::new(context.clone(), bridge));
        let daemon = Arc::new(Self {
            sweepers: sources::start(&context, &tab).into_iter().map(Sweeper::new).collect(),
            config,
            unapplied: watch::Sender::default(),
            started_at: wall_clock(),
            context,
            scheduler: handle.clone(),
            tab,
            push_trouble: watch::Sender::default(),
            transactions: OnceLock::new(),
            said: Mutex::default(),
        });

        let scheduler = thread::Builder::new().name("scheduler".into()).spawn(|| scheduler.run())?;
        let outcome = runtime.block_on(body(daemon, to_carry_out));
        handle.stop();
        runtime.shutdown_background();
        scheduler.join().map_err(|_| anyhow!("the scheduler panicked"))??;
        Ok(outcome)
    }

    async fn serve(
        self: Arc<Self>,
        effects: UnboundedReceiver<Effect>,
        mode: Mode,
        pid_file: &mut PidFile,
    ) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let link = api::socket_link(&self.context.config_file, &self.context.paths);
        let socket = api::Socket::bind(&self.context.config(), link)?;
        let mut services = tokio::task::JoinSet::new();
        for index in 0..self.sweepers.len() {
            let daemon = self.clone();
            services.spawn(async move { daemon.sweepers[index].run(&daemon.context).await });
        }
        if mode == Mode::Always && self.context.config().push {
            services.spawn(self.clone().push());
        }
        if mode == Mode::Always {
            services.spawn(self.clone().follow_config(signal(SignalKind::hangup())?));
        }
        if let Some(settings) = self.context.config().fleet.clone() {
            services.spawn(self.clone().stay_in_fleet(settings));
        }
        services.spawn(self.clone().tidy());
        tokio::spawn(self.clone().adopt_late_orphans());
        tokio::spawn(self.clone().warn_of_clashes());
        // This one ends when the scheduler does.
        services.spawn(self.clone().work(effects));
        tokio::select! {
            outcome = self.attend_to(mode) => outcome,
            outcome = self.listen(socket, pid_file) => outcome,
            Some(ended) = services.join_next() => Ok(ended?),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    }

    async fn attend_to(&self, mode: Mode) -> anyhow::Result<()> {
        let mut unread = Vec::new();
        for sweeper in &self.sweepers {
            if let Some(first) = sweeper.heartbeat.subscribe().wait_for(Option::is_some).await?.clone() {
                unread.extend(first.obstacle);
                unread
                    .extend(first.problems.iter().map(|(watcher, problem)| format!("{watcher}: {problem}")));
            }
        }
        self.scheduler.call(|_| ()).await.context("the scheduler has stopped")?;
        let names: Vec<String> =
            self.context.config().watchers.iter().map(|watcher| watcher.name.clone()).collect();
        info!("watching: {}", if names.is_empty() { "nothing".into() } else { names.join(", ") });
        match mode {
            Mode::Always => std::future::pending().await,
            Mode::Once => self.finish(unread).await,
        }
    }

    async fn push(self: Arc<Self>) {
        let report = |trouble: Option<String>| {
            if self.push_trouble.send_replace(trouble.clone()) != trouble {
                match trouble {
                    Some(reason) => info!("push is off, so changes are found by the sweep: {reason}"),
                    None => info!("push is on again"),
                }
            }
        };
        self.tab.push(|source| self.request_sweep(source), report).await;
    }

    async fn stay_in_fleet(self: Arc<Self>, settings: config::Fleet) {
        let (sender, transactions) = unbounded_channel();
        self.transactions.get_or_init(|| sender);
        let tell = |news| self.tell(Input::Fleet(news));
        fleet::stay_joined(&self.context.config(), &settings, transactions, tell).await;
    }

    fn sweeper(&self, source: &str) -> Option<&Sweeper> {
        self.sweepers.iter().find(|sweeper| sweeper.source.name() == source)
    }

    /// For a command that is one source's own.
    fn source<S: Source>(&self) -> &S {
        let mut sources = self.sweepers.iter().map(|sweeper| &*sweeper.source as &dyn Any);
        sources.find_map(<dyn Any>::downcast_ref).expect("every source is started")
    }

    fn request_sweep(&self, source: &str) {
        self.sweeper(source).into_iter().for_each(Sweeper::request_sweep);
    }

    fn tell(&self, input: Input) {
        self.context.scheduler.tell(input);
    }

    /// True unless the log has had this complaint lately.
    fn is_news(&self, complaint: &str) -> bool {
        let mut said = self.said.lock();
        said.retain(|_, at| at.elapsed() < SAY_AGAIN_AFTER);
        !said.contains_key(complaint) && said.insert(complaint.to_owned(), Instant::now()).is_none()
    }
}
