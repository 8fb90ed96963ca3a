//! The graph functions that the tests launch.

use graph_runtime::prelude::*;

#[cuda_kernels(ptx = "tests/driver_calls/kernels.ptx")]
unsafe extern "C" {
    pub safe fn step(to: &mut [u32], from: &[u32], value: u32);

    #[launch(grid = 1, block = 32)]
    pub safe fn sampled(to: &mut [u32]);

    #[launch(grid = 1, block = 32)]
    pub safe fn reloading(to: &mut [u32]);
}

pub type Buffers = [Buffer<u32>; 3];

pub fn buffers(device: &Device) -> Buffers {
    [(); 3].map(|()| device.zeros(64).expect("a small buffer"))
}

#[cuda_graph(streams(s1, s2))]
pub fn fork_join(value: u32, [a, b, c]: &mut Buffers) {
    #[stream(s1)]
    step(&mut a, &b, value).grid(1).block(512);
    wait!(s2, record!(s1));
    #[stream(s1)]
    step(&mut b, &a, 0).grid(1).block(512);
    #[stream(s2)]
    step(&mut c, &a, 0).grid(64).block(256);
}

#[cuda_graph]
pub fn passes(count: u32, buffers: &mut Buffers) {
    #[relaunch]
    for pass in 0..count {
        fork_join(pass, &mut buffers);
    }
}

#[cuda_graph]
pub fn chain(blocks: &[u32], value: u32, [a, b, _]: &mut Buffers) {
    for &blocks in blocks {
        step(&mut a, &b, value).grid(blocks).block(256);
    }
}

#[cuda_graph]
pub fn every_kind([a, b, c]: &mut Buffers, staging: &mut Pinned<u32>) {
    copy(&mut a, &staging);
    step(&mut b, &a, 1).grid(1).block(32);
    fill(&mut c, 7);
    step(&mut b, &c, 2).grid(1).block(32);
    sampled(&mut b);
    step(&mut a, &b, 3).grid(1).block(32);
    copy_2d(&mut c, 8, &a, 4, 2, 3);
    callback(&mut staging, |_| ());
}

#[cuda_graph]
pub fn conditionals([flag, a, b]: &mut Buffers) {
    while on_device!(&flag[..1], max = 9) {
        step(&mut a, &b, 1).grid(1).block(32);
        step(&mut flag, &a, 2).grid(1).block(32);
    }
    while on_device!(&flag[..1]) {}
    match on_device!(&flag[..1]) {
        0 => fill(&mut a, 3),
        1 => {}
        _ => {
            step(&mut a, &b, 4).grid(1).block(32);
            step(&mut b, &a, 5).grid(1).block(32);
        }
    }
    if on_device!(&flag[..1]) {
        step(&mut a, &b, 6).grid(1).block(32);
    }
    if on_device!(&flag[..1]) {
        sampled(&mut a);
    } else {
        fill(&mut a, 7);
    }
}
