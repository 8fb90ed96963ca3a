//! Graphs on several threads.

use crate::rig::*;

on_every_executor!(eight_threads_share_read_only_buffers);

#[cuda_graph]
fn consume(weights: &Slice<u32>, total: &Slice<u32>, digit: u32, own: &mut Slice<u32>) {
    copy(&mut own, &weights);
    append(&mut own, digit);
    tally(&total, &weights);
}

fn eight_threads_share_read_only_buffers(rig: &Rig) -> Outcome {
    const ROUNDS: u32 = 200;
    let ([mut weights], [total]) = (rig.buffers(16), rig.buffers(1));
    rig.graph().launch(slow_set(&mut weights, 3, SLOW))?;
    let work = |digit: u32, mut graph: Graph| -> Result<(), Error> {
        for round in 0..ROUNDS {
            let mut own = rig.device.zeros(16)?;
            graph.launch(consume(&weights, &total, digit + round, &mut own))?;
            assert_eq!(
                (own.to_vec()?, weights.to_vec()?),
                (vec![30 + digit + round; 16], vec![3; 16])
            );
        }
        Ok(())
    };
    // Half of the threads share one stream, and the others have their own.
    let graphs = (0..8).map(|thread| {
        Ok(if thread % 2 == 0 {
            rig.graph()
        } else {
            rig.fork()?.graph()
        })
    });
    let graphs = graphs.collect::<Outcome<Vec<_>>>()?;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..)
            .zip(graphs)
            .map(|(digit, graph)| scope.spawn(move || work(digit, graph)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("the thread's assertions hold"))
    })?;
    assert_eq!(total.to_vec()?, [8 * ROUNDS * 48]);
    Ok(())
}
