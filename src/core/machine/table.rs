//! The transition table: the only place that says which state follows which.

use crate::core::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Event {
    Asked,
    Paused,
    Resumed,
    Withdrawn,
    Dismissed,
    Admitted,
    Joined,
    Claimed,
    ClaimedForChannel,
    Released,
    Alive,
    StopAsked,
    Exited,
    Interrupted,
    GaveUp,
    HandedOver,
    Replied,
    Inherited,
    Homeless,
    Returned,
    Marked,
    AskedAgain,
    Echoed,
    Adopted,
}

/// The state after `event`, or `None` if the event means nothing in this state. A task without a row
/// counts as `Closed`. No arm is a wildcard, so a new state or event does not compile until every pair
/// has been decided.
#[rustfmt::skip]
pub fn next(state: State, event: Event) -> Option<State> {
    use Event::*;
    use State::*;
    match (event, state) {
        (Asked, Closed) => Some(Waiting),
        (Asked, Waiting | Held | Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Marking) => None,

        (Paused, Waiting) => Some(Held),
        (Admitted, Waiting) => Some(Claiming),
        (Joined, Waiting) => Some(Riding),
        (Paused | Admitted | Joined, Held | Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Marking | Closed) => None,

        (Resumed, Held) => Some(Waiting),
        (Resumed, Waiting | Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Marking | Closed) => None,

        (Withdrawn, Waiting | Held) => Some(Marking),
        (Withdrawn, Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Marking | Closed) => None,

        (Dismissed, Waiting | Held | Handing | Handed | Delivering | Parked) => Some(Closed),
        (Dismissed, Riding | Claiming | Starting | Running | Stopping | Marking | Closed) => None,

        (Claimed, Claiming) => Some(Starting),
        (ClaimedForChannel, Claiming) => Some(Handing),
        (Claimed | ClaimedForChannel, Waiting | Held | Riding | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Marking | Closed) => None,

        (Released, Riding | Claiming | Handing) => Some(Waiting),
        (Released, Waiting | Held | Starting | Running | Stopping | Handed | Delivering | Parked | Marking | Closed) => None,

        (Alive, Starting) => Some(Running),
        (Alive, Waiting | Held | Riding | Claiming | Running | Stopping | Handing | Handed | Delivering | Parked | Marking | Closed) => None,

        (StopAsked, Starting | Running) => Some(Stopping),
        (StopAsked, Waiting | Held | Riding | Claiming | Stopping | Handing | Handed | Delivering | Parked | Marking | Closed) => None,

        (Exited, Starting | Running | Stopping) => Some(Delivering),
        (Exited, Waiting | Held | Riding | Claiming | Handing | Handed | Delivering | Parked | Marking | Closed) => None,

        (Interrupted, Starting | Running | Handed) => Some(Waiting),
        (Interrupted, Waiting | Held | Riding | Claiming | Stopping | Handing | Delivering | Parked | Marking | Closed) => None,

        (GaveUp, Waiting | Held | Riding | Claiming | Handing | Handed) => Some(Delivering),
        (GaveUp, Starting | Running | Stopping | Delivering | Parked | Marking | Closed) => None,

        (HandedOver, Handing) => Some(Handed),
        (HandedOver, Waiting | Held | Riding | Claiming | Starting | Running | Stopping | Handed | Delivering | Parked | Marking | Closed) => None,

        (Replied, Delivering | Riding) => Some(Marking),
        (Replied, Waiting | Held | Claiming | Starting | Running | Stopping | Handing | Handed | Parked | Marking | Closed) => None,

        (Inherited, Riding | Closed) => Some(Delivering),
        (Inherited, Waiting | Held | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Marking) => None,

        (Homeless, Delivering) => Some(Parked),
        (Homeless, Waiting | Held | Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Parked | Marking | Closed) => None,

        (Returned, Parked) => Some(Delivering),
        (Returned, Waiting | Held | Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Marking | Closed) => None,

        (Marked, Marking) => Some(Closed),
        (AskedAgain, Marking) => Some(Waiting),
        (Marked | AskedAgain, Waiting | Held | Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Closed) => None,

        (Echoed, Closed) => Some(Marking),
        (Echoed, Waiting | Held | Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Marking) => None,

        (Adopted, Closed) => Some(Running),
        (Adopted, Waiting | Held | Riding | Claiming | Starting | Running | Stopping | Handing | Handed | Delivering | Parked | Marking) => None,
    }
}

#[cfg(test)]
pub mod listing;
