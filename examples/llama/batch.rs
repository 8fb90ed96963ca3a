//! Decodes several requests together. Each joins when a slot is free, and leaves when it has ended.

use crate::model::{Input, Model, Output};
use crate::pretrained::Result;
use graph_runtime::{Launch, prelude::*};
use kernels::llama::Place;

/// A prompt to continue.
pub struct Request {
    pub prompt: Vec<u32>,
    /// The most tokens to add, which is at least 1.
    pub limit: usize,
    pub seed: u64,
}

/// One new token, as it reaches the host.
pub struct Token<'a> {
    /// The index of its request.
    pub request: usize,
    pub id: u32,
    pub is_last: bool,
    /// How many sequences were in its step.
    pub batch_size: usize,
    /// The logits that it was chosen from, if the batch keeps them.
    pub logits: Option<&'a [f32]>,
}

/// A model with the settings for decoding.
pub struct Batch {
    pub model: Model,
    pub temperature: f32,
    pub end_tokens: Vec<u32>,
    device: Device,
    /// One step writes its output while the host reads that of the step before.
    outputs: [Output; 2],
}

/// A request that has a slot.
#[derive(Clone, Copy)]
struct Sequence {
    request: usize,
    launched: usize,
    received: usize,
}

/// A launched step, and the slot and the request of each of its sequences.
struct Step {
    launch: Launch,
    members: Vec<(usize, usize)>,
}

impl Batch {
    /// A greedy batch with no end tokens.
    pub fn new(device: &Device, model: Model, keeps_logits: bool) -> Result<Self> {
        let slots = model.latest.len();
        let output = || -> Result<_> {
            let logits = keeps_logits.then(|| device.pinned(slots * model.vocabulary()));
            Ok(Output {
                tokens: device.pinned(slots)?,
                logits: logits.transpose()?,
            })
        };
        Ok(Self {
            outputs: [output()?, output()?],
            model,
            temperature: 0.0,
            end_tokens: Vec::new(),
            device: device.clone(),
        })
    }

    /// Continues every request, and passes each token to `emit` as it arrives.
    ///
    /// Each step is launched before the one ahead of it is awaited, so the device never idles. A
    /// sequence that meets an end token is therefore in one more step, whose token is ignored.
    pub async fn generate(
        &mut self,
        graph: &mut Graph,
        requests: &[Request],
        mut emit: impl FnMut(Token<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut slots = vec![None; self.model.latest.len()];
        let mut waiting = 0..requests.len();
        let mut ahead: Option<Step> = None;
        loop {
            let input = self.next_input(requests, &mut slots, &mut waiting)?;
            let step = match input.sequences() {
                [] if ahead.is_none() => return Ok(()),
                [] => None,
                places => Some(Step {
                    launch: graph.launch(self.model.step(
                        &input,
                        self.temperature,
                        &mut self.outputs[0],
                    ))?,
                    members: members(places, &slots),
                }),
            };
            self.outputs.swap(0, 1);
            if let Some(Step { launch, members }) = std::mem::replace(&mut ahead, step) {
                launch.await?;
                self.deliver(&members, requests, &mut slots, &mut emit)?;
            }
        }
    }

    /// The prompt of a waiting request if a slot is free, and otherwise every unfinished sequence.
    fn next_input(
        &self,
        requests: &[Request],
        slots: &mut [Option<Sequence>],
        waiting: &mut impl Iterator<Item = usize>,
    ) -> Result<Input> {
        let place = |slot: usize, position: usize, request: &Request| Place {
            slot: slot as u32,
            position: position as u32,
            seed: request.seed,
        };
        if let Some(slot) = slots.iter().position(Option::is_none)
            && let Some(request) = waiting.next()
        {
            slots[slot] = Some(Sequence {
                request,
                launched: 1,
                received: 0,
            });
            let prompt = self.device.upload(&requests[request].prompt)?;
            return Ok(Input::Prompt(place(slot, 0, &requests[request]), prompt));
        }
        let mut places = Vec::new();
        for (slot, sequence) in slots.iter_mut().enumerate() {
            let Some(sequence) = sequence else { continue };
            let request = &requests[sequence.request];
            if sequence.launched < request.limit {
                places.push(place(
                    slot,
                    request.prompt.len() + sequence.launched - 1,
                    request,
                ));
                sequence.launched += 1;
            }
        }
        Ok(Input::Latest(places))
    }

    /// Emits the tokens of a finished step, and frees the slots of the sequences that they end.
    fn deliver(
        &self,
        members: &[(usize, usize)],
        requests: &[Request],
        slots: &mut [Option<Sequence>],
        emit: &mut impl FnMut(Token<'_>) -> Result<()>,
    ) -> Result<()> {
        let (output, vocabulary) = (&self.outputs[0], self.model.vocabulary());
        let tokens = output.tokens.read()?;
        let logits = output.logits.as_ref().map(|it| it.read()).transpose()?;
        for (row, &(slot, request)) in members.iter().enumerate() {
            let Some(sequence) = slots[slot].as_mut().filter(|it| it.request == request) else {
                continue;
            };
            let id = tokens[slot];
            if id as usize >= vocabulary {
                return Err("the logits are all NaN, so the weights must be damaged".into());
            }
            sequence.received += 1;
            let is_last =
                sequence.received == requests[request].limit || self.end_tokens.contains(&id);
            if is_last {
                slots[slot] = None;
            }
            emit(Token {
                request,
                id,
                is_last,
                batch_size: members.len(),
                logits: logits.map(|all| &all[row * vocabulary..][..vocabulary]),
            })?;
        }
        Ok(())
    }
}

fn members(places: &[Place], slots: &[Option<Sequence>]) -> Vec<(usize, usize)> {
    let taken = places.iter().map(|place| place.slot as usize);
    taken
        .filter_map(|slot| Some((slot, slots[slot]?.request)))
        .collect()
}
