//! What Muster promises under default settings, each tried in a way that could break it.

mod bookings;
mod causes;
mod evictions;
mod guarantees;
mod item_kinds;
mod limits;
mod stuck_work;
