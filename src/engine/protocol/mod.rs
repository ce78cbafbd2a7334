//! What passes between the engine and the API server.

mod purpose;
mod reply;
mod request;
mod watch;

use muster_api::GroupKind;

pub use self::purpose::{Action, Purpose};
pub use self::reply::{Permanent, Reply, RequestError, Transient};
pub use self::request::{Collection, Request};
pub use self::watch::{Event, PolicyKind, Served, Source, WatchError, WatchId};

#[derive(Debug)]
pub enum Input {
    Watched(WatchId, Event),
    /// `None` if the API server does not have the kind.
    Discovered(GroupKind, Result<Option<Served>, WatchError>),
    Replied(Purpose, Reply),
}

#[derive(Debug)]
pub enum Output {
    /// Starts a watch, in place of any earlier one with this ID.
    Watch(WatchId, Collection),
    Unwatch(WatchId),
    Discover(GroupKind),
    /// Each request must get exactly one reply.
    Send(Purpose, Request),
}
