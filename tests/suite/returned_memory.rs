//! Dropped buffers go back to the driver, and a long loop does not pile them up.

use crate::rig::*;
use graph_runtime::cudarc::driver::result::mem_get_info;

on_every_executor!(gpu:
    dropped_buffers_are_free_after_a_synchronize,
    passes_may_make_large_buffers,
    a_context_goes_with_the_last_thing_that_uses_it,
);

fn dropped_buffers_are_free_after_a_synchronize(rig: &Rig) -> Outcome {
    let (mut graph, busy) = (rig.graph(), rig.fork()?);
    rig.device.synchronize()?;
    let before = mem_get_info()?.0;
    let is_back = || Ok::<_, Error>(mem_get_info()?.0 > before / 10 * 9);
    for is_idle in [true, false] {
        let mut large = rig.device.zeros::<u32>(before / 8)?;
        let launch = graph.launch(slow_set(&mut large[..4], 1, SLOW))?;
        if is_idle {
            launch.wait()?;
        }
        assert!(!is_back()?);
        drop(large);
        rig.device.synchronize()?;
        assert!(is_back()?, "idle: {is_idle}");
    }

    // A buffer that another stream still uses neither blocks nor holds an idle one back.
    let ([mut held], large) = (rig.buffers(1), rig.device.zeros::<u32>(before / 8)?);
    let (gate, hold) = Gate::new();
    busy.graph().launch(both(hold, fill(&mut held, 1)))?;
    drop((held, large));
    rig.device.synchronize()?;
    assert!(is_back()?);
    gate.open();
    Ok(busy.device.synchronize()?)
}

#[cuda_graph]
fn wasteful(device: &Device, passes: u32, len: usize, total: &mut Slice<u32>) -> Result<(), Error> {
    #[relaunch]
    for _ in 0..passes {
        let mut large = device.zeros(len)?;
        fill(&mut large[..1], 1u32);
        bump(&mut total, 1);
    }
    Ok(())
}

fn passes_may_make_large_buffers(rig: &Rig) -> Outcome {
    let [mut total] = rig.buffers(1);
    rig.device.synchronize()?;
    let a_twentieth = mem_get_info()?.0 / 20 / size_of::<u32>();
    rig.graph()
        .launch(wasteful(&rig.device, 100, a_twentieth, &mut total))?;
    assert_eq!(total.to_vec()?, [100]);
    Ok(rig.device.synchronize()?)
}

#[test]
fn only_passes_that_make_large_buffers_are_submitted_one_by_one() -> Outcome {
    let rig = Rig::host();
    for (len, launches) in [(1, 2), (20 << 20, 16)] {
        let ([mut total], mut graph) = (rig.buffers(1), rig.graph());
        graph.launch(wasteful(&rig.device, 16, len, &mut total))?;
        assert_eq!((total.to_vec()?, counts(&graph).2), (vec![16], launches));
    }
    Ok(())
}

#[cuda_kernels(code = "__device__ unsigned TOTAL[1];")]
unsafe extern "C" {
    static TOTAL: [u32; 1];
}

fn a_context_goes_with_the_last_thing_that_uses_it(rig: &Rig) -> Outcome {
    for keeps_the_symbol in [false, true] {
        let device = device_in_new_context()?;
        let context = device.cuda_stream().ok_or("no stream")?.context();
        let context = std::sync::Arc::downgrade(context);
        let mut graph = Graph::with_options(&device, rig.options());
        let mut x = device.zeros(1)?;
        let mut total = TOTAL.on(&device)?;
        graph.launch(both(bump(&mut x, 5), slow_set(&mut total, 5, SLOW)))?;
        let (last, other) = if keeps_the_symbol {
            (total, x)
        } else {
            (x, total)
        };
        drop((graph, device, other));
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert_eq!(last.to_vec()?, [5]);
        drop(last);
        assert_eq!(context.strong_count(), 0);
    }
    Ok(())
}
