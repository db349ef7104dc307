//! A device in the script's hands, and the faults that befall it as a whole.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use sendoff::{Conditions, Until};
use tokio::sync::oneshot;

use crate::app::App;
use crate::coverage::Point;
use crate::device::{Device, DeviceClock, Habits, YEAR};
use crate::event::{Event, StoreNo};
use crate::scheduler::Worker;
use crate::world::{ACCOUNTS, EPOCH, MINUTE, Sim, lock, span};
use crate::{Checked, Files, at_once};

pub(crate) struct Phone {
    sim: Sim,
    pub(crate) device: Arc<Mutex<Device>>,
    app: Option<App>,
    /// It boots before the app next starts.
    off: bool,
}

impl Phone {
    pub(crate) fn new(sim: &Sim, files: &Files, store: StoreNo) -> Checked<Self> {
        let has_source = sim.has(Point::SourceRow) && sim.chance(60);
        let habits = Habits {
            resident: sim.chance(40),
            batches: sim.has(Point::Batch),
            has_push: sim.has(Point::PushBind) && sim.chance(35),
            has_source,
            // A row that is collected again is recognised only while its receipt is kept.
            forgets_receipts: !has_source && sim.chance(40),
            concurrency: sim.one_of([1, 2, 8]),
        };
        sim.note(format_args!("store {store} has {habits:?}"));
        let device = Device {
            store,
            path: files.new_store(store)?,
            habits,
            clock: DeviceClock::default(),
            conditions: Conditions::ALL,
            tokens: ACCOUNTS.map(|it| (it, sim.with(|world| world.logins.issue(it)))).into(),
            source: Vec::new(),
            push_user: Some(ACCOUNTS[0]),
            push_token: 0,
            has_handler: sim.chance(80),
            owes_sweep: false,
            processes: Vec::new(),
        };
        let mut phone =
            Self { sim: sim.clone(), device: Arc::new(Mutex::new(device)), app: None, off: false };
        phone.app()?;
        Ok(phone)
    }

    /// The running app, which is started if need be.
    pub(crate) fn app(&mut self) -> Checked<App> {
        loop {
            if let Some(app) = self.app.as_ref().filter(|app| !self.sim.is_dead(app.process.pid)) {
                return Ok(app.clone());
            }
            if std::mem::take(&mut self.off) {
                self.boot();
            }
            lock(&self.device).owes_sweep = false;
            self.app = Some(App::start(&self.sim, &self.device, true)?);
        }
    }

    pub(crate) fn power_off(&mut self) {
        let mut device = lock(&self.device);
        device.processes.drain(..).for_each(|pid| self.sim.kill(pid));
        self.sim.emit(Event::Interrupted { store: device.store });
        (self.app, self.off) = (None, true);
    }

    fn boot(&self) {
        let (sim, mut device) = (&self.sim, lock(&self.device));
        let (now, store, clock) = (sim.now(), device.store, &mut device.clock);
        (clock.boot, clock.booted_at) = (sim.draw(1..=u64::MAX), now);
        if sim.hits(Point::ClockJump, 15) {
            clock.set(sim.one_of([0, YEAR, -YEAR, -(EPOCH + now).cast_signed()]));
        }
        sim.note(format_args!("store {store} boots with its clock {} ms off", clock.skew));
        if clock.was_set {
            sim.emit(Event::LostTrackOfTime { store });
        }
    }

    pub(crate) fn set_clock(&self) {
        let (skew, mut device) = (self.sim.one_of([0, 0, YEAR, -YEAR]), lock(&self.device));
        self.sim.note(format_args!("store {} has its clock set {skew} ms off", device.store));
        device.clock.set(skew);
    }

    pub(crate) fn set_conditions(&mut self, conditions: Conditions) -> Checked {
        let app = self.app()?;
        self.sim.note(format_args!("store {} has {conditions:?}", app.process.store));
        lock(&self.device).conditions = conditions;
        app.process.conditions.send_replace(conditions);
        Ok(at_once(app.outbox.set_conditions(conditions))?)
    }

    /// Another process opens the same file and makes one run.
    pub(crate) fn second_process(&mut self, account: &'static str) -> Checked {
        let (sim, main) = (self.sim.clone(), self.app()?);
        let second = App::start(&sim, &self.device, false)?;
        let (pid, (alive, gone)) = (second.process.pid, oneshot::channel::<()>());
        if sim.rolls(Point::KilledMidRun, 15) {
            sim.light_fuse(pid, sim.draw(1..=15));
        }
        sim.spawn(pid, async move {
            let until = Until::drained().within(span(MINUTE));
            second.process.run(&Worker::Account(second.runners[account].clone()), until).await;
            // It exits with whatever else it had begun.
            second.sim.kill(pid);
            second.sim.emit(Event::Interrupted { store: second.process.store });
            drop(alive);
        });
        sim.spawn(main.process.pid, async move {
            drop(gone.await);
            // These stand for the periodic sweep, and for the poll that an inline store lacks.
            let noticed = main.set_endpoints().and(main.outbox.sweep().await);
            if !main.sim.is_dead(main.process.pid) {
                main.sim.insist(noticed);
            }
        });
        Ok(())
    }

    /// A new device with a copy of this one's files as they are now. It is still switched off.
    pub(crate) fn backup(&self, files: &Files, store: StoreNo) -> Checked<Self> {
        let old = lock(&self.device).clone();
        let path = files.store(store);
        std::fs::copy(&old.path, &path)?;
        if log_of(&old.path).exists() {
            std::fs::copy(log_of(&old.path), log_of(&path))?;
        }
        self.sim.emit(Event::Copied { from: old.store });
        let device = Arc::new(Mutex::new(Device { store, path, processes: Vec::new(), ..old }));
        Ok(Self { sim: self.sim.clone(), device, app: None, off: true })
    }

    /// Closes the store, which folds its log into its file.
    pub(crate) fn close(&mut self) -> Checked<PathBuf> {
        let app = self.app()?;
        self.power_off();
        at_once(app.outbox.close());
        Ok(app.outbox.path().to_owned())
    }
}

fn log_of(store: &Path) -> PathBuf {
    store.with_extension("db-wal")
}
