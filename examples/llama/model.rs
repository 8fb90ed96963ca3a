//! Llama on the device, with its step as a graph function.

use crate::linear::{Linear, NormedLinear, Rows};
use graph_runtime::cublas::Cublas;
use graph_runtime::prelude::*;
use kernels::llama::{self, Attention, NOMINEES, Place, Rotation};

/// A model, and the state of the sequence in each of its slots.
pub struct Model {
    pub blas: Cublas,
    pub shape: Attention,
    /// The embeddings, unless they are the matrix of `head`.
    pub words: Option<Buffer<bf16>>,
    pub frequencies: Buffer<f64>,
    pub layers: Vec<Layer>,
    pub head: NormedLinear,
    /// Each slot's latest token. It stays on the device, so the host need not wait between steps.
    pub latest: Buffer<u32>,
}

pub struct Layer {
    pub qkv: NormedLinear,
    pub attention_out: Linear,
    pub mlp_in: NormedLinear,
    pub mlp_out: Linear,
    pub cache: Buffer<bf16>,
}

/// What a step reads.
pub enum Input {
    /// All the tokens of a new sequence, which starts at the place.
    Prompt(Place, Buffer<u32>),
    /// The latest token of each of these sequences.
    Latest(Vec<Place>),
}

/// Where a step leaves its results for the host.
pub struct Output {
    /// For each slot, its latest token.
    pub tokens: Pinned<u32>,
    /// If they are wanted, the logits of each sequence in the step.
    pub logits: Option<Pinned<f32>>,
}

impl Input {
    /// The first place of each sequence.
    pub fn sequences(&self) -> &[Place] {
        match self {
            Self::Prompt(place, _) => std::slice::from_ref(place),
            Self::Latest(places) => places,
        }
    }
}

impl Model {
    /// Reads the input, and chooses the next token of each of its sequences.
    #[cuda_graph]
    pub fn step(&mut self, input: &Input, temperature: f32, output: &mut Output) {
        let (width, vocabulary) = (self.head.linear.inputs, self.vocabulary());
        let sequences = input.sequences().len();
        let count = match input {
            Input::Prompt(_, tokens) => tokens.len(),
            Input::Latest(_) => sequences,
        };
        let mut x = scratch!(f32, count * width);
        let mut places = scratch!(Place, count);
        let mut rotations = scratch!(Rotation, count * self.shape.pairs());
        self.embed(input, &mut x, &mut places, &mut rotations);

        let rows = Rows {
            shape: self.shape,
            places: &places,
            rotations: &rotations,
        };
        for layer in &mut self.layers {
            layer.step(&self.blas, rows, &mut x);
        }

        // Of a prompt's rows, only the last chooses a token.
        let first = count - sequences;
        let mut logits = scratch!(f32, sequences * vocabulary);
        let mut candidates = scratch!(u64, sequences * NOMINEES);
        self.head
            .apply(&self.blas, &x[first * width..], &mut logits);
        llama::nominate(
            &logits,
            &places[first..],
            temperature,
            &mut candidates,
            vocabulary as u32,
        );
        llama::elect(&candidates, &places[first..], &mut self.latest);

        copy(&mut output.tokens, &self.latest);
        if let Some(wanted) = &mut output.logits {
            copy(&mut wanted[..logits.len()], &logits);
        }
    }

    #[cuda_graph]
    fn embed(
        &self,
        input: &Input,
        x: &mut Slice<f32>,
        places: &mut Slice<Place>,
        rotations: &mut Slice<Rotation>,
    ) {
        let (width, pairs) = (self.head.linear.inputs, self.shape.pairs());
        let words = self.words.as_ref().unwrap_or(&self.head.linear.weights);
        for (row, &place) in input.sequences().iter().enumerate() {
            let tokens = match input {
                Input::Prompt(_, tokens) => tokens,
                Input::Latest(_) => &self.latest[place.slot as usize..][..1],
            };
            let end = row + tokens.len();
            llama::embed(
                tokens,
                place,
                words,
                &self.frequencies,
                &mut x[row * width..end * width],
                &mut places[row..end],
                &mut rotations[row * pairs..end * pairs],
                self.vocabulary() as u32,
                width as u32,
            );
        }
    }

    pub fn vocabulary(&self) -> usize {
        self.head.linear.outputs()
    }
}

impl Layer {
    #[cuda_graph]
    fn step(&mut self, blas: &Cublas, rows: Rows<'_>, x: &mut Slice<f32>) {
        let count = rows.places.len();
        let mut queries = scratch!(bf16, count * rows.shape.queries());
        let mut attended = scratch!(bf16, queries.len());
        self.qkv
            .apply_rotated(blas, &x, rows, &mut queries, &mut self.cache);
        llama::attend(
            &queries,
            &self.cache,
            rows.shape,
            rows.places,
            &mut attended,
        );
        self.attention_out.add_to(blas, &attended, &mut x);

        let mut inner = scratch!(bf16, count * self.mlp_out.inputs);
        self.mlp_in.apply_gated(blas, &x, &mut inner);
        self.mlp_out.add_to(blas, &inner, &mut x);
    }
}
