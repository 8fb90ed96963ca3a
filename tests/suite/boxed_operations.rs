//! Boxed operations, as the methods of `dyn` traits return them.

use crate::rig::*;

on_every_executor!(
    a_model_is_a_list_of_layers,
    boxed_functions_take_any_parameters
);

trait Layer {
    #[cuda_graph(boxed)]
    fn forward(&self, x: &mut Slice<u32>);

    fn reset<'a>(&'a self, x: &'a mut Slice<u32>) -> BoxedOperation<'a> {
        fill(x, 0).boxed()
    }
}

struct Digit(u32);

impl Layer for Digit {
    fn forward<'a>(&'a self, x: &'a mut Slice<u32>) -> BoxedOperation<'a> {
        append(x, self.0).boxed()
    }

    #[cuda_graph(boxed)]
    fn reset(&self, x: &mut Slice<u32>) {
        fill(&mut x, self.0);
    }
}

struct Sequence(Vec<Box<dyn Layer>>);

impl Layer for Sequence {
    #[cuda_graph(streams(auto), boxed)]
    fn forward(&self, x: &mut Slice<u32>) {
        for layer in &self.0 {
            layer.forward(&mut x);
        }
    }
}

fn a_model_is_a_list_of_layers(rig: &Rig) -> Outcome {
    let inner = Sequence(vec![Box::new(Digit(2)), Box::new(Digit(3))]);
    let model = Sequence(vec![Box::new(Digit(1)), Box::new(inner)]);
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    graph.launch(Digit(9).reset(&mut x))?;
    graph.launch(model.forward(&mut x))?;
    graph.launch(model.forward(&mut x))?;
    assert_eq!(x.to_vec()?, [9_123_123]);
    assert_eq!(counts(&graph), rig.counts(2, 0, 3));
    Ok(())
}

fn boxed_functions_take_any_parameters(rig: &Rig) -> Outcome {
    #[cuda_graph(boxed)]
    fn mixed<'x, T: Into<u32>>(
        all: &mut [&'x mut Slice<u32>],
        (first, digit): (Option<&u32>, T),
        pick: impl Fn(&u32) -> u32,
        last: BoxedOperation<'_>,
    ) -> Result<(), Error> {
        append(&mut all[0][..], first.map_or(0, pick) + digit.into());
        last;
        Ok(())
    }
    let [mut x, mut y] = rig.buffers(1);
    let (mut all, last) = ([&mut *x], fill(&mut y, 4).boxed());
    (rig.graph()).launch(mixed(&mut all, (Some(&1), 2u8), |it| it * 5, last))?;
    assert_eq!(all[0].to_vec()?, [7]);
    assert_eq!(y.to_vec()?, [4]);
    Ok(())
}
