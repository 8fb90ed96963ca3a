//! A launch that fails says exactly what it submitted, on whichever route it went.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::cudarc::driver::result::memset_d8_async;

on_every_executor!(
    a_pack_that_fails_half_way,
    what_precedes_a_loop_and_its_inner_passes,
    while_sizes_keep_changing,
);

/// Clears `x`, or fails.
fn clear<'a>(
    library: &'a Library<()>,
    x: &'a mut Slice<u32>,
    fails: bool,
    is_captured: bool,
) -> impl Operation + 'a {
    // SAFETY: both functions write `x` only, within its length.
    let call = unsafe {
        let call = library.call((x, u32::from(fails)), |_, (x, fails), stream| match fails {
            0 => Ok(memset_d8_async(
                x.as_ptr() as u64,
                0,
                4 * x.len(),
                stream.cu_stream(),
            )?),
            _ => Err("on purpose".into()),
        });
        call.twin(|_, (x, fails)| {
            assert_eq!(fails, 0, "on purpose");
            x.as_mut_slice().fill(0);
        })
    };
    if is_captured { call } else { call.uncaptured() }
}

/// How often the error says that statements of this name ran.
fn count(error: &Error, name: &str) -> u32 {
    let named = error.statements_run().iter().filter(|it| it.0.name == name);
    named.map(|it| it.1 as u32).sum()
}

/// Counts its two halves in `before` and `after`.
#[cuda_graph]
fn step(
    library: &Library<()>,
    fails: bool,
    is_captured: bool,
    [before, x, after]: &mut [Buffer<u32>; 3],
) {
    bump(&mut before, 1);
    append(&mut x, 1);
    clear(library, &mut x, fails, is_captured);
    append(&mut x, 2);
    copy(&mut after, &before);
}

#[cuda_graph]
fn train(library: &Library<()>, failing: u32, is_captured: bool, buffers: &mut [Buffer<u32>; 3]) {
    #[relaunch]
    for pass in 0..200 {
        step(library, pass == failing, is_captured, &mut buffers);
    }
}

fn a_pack_that_fails_half_way(rig: &Rig) -> Outcome {
    let library = Library::new(&rig.device, ())?;
    for (failing, is_captured) in [(0, false), (5, false), (77, false), (5, true), (77, true)] {
        let mut buffers = rig.buffers(1);
        let failed = rig
            .graph()
            .launch(train(&library, failing, is_captured, &mut buffers));
        let error = failed.err().ok_or("it did not fail")?;
        let passes = error.passes_run() as u32;
        assert!(
            is_captured || (passes, count(&error, "add")) == (failing, 1),
            "{error}"
        );
        assert_eq!(
            buffers[0].to_vec()?,
            [passes + count(&error, "add")],
            "{error}"
        );
        assert_eq!(
            (buffers[2].to_vec()?, count(&error, "copy")),
            (vec![passes], 0)
        );
    }
    Ok(())
}

#[cuda_graph]
fn nested(library: &Library<()>, first: &mut Slice<u32>, buffers: &mut [Buffer<u32>; 3]) {
    slow_set(&mut first, 9, 0);
    #[relaunch]
    for _ in 0..2 {
        train(library, 150, false, &mut buffers);
    }
}

fn what_precedes_a_loop_and_its_inner_passes(rig: &Rig) -> Outcome {
    let library = Library::new(&rig.device, ())?;
    let [mut first] = rig.buffers(1);
    let mut buffers = rig.buffers(1);
    let failed = rig
        .graph()
        .launch(nested(&library, &mut first, &mut buffers));
    let error = failed.err().ok_or("it did not fail")?;
    let counts = ["slow_set", "add", "copy"].map(|name| count(&error, name));
    assert_eq!((error.passes_run(), counts), (0, [1, 151, 150]));
    assert_eq!(
        [&first, &buffers[0], &buffers[2]].map(|it| it.to_vec().ok()),
        [9, 151, 150].map(|it| Some(vec![it]))
    );
    assert!(error.to_string().contains("151 times"), "{error}");
    Ok(())
}

#[cuda_graph]
fn clear_often(library: &Library<()>, steps: &mut Slice<u32>, x: &mut Slice<u32>, fails: bool) {
    bump(&mut steps, 1);
    for call in 0..10 {
        clear(library, &mut x[call..], fails && call == 9, true);
    }
}

/// The first failures come while a graph is built or patched, and the later ones on plain streams.
fn while_sizes_keep_changing(rig: &Rig) -> Outcome {
    let library = Library::new(&rig.device, ())?;
    let [mut steps] = rig.buffers(1);
    let [mut x] = rig.buffers(100);
    let (mut graph, mut expected) = (rig.graph(), 0);
    for len in 20..40 {
        expected += match graph.launch(clear_often(
            &library,
            &mut steps,
            &mut x[..len],
            len % 2 == 0,
        )) {
            Ok(_) => 1,
            Err(error) => count(&error, "add"),
        };
        assert_eq!(steps.to_vec()?, [expected], "with {len} elements");
    }
    assert!(
        expected > 10 && graph.stats().stream_launches > 0,
        "{}",
        graph.stats()
    );
    Ok(())
}
