//! The choice between patching an executable, building one, and plain streams.

use super::cache::Cache;
use super::changes::Changes;
use super::chooser::Choice;
use super::history::reason_for_new_shape;
use super::pack::Pack;
use super::sketch;

pub(super) enum Route {
    /// The current executable of the shape's pool with this index.
    Patch(usize),
    /// The first executable of a new pool, with the reason.
    BuildFirst(String),
    /// A further executable for the shape's pool with this index.
    BuildAnother(usize),
    Streams,
}

/// Which routes a graph may take.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Policy {
    Cheapest,
    /// Nothing is built.
    Frozen,
    OnlyStreams,
}

/// For a patch, `changes` then says how the pack differs from what the executable holds.
#[inline]
pub(super) fn choose(
    cache: &mut Cache,
    pack: &Pack<'_>,
    policy: Policy,
    changes: &mut Changes,
) -> Route {
    let entry = cache.entry(pack.shape);
    let passes = pack.plans().len();
    // On streams, functions that have already run for these captures would run a second time.
    let needs_graph = entry.captures.has_unspent();
    let Some(index) = entry.pools.iter().position(|it| it.passes == passes) else {
        let may_build = policy == Policy::Cheapest;
        let must_build = needs_graph || !pack.plans()[0].suits_streams();
        return match may_build && (cache.admits(pack.shape) || must_build) {
            true => build_first(cache, pack),
            false => Route::Streams,
        };
    };
    let pool = &mut entry.pools[index];
    // Calls that keep state are captured at every launch, which costs more than issuing them.
    let recaptures = sketch::capture_cost(pool.current().calls.count_recaptured());
    if !needs_graph && pool.chooser.are_streams_cheaper_than(recaptures) {
        return Route::Streams;
    }
    match pool.choose(pack, &entry.captures, policy == Policy::Frozen, changes) {
        Choice::Patch(_) => Route::Patch(index),
        Choice::Build => Route::BuildAnother(index),
        Choice::Streams if needs_graph => Route::Patch(index),
        Choice::Streams => Route::Streams,
    }
}

#[cold]
fn build_first(cache: &mut Cache, pack: &Pack<'_>) -> Route {
    let passes = pack.plans().len();
    Route::BuildFirst(match cache.entry(pack.shape).pools.is_empty() {
        true => reason_for_new_shape(&pack.plans()[0], cache.latest_built()),
        false => format!("the first pack of {passes} `#[relaunch]` passes of this shape"),
    })
}
