//! A cycle's state, together with all that lets it skip gangs.

use super::eventual_fit::EventualFit;
use super::fit_cache::FitCache;
use super::state::CycleState;
use super::unlent_room::UnlentRoom;
use super::victim_room::VictimRoom;
use super::victim_searches::VictimSearches;
use super::wanted_flavors::WantedFlavors;

pub struct Context<'a> {
    pub state: CycleState<'a>,
    pub fit_cache: FitCache,
    pub eventual_fit: EventualFit,
    pub unlent_room: UnlentRoom,
    pub victim_room: VictimRoom,
    pub searches: VictimSearches<'a>,
    pub wanted: WantedFlavors,
}
