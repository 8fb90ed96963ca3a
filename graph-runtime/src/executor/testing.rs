//! What the workspace's tests do to a graph between its launches.

use super::pool::Pool;
use super::runner::Runner;
use crate::lower::Candidate;

const SURVEY: &str = "survey";

/// The names of the candidates of tuning, and that of the launch which times each kernel.
pub fn every_turn() -> Vec<&'static str> {
    let names = Candidate::ALL.map(Candidate::name);
    names.into_iter().chain([SURVEY]).collect()
}

impl Runner {
    /// Makes the next launch of each tuned executable run with the candidate of this name, with all
    /// kernels taken to be short. The name is one of [`every_turn`].
    pub fn dictate_candidate(&mut self, name: &str) {
        let candidate = Candidate::ALL.into_iter().find(|it| it.name() == name);
        assert!(
            candidate.is_some() || name == SURVEY,
            "no candidate is named {name:?}"
        );
        let executables = self.cache.pools().flat_map(Pool::executables);
        executables.for_each(|it| it.dictate(candidate));
    }

    /// Builds graphs as for a driver of this version, so that a newer one can test them.
    pub fn assume_driver(&mut self, version: i32) {
        if let Some(graphs) = &mut self.graphs {
            graphs.driver_version = version;
        }
    }
}
