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
        let mut origin = first;
        for (start, _) in stamps.iter().step_by(2) {
            if start.since(origin)?.is_none() {
                origin = start;
            }
        }
        let span = |pair: &[(Arc<Timestamp>, Label)]| {
            let ((start, label), (stop, _)) = (&pair[0], &pair[1]);
            Ok(Span {
                statement: Statement {
                    name: label.name,
                    file: label.file,
                    line: label.line,
                },
                stream: label.stream(),
                start: start.since(origin)?.unwrap_or_default(),
                duration: stop.since(start)?.unwrap_or_default(),
            })
        };
        Ok(Profile {
            spans: stamps.chunks_exact(2).map(span).collect::<Result<_>>()?,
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

impl Profile {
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
        for Span {
            statement,
            stream,
            start,
            duration,
        } in spans
        {
            let stream = stream.as_deref().unwrap_or("stream");
            let track = tracks
                .iter()
                .position(|&(name, busy_until)| name == stream && busy_until <= *start);
            let track = track.unwrap_or_else(|| {
                let (tid, name) = (tracks.len() + 1, json_string(stream));
                let thread = format!(r#""ph":"M","pid":1,"tid":{tid},"name":"thread_name""#);
                events.push(format!(r#"{{{thread},"args":{{"name":{name}}}}}"#));
                tracks.push((stream, *start));
                tid - 1
            });
            tracks[track].1 = *start + *duration;
            let (tid, name) = (track + 1, json_string(statement.name));
            let (start, duration) = (microseconds(*start), microseconds(*duration));
            let source = json_string(&format!("{}:{}", statement.file, statement.line));
            let slice = format!(r#""ph":"X","pid":1,"tid":{tid},"name":{name}"#);
            let times = format!(r#""ts":{start:.3},"dur":{duration:.3}"#);
            events.push(format!(
                r#"{{{slice},{times},"args":{{"source":{source}}}}}"#
            ));
        }
        format!("{{\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::<(Statement, u32, Duration)>::new();
        for span in &self.spans {
            match rows.iter_mut().find(|row| row.0 == span.statement) {
                Some(row) => (row.1, row.2) = (row.1 + 1, row.2 + span.duration),
                None => rows.push((span.statement, 1, span.duration)),
            }
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.2));
        write!(
            f,
            "{:>12} {:>7} {:>10}  node",
            "total us", "count", "mean us"
        )?;
        rows.into_iter().try_for_each(|(statement, count, total)| {
            write!(
                f,
                "\n{:12.2} {count:7} {:10.2}  {statement}",
                microseconds(total),
                microseconds(total / count)
            )
        })
    }
}
