//! The duration of each node of one launch.

use super::Statement;
use crate::error::Result;
use crate::plan::Label;
use crate::resources::Timestamp;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// The result of [`Graph::profile`](crate::Graph::profile). It prints as a table with one row for
/// each statement, longest first.
///
/// The events around each node add a few microseconds to it and rule out programmatic edges. A
/// conditional is one span, because its body can hold no events.
#[derive(Clone, Debug)]
pub struct Profile {
    spans: Vec<Span>,
}

/// One node's time in a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span {
    /// What ran.
    pub statement: Statement,
    /// The innermost declared stream.
    pub stream: Option<String>,
    /// When it began, counted from the first node's beginning.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
}

impl Profile {
    /// Takes a timestamp from before and one from after each node of a launch that has finished.
    pub(crate) fn read(stamps: &[(Arc<Timestamp>, Label)]) -> Result<Self> {
        let Some((first, _)) = stamps.first() else {
            return Ok(Profile { spans: Vec::new() });
        };
        // On several streams the first node in the source need not be the first to begin.
        let mut origin = first;
        for (start, _) in stamps.iter().step_by(2) {
            if start.since(origin)?.is_none() {
                origin = start;
            }
        }
        let span = |pair: &[(Arc<Timestamp>, Label)]| {
            let (start, label) = &pair[0];
            let (stop, _) = &pair[1];
            Ok(Span {
                statement: label.statement,
                stream: label.stream(),
                start: start.since(origin)?.unwrap_or_default(),
                duration: stop.since(start)?.unwrap_or_default(),
            })
        };
        let spans = stamps.chunks_exact(2).map(span).collect::<Result<_>>()?;
        Ok(Profile { spans })
    }

    /// The nodes in source order.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The profile as JSON in the trace event format, which Perfetto opens. Each stream is a track.
    pub fn to_trace(&self) -> String {
        // Spans on one track must not overlap, and streams of two functions can share a name.
        let mut tracks = Vec::<(&str, Duration)>::new();
        let mut spans: Vec<_> = self.spans.iter().collect();
        spans.sort_by_key(|span| span.start);
        let mut events = Vec::new();
        for span in spans {
            let stream = span.stream.as_deref().unwrap_or("stream");
            let is_free = |&(name, end): &(&str, Duration)| name == stream && end <= span.start;
            let track = tracks.iter().position(is_free).unwrap_or(tracks.len());
            let thread = format!(r#""pid":1,"tid":{}"#, track + 1);
            if track == tracks.len() {
                tracks.push((stream, span.start));
                let name = json_string(stream);
                let fields = format!(r#""ph":"M",{thread},"name":"thread_name""#);
                events.push(format!(r#"{{{fields},"args":{{"name":{name}}}}}"#));
            }
            tracks[track].1 = span.start + span.duration;
            let Statement { name, file, line } = span.statement;
            let [name, source] = [name, &format!("{file}:{line}")].map(json_string);
            let [start, duration] = [span.start, span.duration].map(microseconds);
            let times = format!(r#""ts":{start:.3},"dur":{duration:.3}"#);
            let fields = format!(r#""ph":"X",{thread},"name":{name},{times}"#);
            events.push(format!(r#"{{{fields},"args":{{"source":{source}}}}}"#));
        }
        format!("{{\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Each statement with its count and its total time.
        let mut rows = Vec::<(Statement, u32, Duration)>::new();
        for span in &self.spans {
            match rows.iter_mut().find(|row| row.0 == span.statement) {
                Some(row) => *row = (row.0, row.1 + 1, row.2 + span.duration),
                None => rows.push((span.statement, 1, span.duration)),
            }
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.2));
        f.write_str("    total us   count    mean us  node")?;
        rows.into_iter().try_for_each(|(statement, count, total)| {
            let [total, mean] = [total, total / count].map(microseconds);
            write!(f, "\n{total:12.2} {count:7} {mean:10.2}  {statement}")
        })
    }
}

fn json_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '\0'..' ' => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn microseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}
