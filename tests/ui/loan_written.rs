use graph_runtime::{Loan, prelude::*};

#[cuda_graph]
fn train(weights: &mut Loan<f32>) {
    fill(&mut weights, 0.0);
}

fn main() {}
