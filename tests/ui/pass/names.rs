//! Names that the expansion also uses, and names from other macros.

use super::setup;
use graph_runtime::prelude::*;

#[test]
fn the_expansion_s_names_are_free() -> Result<(), Error> {
    const SITES: u32 = 100;
    #[cuda_kernels(code = "")]
    unsafe extern "C" {
        #[requires(holds > 0)]
        #[launch(grid = 1, block = bind)]
        #[twin(|call, holds, bind, _| call[0] += holds + bind)]
        safe fn twin(call: &mut [u32], holds: u32, bind: u32, #[len(call)] arguments: u32);
    }
    #[cuda_graph(streams(graph, lane[2]))]
    fn clash(graph: u32, value: u32, call: &mut Slice<u32>) {
        let (fill_0, lane_streams) = (20, 1);
        #[stream(graph)]
        fill(&mut call, graph + SITES);
        wait!(lane[lane_streams], record!(graph));
        #[stream(lane[lane_streams])]
        twin(&mut call, value, fill_0);
    }
    let (mut graph, [mut x]) = setup([&[0]]);
    graph.launch(clash(1, 2, &mut x))?;
    assert_eq!(x.to_vec()?, [123]);
    Ok(())
}

#[test]
fn raw_identifiers() -> Result<(), Error> {
    #[cuda_kernels(code = "")]
    unsafe extern "C" {
        #[twin(|x, n| x[0] += n)]
        safe fn r#move(r#in: &mut [u32], #[len(r#in)] r#type: u32);
    }
    #[cuda_graph(streams(r#in, r#loop[2]))]
    fn r#match(r#ref: &mut Slice<u32>) {
        #[stream(r#in)]
        fill(&mut r#ref, 6);
        let r#final = record!(r#in);
        wait!(r#loop[1], r#final);
        #[stream(r#loop[1])]
        r#move(&mut r#ref).grid(1).block(1);
    }
    let (mut graph, [mut x]) = setup([&[0]]);
    graph.launch(r#match(&mut x))?;
    assert_eq!(x.to_vec()?, [7]);
    Ok(())
}

#[test]
fn functions_made_by_macro_rules() -> Result<(), Error> {
    macro_rules! then_copy {
        ($name:ident($x:ident: $slice:ty) on $stream:ident: $operation:expr) => {
            #[cuda_graph(streams($stream, out))]
            fn $name($x: $slice, y: $slice) {
                #[stream($stream)]
                $operation;
                wait!(out, record!($stream));
                #[stream(out)]
                copy(&mut y, &$x);
            }
        };
    }
    then_copy!(spread(x: &mut Slice<u32>) on a: fill(&mut x, 4));
    let (mut graph, [mut x, mut y]) = setup([&[0], &[0]]);
    graph.launch(spread(&mut x, &mut y))?;
    assert_eq!(y.to_vec()?, [4]);
    Ok(())
}

#[test]
fn one_spelling_from_two_macro_scopes() -> Result<(), Error> {
    macro_rules! beside {
        ($theirs:ident) => {
            #[cuda_graph(streams(a, b))]
            fn both($theirs: &mut Slice<u32>, x: &mut Slice<u32>) {
                #[stream(a)]
                fill(&mut $theirs, 1);
                #[stream(b)]
                fill(&mut x, 2);
            }
        };
    }
    beside!(x);
    let (mut graph, [mut x, mut y]) = setup([&[0], &[0]]);
    graph.launch(both(&mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[1], [2]]);
    Ok(())
}
