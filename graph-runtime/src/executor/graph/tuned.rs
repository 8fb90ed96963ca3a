//! A graph that tunes itself: it runs each launch as its [`Tuner`] says, and times some of them.
//!
//! Most strategies are patches of one instance. Plain edges need a second one, which exists only
//! while it is being tried or has won.

use super::instance::{Instance, Overlap, Setting};
use super::tuner::{Tuner, Turn};
use super::{Captures, GraphBackend};
use crate::check::Layout;
use crate::context::Place;
use crate::driver::{Event, Stream};
use crate::error::Result;
use crate::executor::backend::Submission;
use crate::executor::changes::{Changes, HeldParameters};
use crate::executor::history::{Candidate, Tuning};
use crate::executor::pack::Pack;
use crate::lower::Strategy;
use crate::memory::Buffer;
use crate::options::TuningMode;
use std::collections::VecDeque;
use std::time::Duration;

pub(super) struct TunedGraph {
    active: Instance,
    /// The other instance, with the parameters that it held when it last ran.
    parked: Option<(Instance, HeldParameters)>,
    /// Instances to drop after the launches so far.
    retired: Vec<Instance>,
    /// `None` if there is nothing to choose, or tuning is off.
    trials: Option<Box<Trials>>,
}

struct Trials {
    tuner: Tuner,
    turn: Turn,
    /// The timed launches that have not been read yet, each between two events.
    pending: VecDeque<(Turn, [Event; 2])>,
    spare_events: Vec<[Event; 2]>,
    /// What the latest survey wrote, and before that nothing.
    start_times: Option<Buffer<u64>>,
    /// Cleared when the graph with plain edges could not be built or patched.
    offers_plain_edges: bool,
    launches: usize,
    builds: u64,
    patches: u64,
}

/// What a launch brings, and what the launch before it left.
#[derive(Clone, Copy)]
pub(super) struct Update<'a> {
    pub pack: &'a Pack<'a>,
    pub layout: &'a Layout,
    pub captures: &'a Captures,
    pub changes: &'a Changes,
    pub held: &'a HeldParameters,
}

impl TunedGraph {
    pub fn new(
        backend: &GraphBackend,
        pack: &Pack<'_>,
        layout: &Layout,
        captures: &Captures,
    ) -> Result<Self> {
        let overlap = match backend.settings.tuning {
            TuningMode::Forced(_) => Overlap::Always,
            TuningMode::On | TuningMode::Off => Overlap::UnlessDoubtful,
        };
        let active = Instance::new(backend, pack, layout, captures, overlap)?;
        let first = if active.is_plain {
            Strategy::PlainEdges
        } else {
            Strategy::Cautious
        };
        let trials = || Trials {
            tuner: Tuner::new(first),
            turn: Turn::Run(first),
            pending: VecDeque::new(),
            spare_events: Vec::new(),
            start_times: None,
            offers_plain_edges: true,
            launches: 0,
            builds: 0,
            patches: 0,
        };
        let tunes = backend.settings.tuning != TuningMode::Off && active.is_tunable();
        Ok(Self {
            active,
            parked: None,
            retired: Vec::new(),
            trials: tunes.then(|| Box::new(trials())),
        })
    }

    /// Readies it for the next launch. After an error, which says why, it must be rebuilt.
    #[inline]
    pub fn update(&mut self, backend: &GraphBackend, update: Update<'_>) -> Result<(), String> {
        let Some(mut trials) = self.trials.take() else {
            let Update {
                pack,
                captures,
                changes,
                ..
            } = update;
            return (self
                .active
                .update(pack, captures, changes, Setting::CAUTIOUS))
            .map(drop);
        };
        let linked = match &mut self.parked {
            Some((parked, _)) if self.active.is_plain => parked,
            _ => &mut self.active,
        };
        let setting = match trials.next_setting(backend, linked, update.pack) {
            Ok(setting) => setting,
            Err(error) => {
                // A survey in flight still writes their memory.
                self.trials = Some(trials);
                return Err(format!("a timing failed: {error}"));
            }
        };
        let mut updated = self.switch(backend, update, setting, &mut trials);
        if let (Err(reason), Strategy::PlainEdges) = (&updated, setting.strategy) {
            log::debug!("plain edges are no longer a candidate: {reason}");
            trials.withdraw_plain_edges();
            updated = self.switch(backend, update, Setting::CAUTIOUS, &mut trials);
            self.retired
                .extend(self.parked.take().map(|(plain, _)| plain));
        }
        if self.parked.is_some() && trials.tuner.is_settled() {
            self.retired
                .extend(self.parked.take().map(|(loser, _)| loser));
        }
        self.trials = Some(trials);
        updated
    }

    #[inline]
    fn switch(
        &mut self,
        backend: &GraphBackend,
        update: Update<'_>,
        setting: Setting,
        trials: &mut Trials,
    ) -> Result<(), String> {
        let Update {
            pack,
            layout,
            captures,
            mut changes,
            held,
        } = update;
        let wants_plain = setting.strategy == Strategy::PlainEdges;
        let mut missed = Changes::default();
        if wants_plain != self.active.is_plain {
            let (other, parameters) = match self.parked.take() {
                Some(parked) => parked,
                None => {
                    let overlap = if wants_plain {
                        Overlap::Never
                    } else {
                        Overlap::Always
                    };
                    let built = Instance::new(backend, pack, layout, captures, overlap);
                    trials.builds += 1;
                    (
                        built.map_err(|it| it.to_string())?,
                        HeldParameters::of(pack.plans()),
                    )
                }
            };
            self.parked = Some((std::mem::replace(&mut self.active, other), held.clone()));
            parameters.find_changes(pack.plans(), &mut missed);
            trials.patches += missed.nodes.len() as u64;
            changes = &missed;
        }
        trials.patches += self.active.update(pack, captures, changes, setting)? as u64;
        Ok(())
    }

    #[inline]
    pub fn launch(
        &mut self,
        stream: &Stream,
        pack: &mut Pack<'_>,
        captures: &Captures,
        to: &mut Submission<'_>,
    ) -> Result<()> {
        if !self.retired.is_empty() {
            to.keep.push(Box::new(std::mem::take(&mut self.retired)));
        }
        let Some(trials) = self
            .trials
            .as_mut()
            .filter(|it| !matches!(it.turn, Turn::Run(_)))
        else {
            return self.active.launch(stream, pack, captures, to);
        };
        let new_event = || Event::with_timing(stream.context());
        let events = match trials.spare_events.pop() {
            Some(events) => events,
            None => [new_event()?, new_event()?],
        };
        stream.record(&events[0])?;
        self.active.launch(stream, pack, captures, to)?;
        stream.record(&events[1])?;
        trials.pending.push_back((trials.turn, events));
        Ok(())
    }

    pub fn destroy_early(&mut self) {
        self.active.destroy_early();
        (self.parked.iter_mut()).for_each(|(parked, _)| parked.destroy_early());
    }

    pub fn report(&self) -> Option<Tuning> {
        let Trials {
            tuner,
            builds,
            patches,
            ..
        } = self.trials.as_deref()?;
        let candidate = |(strategy, scores): &(Strategy, Vec<f32>)| {
            let mean = scores.iter().sum::<f32>() / scores.len() as f32;
            let time = Duration::try_from_secs_f32(mean / 1e6).ok()?;
            let name = strategy.name();
            Some(Candidate { name, time })
        };
        Some(Tuning {
            chosen: tuner.chosen.name(),
            is_settled: tuner.is_settled(),
            candidates: tuner.scores.iter().filter_map(candidate).collect(),
            builds: *builds,
            patches: *patches,
        })
    }
}

impl Trials {
    /// Reads the timings that have come in, without waiting, and asks the tuner for the next turn.
    /// `linked` is the instance with programmatic edges, unless that has lost and been dropped.
    #[inline]
    fn next_setting(
        &mut self,
        backend: &GraphBackend,
        linked: &mut Instance,
        pack: &Pack<'_>,
    ) -> Result<Setting> {
        while let Some((turn, [start, end])) = self.pending.front()
            && end.is_done()?
        {
            match (turn, &self.start_times) {
                (Turn::Survey, Some(times)) => {
                    let mut candidates = linked.candidates(&times.to_vec()?, pack);
                    candidates.retain(|&it| self.offers_plain_edges || it != Strategy::PlainEdges);
                    self.tuner.note_candidates(candidates);
                }
                _ => self.tuner.note_time(1e3 * start.milliseconds_until(end)?),
            }
            self.spare_events
                .extend(self.pending.pop_front().map(|(_, events)| events));
        }
        self.turn = match backend.settings.tuning {
            TuningMode::Forced(schedule) => self.forced_turn(schedule, linked, pack),
            TuningMode::On | TuningMode::Off => self.tuner.next_turn(),
        };
        let (Turn::Run(strategy) | Turn::Time(strategy)) = self.turn else {
            // Both instances have the same nodes.
            let times = match self.start_times.take() {
                Some(times) => times,
                None => Buffer::zeros(Place::Gpu(backend.gpu), linked.nodes())?,
            };
            let survey = Some(self.start_times.insert(times).region().address);
            return Ok(Setting {
                survey,
                ..Setting::CAUTIOUS
            });
        };
        Ok(Setting {
            strategy,
            survey: None,
        })
    }

    /// For tests: the strategies with these indices in turn, with every kernel taken to be short.
    #[cold]
    fn forced_turn(&mut self, schedule: &[usize], linked: &mut Instance, pack: &Pack<'_>) -> Turn {
        linked.begin_survey();
        linked.candidates(&vec![1; linked.nodes()], pack);
        self.launches += 1;
        match Strategy::ALL.get(schedule[(self.launches - 1) % schedule.len()]) {
            Some(Strategy::PlainEdges) if !self.offers_plain_edges => Turn::Run(Strategy::Cautious),
            Some(&strategy) => Turn::Run(strategy),
            None => Turn::Survey,
        }
    }

    fn withdraw_plain_edges(&mut self) {
        (self.tuner, self.turn) = (
            Tuner::new(Strategy::Cautious),
            Turn::Run(Strategy::Cautious),
        );
        self.offers_plain_edges = false;
        self.pending.clear();
    }
}
