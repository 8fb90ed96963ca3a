//! Devices, buffers and the built-in operations.

use crate::{Outcome, on_host};
use graph_runtime::prelude::*;
use graph_runtime::{Launch, Memory, OnDevice, Touched};

#[test]
fn views() -> Outcome {
    let (mut graph, [mut x]) = on_host(6);
    for (value, part) in (1..).zip(x.chunks_mut(2)) {
        graph.launch(fill(part, value))?;
    }
    let (head, tail) = x.split_at_mut(3);
    graph.launch(copy(head.get_mut(..1).ok_or("in bounds")?, &tail[2..]))?;
    let whole: &Slice<u32, OnDevice> = &x;
    assert_eq!(whole.split_at(4).0.to_vec()?, [3, 1, 2, 2]);
    assert_eq!((whole.len(), whole.chunks(4).len()), (6, 2));
    assert!(whole.get(..7).is_none() && !whole.is_empty() && whole.is_ready()?);
    Ok(())
}

#[test]
fn pinned_memory_and_callbacks() -> Outcome {
    fn clear<M: Memory>(x: &mut Slice<u32, M>) -> impl Operation + '_ {
        fill(x, 0)
    }
    fn hold(memory: impl Touched) -> impl Operation {
        callback(memory, |_| ())
    }
    #[cuda_graph]
    fn corner(grid: &mut Pinned<u32>, sum: &mut Slice<u32, OnHost>, x: &mut Slice<u32>) {
        copy_2d(&mut x, 2, &grid, 3, 2, 2);
        clear(&mut grid);
        copy(&mut grid[..4], &x);
        hold(&grid);
        callback((&grid, &mut sum), move |(grid, sum)| {
            sum[0] = grid.iter().sum()
        });
    }
    let device = Device::host();
    let (mut grid, mut sum) = (device.pinned(6)?, device.pinned(1)?);
    grid.write()?.copy_from_slice(&[1, 2, 4, 8, 16, 32]);
    let mut x = device.zeros(4)?;
    let launch: Launch = Graph::new(&device).launch(corner(&mut grid, &mut sum, &mut x))?;
    assert_eq!(sum.read()?, [27]);
    assert!(launch.is_done()?);
    Ok(())
}

#[test]
fn forks_share_buffers_across_threads() -> Outcome {
    let device = Device::host();
    assert!(device.is_host() && device.cuda_stream().is_none() && !device.name().is_empty());
    let (fork, mut x) = (device.fork()?, device.upload(&[1.5f64])?);
    std::thread::scope(|scope| {
        let filled = scope.spawn(|| Graph::new(&fork).launch(fill(&mut x, 2.5)));
        filled.join().expect("it does not panic")
    })?;
    fork.synchronize()?;
    assert_eq!(x.to_vec()?, [2.5]);
    Ok(())
}
