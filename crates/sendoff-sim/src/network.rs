//! Everything between a device and the server. A request travels by itself once it has left, so it
//! can arrive after its sender has given up or died.

use std::future::pending;
use std::sync::Arc;

use sendoff::{Attempt, Outcome, Reply, Request, Transport, TransportError};
use sendoff_protocol::header;
use tokio::sync::oneshot;

use crate::coverage::Point;
use crate::event::{Event, Met, Millis, Sent};
use crate::process::Process;
use crate::server::Arrival;
use crate::tasks::WORLD;
use crate::wire::{self, Wire};
use crate::world::{LEASE, MINUTE, SECOND, Sim, TIMEOUT, sleep, span};

type Answer = Result<Reply, TransportError>;

/// Far less than the server's retention: no key can protect against a request that is older.
const LONGEST_DELAY: Millis = 3 * MINUTE;

impl Transport for Process {
    fn send(&self, request: Request) -> impl Future<Output = Answer> + Send {
        self.exchange(request.into())
    }
}

/// Tells the checkers when the client lets go of a request, in whichever way.
struct Waiting<'a>(&'a Sim, usize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.emit(Event::Over { request: self.1 });
    }
}

impl Process {
    /// The app's own handler, with its own idea of what a status means.
    pub(crate) async fn handle(self: Arc<Self>, attempt: Attempt) -> Outcome {
        let reply = match self.exchange(attempt.into()).await {
            Ok(reply) => reply,
            Err(error) => return error.into(),
        };
        let cause = format!("HTTP {}", reply.status());
        let outcome = match wire::met(Some(&reply)) {
            Met::Status { status: 201, .. } => Outcome::delivered(),
            Met::Status { status: 401, .. } => Outcome::unauthorized(),
            Met::Status { status: 409 | 412, .. } => Outcome::conflict(cause),
            Met::Status { status: 422, .. } => Outcome::rejected(cause),
            Met::Status { status: 511, .. } => Outcome::unreachable(cause),
            Met::Status { retry_after: Some(pause), .. } => {
                Outcome::retry(cause).retry_after(span(pause))
            }
            Met::Status { status: 429 | 503, .. } => Outcome::retry(cause),
            _ => Outcome::maybe(cause),
        };
        outcome.with_reply(reply)
    }

    async fn exchange(&self, wire: Wire) -> Answer {
        let (sim, items) = (&self.sim, wire.items());
        let (count, at) = (items.len(), sim.now());
        let (request, bearer) =
            sim.with(|world| (world.record.requests.len(), world.logins.owner(&wire)));
        let conditions = *self.conditions.borrow();
        sim.emit(Event::Sent(Sent {
            no: request,
            store: self.store,
            at,
            bearer,
            conditions,
            items,
        }));
        let _waiting = Waiting(sim, request);
        if wire.is_batch() {
            sim.reach(Point::Batch);
        }
        let mut account = bearer;
        if let Some(request) = wire.push_request() {
            sim.reach(if request.token.is_some() { Point::PushBind } else { Point::PushUnbind });
            sim.emit(Event::PushSent { store: self.store, bearer, request });
            account = Some(sendoff::push::ACCOUNT);
        }
        if sim.hits(Point::RunFrozen, 4) {
            sim.emit(Event::Interrupted { store: self.store });
            // Mostly it thaws just as another run has taken its lease over.
            let (rival, late) =
                if sim.chance(70) { (LEASE, 400) } else { (sim.draw(0..=2 * LEASE), LEASE) };
            sim.freeze(rival + sim.draw(1..=late));
            account.inspect(|account| self.run_uninvited(account, rival));
        }

        let (answer, answered) = oneshot::channel();
        let trip = trip(sim.clone(), wire, request);
        sim.spawn(WORLD, async move { drop(answer.send(trip.await)) });
        let Ok(Some((answer, left))) = answered.await else { return pending().await };
        if sim.now() > at + LEASE {
            sim.reach(Point::LateResult);
        }
        let met = match &answer {
            Ok(reply) => {
                wire::parts(reply, count).iter().map(|part| observe(sim, part.as_ref())).collect()
            }
            Err(_) => vec![if left { Met::Broken } else { Met::Unreachable }; count],
        };
        sim.emit(Event::Answered { request, met });
        answer
    }
}

fn observe(sim: &Sim, part: Option<&Reply>) -> Met {
    let met = wire::met(part);
    match met {
        Met::Skipped => sim.reach(Point::LaneSkipped),
        Met::InFlight => sim.reach(Point::InFlight),
        Met::Status { status: 401, .. } => sim.reach(Point::Unauthorized),
        Met::Status { status: 410, .. } => sim.reach(Point::KeyExpired),
        Met::Status { status: 413, .. } => sim.reach(Point::BatchSplit),
        _ if part.is_some_and(|reply| reply.header(header::REPLAYED).is_some()) => {
            sim.reach(Point::Replayed)
        }
        _ => {}
    }
    met
}

/// The answer, and whether the request left the device. `None` is silence.
async fn trip(sim: Sim, wire: Wire, request: usize) -> Option<(Answer, bool)> {
    let broken = || (Err(TransportError::interrupted("the connection broke")), true);
    let lost = || sim.chance(50).then(broken);
    let dedupes = wire.path != "/plain";
    sleep(sim.draw(1..=300)).await;
    if sim.with(|world| world.server.is_none()) || sim.hits(Point::Unreachable, 10) {
        return Some((Err(TransportError::not_sent("the connection was refused")), false));
    }
    if let Some(reply) = intercept(&sim, dedupes) {
        return Some((Ok(reply), true));
    }
    if sim.hits(Point::RequestLost, 5) {
        return lost();
    }
    if dedupes && sim.hits(Point::RequestDuplicated, 6) {
        let (copier, copy, delay) = (sim.clone(), wire.clone(), delay(&sim));
        sim.spawn(WORLD, async move {
            sleep(delay).await;
            arrive(&copier, copy, request, true).await;
        });
    }
    if sim.hits(Point::RequestDelayed, 6) {
        sleep(delay(&sim)).await;
    }
    let Some(reply) = arrive(&sim, wire, request, false).await else { return Some(broken()) };
    if sim.hits(Point::ReplyLost, 8) {
        return lost();
    }
    if sim.hits(Point::BadGateway, 3) {
        return Some((Ok(Reply::new(sim.one_of([500, 502, 504]))), true));
    }
    let slow = sim.hits(Point::ReplyDelayed, 6);
    sleep(if slow { delay(&sim) } else { sim.draw(1..=300) }).await;
    Some((Ok(reply), true))
}

fn delay(sim: &Sim) -> Millis {
    sim.draw(0..=sim.one_of([0, SECOND, 2 * TIMEOUT, 2 * TIMEOUT, LONGEST_DELAY]))
}

/// What a proxy or a portal answers in the server's place.
fn intercept(sim: &Sim, echoes: bool) -> Option<Reply> {
    if sim.hits(Point::Throttled, 5) {
        let (reply, pause) = (Reply::new(sim.one_of([429, 503])), sim.one_of([0, 2, 20, 20, 600]));
        return Some(if pause > 0 {
            reply.with_header("retry-after", &pause.to_string())
        } else {
            reply
        });
    }
    if sim.hits(Point::BadGateway, 3) {
        return Some(Reply::new(502));
    }
    // Without an echo to look for, no client can tell a portal's 200 from the server's.
    let portal = || Reply::new(if echoes { sim.one_of([200, 302, 511]) } else { 511 });
    sim.hits(Point::CaptivePortal, 4).then(|| portal().with_body("<h1>Welcome</h1>"))
}

/// `None` if the server is down, or goes down, or drops the request.
async fn arrive(sim: &Sim, wire: Wire, request: usize, duplicate: bool) -> Option<Reply> {
    let (server, tenant, newest) = sim.with(|world| {
        world.newest_arrival = world.newest_arrival.max(request);
        (world.server.clone(), world.logins.tenant(&wire), world.newest_arrival)
    });
    if request < newest {
        sim.reach(Point::Reordered);
    }
    let (server, (reply, replied)) = (server?, oneshot::channel());
    let (pid, served) =
        (server.pid, server.serve(sim.clone(), wire, Arrival { request, duplicate, tenant }));
    sim.spawn(pid, async move { drop(reply.send(served.await)) });
    replied.await.ok()?
}
