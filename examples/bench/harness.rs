//! Runs the variants of a case in turns, and checks each one's output against the first's.

use graph_runtime::{Buffer, Device, Error, Graph, Launch, Plain, Slice};
use std::time::Instant;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Run<'a, S> = Box<dyn FnMut(&mut S) -> Result<()> + 'a>;

const WARM_UPS: usize = 2;
/// How many launches of an executable come before the timings, so that it has tuned itself.
pub const STEADY: usize = 300;
/// So many launches are enough to build an executable, and too few to tune it.
pub const VISITS: usize = 15;

pub struct Row {
    pub case: &'static str,
    pub variant: String,
    /// The median for one step.
    pub microseconds: f64,
    pub correct: bool,
    pub note: String,
}

/// Variants that all work on one `state`.
pub struct Contest<'a, S> {
    pub case: &'static str,
    /// How many steps one run of a variant makes.
    pub steps: usize,
    pub rounds: usize,
    pub state: S,
    /// Runs before each variant, outside the timed part.
    pub reset: fn(&mut S) -> Result<()>,
    pub digest: fn(&S) -> Result<u64>,
    pub variants: Vec<Variant<'a, S>>,
}

pub struct Variant<'a, S> {
    name: &'static str,
    prepare: Run<'a, S>,
    run: Run<'a, S>,
}

impl<'a, S> Contest<'a, S> {
    pub fn variant(&mut self, name: &'static str, run: impl FnMut(&mut S) -> Result<()> + 'a) {
        self.prepared_variant(name, |_| Ok(()), run);
    }

    /// `prepare` runs just before the timed part.
    pub fn prepared_variant(
        &mut self,
        name: &'static str,
        prepare: impl FnMut(&mut S) -> Result<()> + 'a,
        run: impl FnMut(&mut S) -> Result<()> + 'a,
    ) {
        let (prepare, run) = (Box::new(prepare), Box::new(run));
        self.variants.push(Variant { name, prepare, run });
    }

    /// Times each variant until it has returned and `device`'s stream is idle.
    pub fn run(self, device: &Device) -> Result<Vec<Row>> {
        self.run_rounds(device, true)
    }

    /// Unless all rounds have the `same_inputs`, outputs are only compared within a round.
    pub fn run_rounds(mut self, device: &Device, same_inputs: bool) -> Result<Vec<Row>> {
        let mut samples = vec![(Vec::new(), true); self.variants.len()];
        let mut expected = None;
        for _ in 0..WARM_UPS + self.rounds {
            expected = expected.filter(|_| same_inputs);
            for (variant, (times, correct)) in self.variants.iter_mut().zip(&mut samples) {
                (self.reset)(&mut self.state)?;
                device.synchronize()?;
                (variant.prepare)(&mut self.state)?;
                let start = Instant::now();
                (variant.run)(&mut self.state)?;
                device.synchronize()?;
                times.push(start.elapsed().as_secs_f64() * 1e6 / self.steps as f64);
                let digest = (self.digest)(&self.state)?;
                *correct &= *expected.get_or_insert(digest) == digest;
            }
        }
        let rows = self
            .variants
            .iter()
            .zip(samples)
            .map(|(variant, (mut times, correct))| Row {
                case: self.case,
                variant: variant.name.to_owned(),
                microseconds: median(&mut times[WARM_UPS..]),
                correct,
                note: String::new(),
            });
        Ok(rows.collect())
    }
}

/// Lets one of several contests stand for a case: that at `rank`, counting from the one where the
/// last variant gains least on the first. It is correct only if all are, and lists all the ratios.
pub fn representative(mut contests: Vec<Vec<Row>>, rank: usize) -> Vec<Row> {
    let ratio = |rows: &[Row]| rows[0].microseconds / rows[rows.len() - 1].microseconds;
    let correct = contests.iter().flatten().all(|row| row.correct);
    let ratios: String = contests
        .iter()
        .map(|rows| format!(" {:.3}", ratio(rows)))
        .collect();
    contests.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    let mut rows = contests.swap_remove(rank);
    rows.iter_mut().for_each(|row| row.correct = correct);
    if let Some(last) = rows.last_mut() {
        last.note = format!("all ratios:{ratios} {}", last.note);
    }
    rows
}

/// Launches until a graph has had its time to tune itself. It has that long in any real run.
pub fn warm_up(mut launch: impl FnMut() -> std::result::Result<Launch, Error>) -> Result<()> {
    Ok((0..STEADY).try_for_each(|_| launch()?.wait())?)
}

/// What the graph chose, and what each candidate measured, on one line.
pub fn tuning_note(graph: &Graph) -> String {
    let text = graph
        .tuning()
        .map(|tuning| tuning.to_string().replace('\n', ";"));
    Vec::from_iter(text.iter().flat_map(|text| text.split_whitespace())).join(" ")
}

pub fn hash_floats<T: Plain + Into<f32>>(slice: &Slice<T>) -> Result<u64> {
    let values = slice.to_vec()?.into_iter().map(T::into);
    match values
        .map(|value: f32| value.is_finite().then(|| value.to_bits()))
        .collect::<Option<Vec<_>>>()
    {
        Some(bits) => Ok(hash(&bits)),
        None => Err("a result is not finite, so comparing it shows nothing".into()),
    }
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn hash(words: &[u32]) -> u64 {
    words.iter().fold(0, |hash: u64, &word| {
        (hash ^ u64::from(word)).wrapping_mul(0x100_0000_01b3)
    })
}

pub fn hash_slices<'a>(mut slices: impl Iterator<Item = &'a Slice<u32>>) -> Result<u64> {
    slices.try_fold(0, |sum: u64, slice| {
        Ok(sum.rotate_left(7) ^ hash(&slice.to_vec()?))
    })
}

pub fn hash_all(buffers: &[Buffer<u32>]) -> Result<u64> {
    hash_slices(buffers.iter().map(|buffer| &**buffer))
}

/// Gives every element the same starting value.
pub fn seed(buffers: &mut [Buffer<u32>]) -> Result<()> {
    let sevens = vec![0x0707_0707; buffers.iter().map(|buffer| buffer.len()).max().unwrap_or(0)];
    for buffer in buffers {
        let len = buffer.len();
        buffer.copy_from_slice(&sevens[..len])?;
    }
    Ok(())
}
