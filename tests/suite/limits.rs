//! Past each stated limit there is a clear refusal.

use crate::rig::*;

#[cuda_graph]
fn endless(passes: &mut u64, x: &mut Slice<u32>) {
    for _ in 0..1_000_000_000 {
        *passes += 1;
        fill(&mut x, 1);
    }
}

#[test]
fn a_billion_passes_need_relaunch() {
    let (rig, mut passes) = (Rig::host(), 0);
    let [mut x] = rig.buffers(1);
    refused(
        rig.graph().launch(endless(&mut passes, &mut x)),
        ErrorKind::Limit,
        &["limits.rs", "`#[relaunch]`"],
    );
    assert_eq!(passes, (1 << 20) + 1);
}

#[cuda_graph]
fn descend(depth: u32, x: &mut Slice<u32>) {
    if depth == 1 {
        bump(&mut x, 1)
    } else {
        descend(depth - 1, &mut x)
    }
}

#[test]
fn functions_nest_256_deep() -> Outcome {
    let rig = Rig::host();
    let ([mut x], mut graph) = (rig.buffers(1), rig.graph());
    graph.launch(descend(256, &mut x))?;
    refused(
        graph.launch(descend(u32::MAX, &mut x)),
        ErrorKind::Limit,
        &["256 deep"],
    );
    assert_eq!(x.to_vec()?, [1]);
    Ok(())
}

#[cuda_graph(streams(lane[64]))]
fn spread(x: &mut Slice<u32>) {
    let size = x.len().div_ceil(64);
    for (k, part) in x.chunks_mut(size).enumerate() {
        #[stream(lane[k])]
        if size == 1 {
            fill(&mut part, 1)
        } else {
            spread(&mut part)
        }
    }
}

#[test]
fn up_to_4096_streams_run_side_by_side() -> Outcome {
    let rig = Rig::host();
    let [mut x] = rig.buffers(4097);
    rig.graph().launch(spread(&mut x[1..]))?;
    refused(
        rig.graph().launch(spread(&mut x)),
        ErrorKind::Limit,
        &["4096 streams"],
    );
    assert_eq!(x.to_vec()?.iter().sum::<u32>(), 4096);
    Ok(())
}

#[cuda_kernels(code = "struct Big { char bytes[32768]; }; __global__ void big(Big) {}")]
unsafe extern "C" {
    #[twin(|_| ())]
    safe fn big(bytes: [u8; 32768]);
}

#[cuda_kernels(code = "__global__ void narrow(char*, unsigned char) {}")]
unsafe extern "C" {
    #[twin(|_, _| ())]
    safe fn narrow(x: &mut [u8], #[len(x)] n: u8);
}

#[test]
fn parameters_and_lengths_must_fit() -> Outcome {
    let rig = Rig::host();
    refused(
        rig.graph().launch(big([0; 32768]).grid(1).block(1)),
        ErrorKind::Limit,
        &["32768 bytes", "32764"],
    );
    refused(
        rig.device.zeros::<u8>(1 << 40),
        ErrorKind::Limit,
        &["1099511627775 elements"],
    );
    let mut x = rig.device.zeros(256)?;
    refused(
        rig.graph().launch(narrow(&mut x).grid(1).block(1)),
        ErrorKind::InvalidArgument,
        &["256 elements", "`n: u8`"],
    );
    Ok(())
}
