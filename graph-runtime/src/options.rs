//! A graph's settings, from the program and from the environment.

use crate::error::{Result, error};

/// How a [`Graph`](crate::Graph) runs its plans on a GPU. A host device always runs twins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Executor {
    /// As a CUDA graph.
    #[default]
    Graph,
    /// Node by node on plain streams, for debugging and comparison.
    Streams,
    /// On plain streams, waiting after each node, so that a fault names its node.
    SynchronizedStreams,
}

/// Settings for [`Graph::with_options`](crate::Graph::with_options).
///
/// The variables `GRAPH_RUNTIME_EXECUTOR` (`graph`, `streams` or `streams-sync`),
/// `GRAPH_RUNTIME_PROGRAMMATIC_EDGES` and `GRAPH_RUNTIME_TUNING` (`on` or `off`) override them.
///
/// ```
/// # use graph_runtime::{prelude::*, Executor, Options};
/// let options = Options::new().executor(Executor::Streams).cache_size(4);
/// let graph = Graph::with_options(&Device::host(), options);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options(Settings);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub executor: Executor,
    pub programmatic_edges: bool,
    pub tuning: bool,
    pub cache_size: usize,
    pub host_seed: Option<u64>,
}

impl Settings {
    pub fn overlaps(&self) -> bool {
        self.programmatic_edges && self.executor == Executor::Graph
    }

    /// Whether the environment leaves any graph its programmatic edges.
    pub fn any_may_overlap() -> bool {
        let settings = Options::new().with_environment();
        settings.map_or(true, |it| it.overlaps())
    }
}

impl Default for Options {
    fn default() -> Self {
        Self(Settings {
            executor: Executor::Graph,
            programmatic_edges: true,
            tuning: true,
            cache_size: usize::MAX,
            host_seed: None,
        })
    }
}

impl Options {
    /// The defaults: a CUDA graph with programmatic edges that tunes itself.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the executor.
    pub fn executor(mut self, executor: Executor) -> Self {
        self.0.executor = executor;
        self
    }

    /// Whether eligible kernels may start before their predecessors have ended.
    pub fn programmatic_edges(mut self, on: bool) -> Self {
        self.0.programmatic_edges = on;
        self
    }

    /// Whether a graph that is launched often tries several ways to overlap its kernels, on those
    /// launches, and keeps the fastest. Results are the same in each.
    pub fn tuning(mut self, on: bool) -> Self {
        self.0.tuning = on;
        self
    }

    /// Caps the number of shapes that keep their executables, which is otherwise limited only by
    /// their size. A shape that the cache turns away runs on plain streams.
    pub fn cache_size(mut self, shapes: usize) -> Self {
        self.0.cache_size = shapes;
        self
    }

    /// Makes a host device run nodes in a random order that the edges allow.
    pub fn shuffle_host_order(mut self, seed: u64) -> Self {
        self.0.host_seed = Some(seed);
        self
    }

    pub(crate) fn as_given(&self) -> Settings {
        self.0
    }

    pub(crate) fn with_environment(&self) -> Result<Settings> {
        let executors = [
            ("graph", Executor::Graph),
            ("streams", Executor::Streams),
            ("streams-sync", Executor::SynchronizedStreams),
        ];
        let switch = [("on", true), ("off", false)];
        let edges = variable("GRAPH_RUNTIME_PROGRAMMATIC_EDGES", &switch)?;
        Ok(Settings {
            tuning: variable("GRAPH_RUNTIME_TUNING", &switch)?.unwrap_or(self.0.tuning),
            executor: variable("GRAPH_RUNTIME_EXECUTOR", &executors)?.unwrap_or(self.0.executor),
            programmatic_edges: edges.unwrap_or(self.0.programmatic_edges),
            ..self.0
        })
    }
}

/// `None` if the variable is unset or empty.
fn variable<T: Copy>(name: &str, accepted: &[(&str, T)]) -> Result<Option<T>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = value.to_string_lossy();
    let is_given = |(word, _): &&(&str, T)| word.eq_ignore_ascii_case(value.trim());
    let meaning = accepted.iter().find(is_given).map(|&(_, meaning)| meaning);
    if meaning.is_some() || value.trim().is_empty() {
        return Ok(meaning);
    }
    let words = Vec::from_iter(accepted.iter().map(|(word, _)| format!("`{word}`"))).join(", ");
    Err(error!(
        InvalidArgument,
        "{name} is {value:?}; set it to one of {words}"
    ))
}
