//! Events, waits and stream arrays, where the macro cannot resolve them from the text.

use super::{Node, Origin, Recorder};
use crate::error::error;
use crate::plan::{Kind, Site, WAIT};
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

const MAX_LANES: usize = 1024;

/// A point in a stream, made by `record!` and awaited with `wait!`. It is an ordinary value, valid
/// within the launch that recorded it.
///
/// ```
/// # use graph_runtime::prelude::*;
/// #[cuda_graph(streams(producer, consumer))]
/// fn relay(x: &mut Slice<u32>, y: &mut Slice<u32>) {
///     #[stream(producer)]
///     fill(&mut x, 7);
///     let events: Vec<Event> = vec![record!(producer)];
///     wait!(consumer, events[0]);
///     #[stream(consumer)]
///     copy(&mut y, &x);
/// }
///
/// let device = Device::host();
/// let (mut x, mut y) = (device.zeros(1)?, device.zeros(1)?);
/// Graph::new(&device).launch(relay(&mut x, &mut y))?;
/// assert_eq!(y.to_vec()?, [7]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Event {
    launch: u64,
    node: Node,
    /// The arm of a conditional that it was recorded in, or 0.
    arm: u32,
}

/// The last node of each stream of a stream array. They are on the heap, because a recursive
/// function with 1,024 streams would otherwise overflow its stack.
pub struct Lanes(Vec<Node>);

thread_local! {
    /// The vectors of dropped [`Lanes`], so that a steady launch allocates nothing.
    static SPARE_LANES: RefCell<Vec<Vec<Node>>> = const { RefCell::new(Vec::new()) };
}

impl Drop for Lanes {
    fn drop(&mut self) {
        // This fails only while the thread ends, and the vector is then freed.
        let _ = SPARE_LANES.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.0)));
    }
}

impl Deref for Lanes {
    type Target = [Node];

    #[inline]
    fn deref(&self) -> &[Node] {
        &self.0
    }
}

impl DerefMut for Lanes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Node] {
        &mut self.0
    }
}

impl Recorder {
    /// Where each stream of the current function begins.
    #[inline]
    pub fn start(&self) -> Node {
        self.frame.start
    }

    /// A stream array.
    pub fn lanes<const N: usize>(&self) -> Lanes {
        const {
            assert!(
                0 < N && N <= MAX_LANES,
                "a stream array has 1 to 1024 streams"
            )
        };
        let spare = SPARE_LANES.try_with(|spare| spare.borrow_mut().pop());
        let mut nodes = spare.ok().flatten().unwrap_or_default();
        nodes.clear();
        nodes.resize(N, self.start());
        Lanes(nodes)
    }

    /// Checks an index into a stream array.
    #[inline]
    pub fn pick<I>(&mut self, site: &'static Site, lanes: &[Node], index: I) -> usize
    where
        I: TryInto<usize> + Copy + std::fmt::Display,
    {
        let count = lanes.len();
        if let Some(index) = index.try_into().ok().filter(|&index| index < count) {
            return index;
        }
        let name = site.stream;
        let error = error!(
            InvalidArgument,
            "there is no stream `{name}[{index}]`, as `{name}` has {count}; take the index modulo \
             {count}"
        );
        self.fail_at(Origin::at(site.name, site), error);
        0
    }

    /// One node that stands for all of `nodes`.
    #[inline]
    pub fn join(&mut self, nodes: &[Node]) -> Node {
        match *nodes {
            [] => self.start(),
            [only] => self.not_before_start(only),
            _ if self.failed() => Node::NONE,
            _ => {
                let follows = self.follow_all(nodes, None);
                let origin = Origin::at("join", self.current_scope().site);
                self.push(origin, Kind::Join, follows)
            }
        }
    }

    /// An event that follows `nodes`.
    #[inline]
    pub fn record(&mut self, nodes: &[Node]) -> Event {
        let mut node = self.join(nodes);
        // Under `streams(auto)` a function's start is yet to be replaced, so the event needs a node.
        if node.0 == self.frame.start.0 && !self.writer.plan.marks.is_empty() {
            node = self.join(&[node, node]);
        }
        Event {
            launch: self.writer.claims.id(),
            node,
            arm: self.current_scope().arm,
        }
    }

    /// A node that follows both a stream's last nodes and `event`.
    pub fn wait(
        &mut self,
        site: &'static Site,
        stream: &[Node],
        event: impl std::borrow::Borrow<Event>,
    ) -> Node {
        let event = *event.borrow();
        if self.failed() {
            return Node::NONE;
        }
        let refusal = if event.launch != self.writer.claims.id() {
            "this event is from another launch; launches are ordered by their buffers, so \
             drop the `wait!`"
        } else if event.arm != self.current_scope().arm {
            "an event cannot enter or leave an `on_device!` body; wait for it before that \
             statement, or record it after"
        } else {
            let follows = self.follow_all(stream, Some(event.node));
            return self.push(Origin::at(WAIT, site), Kind::Join, follows);
        };
        self.fail_at(Origin::at(WAIT, site), error!(InvalidArgument, "{refusal}"))
    }

    pub(super) fn current_scope(&self) -> &crate::plan::Scope {
        &self.writer.plan.scopes[self.frame.scope as usize]
    }
}
