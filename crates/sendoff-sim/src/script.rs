//! The course of one seed: work and faults in a random mix, then healing, then the reckoning.

use sendoff::{Conditions, State};

use crate::app::App;
use crate::coverage::Point;
use crate::event::Event;
use crate::login::TOKEN_MARK;
use crate::phone::Phone;
use crate::server::Server;
use crate::world::{ACCOUNTS, HOUR, LEASE, MINUTE, RETENTION, SECOND, Sim, lock, sleep};
use crate::{Checked, Files, at_once};

/// Longer than any delay, freeze or outage that began before the world healed.
const AFTERMATH: u64 = 5 * MINUTE;
/// Longer than any wait that a healthy outbox may still have ahead.
const PATIENCE: u64 = HOUR;
/// After this many rounds of decisions, whatever is still held is discarded.
const ROUNDS: usize = 3;

pub(crate) struct Script {
    sim: Sim,
    files: Files,
    phones: Vec<Phone>,
}

impl Script {
    pub(crate) async fn play(sim: Sim, files: Files) -> Checked {
        Server::start(&sim, files.new_server()?)?;
        let phones =
            (0..if sim.chance(15) { 2 } else { 1 }).map(|store| Phone::new(&sim, &files, store));
        let mut script = Self { phones: phones.collect::<Checked<_>>()?, sim, files };
        // Most seeds are short, which makes them cheap and their traces easy to read.
        for _ in 0..script.sim.draw(3..=script.sim.one_of([5, 5, 8, 12, 24])) {
            script.turn().await?;
        }
        script.heal().await?;
        script.reckon().await
    }

    async fn turn(&mut self) -> Checked {
        let sim = self.sim.clone();
        let phone = sim.draw(0..=self.phones.len() as u64 - 1) as usize;
        let account = ACCOUNTS[usize::from(sim.chance(30))];
        let app = self.phones[phone].app()?;
        if sim.rolls(Point::KilledMidRun, 6) {
            sim.light_fuse(app.process.pid, sim.draw(1..=25));
        }
        if sim.chance(60) {
            (0..sim.one_of([1, 1, 1, 2, 4])).try_for_each(|_| app.enqueue(account))?;
        } else {
            self.tend(&app, account)?;
        }
        app.stir_push()?;
        drop(app);
        sleep(sim.draw(0..=sim.one_of([0, 300, SECOND, 5 * SECOND, 2 * LEASE]))).await;
        self.disturb(phone, account).await
    }

    /// What a person or the app does, other than enqueue.
    fn tend(&self, app: &App, account: &'static str) -> Checked {
        let sim = &self.sim;
        let mut lines = app.look()?;
        if sim.chance(85) {
            lines.retain(|line| line.state == State::Held);
        }
        sim.pick(&lines).iter().try_for_each(|line| app.decide(line))?;
        if sim.hits(Point::Cursor, 15) {
            app.read_cursor(account)?;
        }
        if sim.hits(Point::SendNow, 5) {
            at_once(app.outbox.account(account).send_now())?;
        }
        if sim.chance(40) {
            sign_in_where_needed(app)?;
        }
        Ok(())
    }

    async fn disturb(&mut self, index: usize, account: &'static str) -> Checked {
        let (sim, count) = (self.sim.clone(), self.phones.len());
        if count < 3 && sim.hits(Point::BackupRestored, 2) {
            let copy = self.phones[index].backup(&self.files, count)?;
            self.phones.push(copy);
        }
        let phone = &mut self.phones[index];
        if sim.hits(Point::TokenExpired, 5) {
            sim.with(|world| world.logins.expire_all());
        }
        if sim.hits(Point::ClockJump, 4) {
            phone.set_clock();
        }
        if sim.hits(Point::ConditionsLost, 4) {
            phone.set_conditions(
                Conditions::ALL - sim.one_of([Conditions::NETWORK, Conditions::CHARGING]),
            )?;
        } else if lock(&phone.device).conditions != Conditions::ALL && sim.chance(30) {
            phone.set_conditions(Conditions::ALL)?;
        }
        if sim.hits(Point::RunsOverlap, 6) {
            phone.app()?.process.run_uninvited(account, 0);
        }
        if sim.hits(Point::SecondProcess, 2) {
            phone.second_process(account)?;
        }
        if sim.hits(Point::AccountSwitch, 4) {
            // The login library has moved on before the app tells the outbox.
            lock(&phone.device).tokens.remove(account);
            sleep(sim.draw(0..=5 * SECOND)).await;
            let app = phone.app()?;
            app.sign_out(account)?;
            let other = ACCOUNTS[usize::from(account == ACCOUNTS[0])];
            app.sign_in(other)?;
            app.set_push_user(Some(other))?;
        }
        if sim.rolls(Point::ClientKilled, 2) {
            phone.app()?.process.kill(Point::ClientKilled);
        }
        if sim.hits(Point::Reboot, 3) {
            phone.power_off();
            sleep(sim.draw(0..=MINUTE)).await;
        }
        if sim.hits(Point::LongOutage, 4) {
            match sim.chance(70) {
                true => phone.power_off(),
                false => phone.set_conditions(Conditions::NONE)?,
            }
            sleep(sim.draw(RETENTION - 2 * MINUTE..=RETENTION + sim.one_of([0, HOUR, HOUR]))).await;
            Server::prune(&sim);
        }
        Ok(())
    }

    /// Ends every fault. It gives no help that a fault has not made necessary, so that a wake-up
    /// which the outbox itself lost stays lost.
    async fn heal(&mut self) -> Checked {
        self.sim.note(format_args!("the world heals"));
        self.sim.with(|world| {
            world.healed = true;
            world.tasks.fuses.clear();
        });
        sleep(AFTERMATH).await;
        for phone in &mut self.phones {
            let (store, conditions, has_handler) = {
                let mut device = lock(&phone.device);
                (device.store, device.conditions, std::mem::replace(&mut device.has_handler, true))
            };
            let app = phone.app()?;
            if !has_handler {
                // An update of the app brings the handler.
                self.sim.kill(app.process.pid);
                self.sim.emit(Event::Interrupted { store });
            }
            let app = phone.app()?;
            if conditions != Conditions::ALL {
                phone.set_conditions(Conditions::ALL)?;
            }
            if lock(&phone.device).owes_sweep {
                at_once(app.outbox.sweep())?;
            }
            sign_in_where_needed(&app)?;
            app.revive_push()?;
        }
        Ok(())
    }

    async fn reckon(&mut self) -> Checked {
        let sim = self.sim.clone();
        for round in 0.. {
            sleep(PATIENCE).await;
            if round == 0 {
                Server::show_channels(&sim)?;
            }
            Server::prune(&sim);
            let mut decided = false;
            for phone in &mut self.phones {
                let app = phone.app()?;
                let lines = app.look()?;
                sim.emit(Event::Settled { store: app.process.store, lines: lines.clone() });
                for held in lines.iter().filter(|line| line.state == State::Held) {
                    // An earlier decision of this round may have moved it.
                    let now = at_once(app.outbox.account(&held.account).get(&held.id))?;
                    if now.is_some_and(|now| now.operation.state == State::Held) {
                        if round < ROUNDS {
                            app.decide(held)?
                        } else {
                            app.take(Point::Discard, held)?
                        }
                    }
                    decided = true;
                }
            }
            if !decided {
                break;
            }
        }
        for (store, phone) in self.phones.iter_mut().enumerate() {
            let app = phone.app()?;
            ACCOUNTS.into_iter().try_for_each(|account| app.read_cursor(account))?;
            let file = std::fs::read(phone.close()?)?;
            let has_token = memchr::memmem::find(&file, TOKEN_MARK.as_bytes()).is_some();
            sim.emit(Event::Searched { store, has_token });
        }
        Ok(())
    }
}

fn sign_in_where_needed(app: &App) -> Checked {
    let refused = at_once(app.outbox.status())?.needs_login;
    ACCOUNTS.into_iter().try_for_each(|account| {
        let logged_out = !lock(&app.process.device).tokens.contains_key(account);
        if logged_out || refused.iter().any(|name| name == account) {
            app.sign_in(account)
        } else {
            Ok(())
        }
    })
}
