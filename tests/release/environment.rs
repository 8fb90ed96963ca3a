//! The environment variables.

#[path = "../suite/process.rs"]
mod process;

use crate::{Outcome, on_host};
use graph_runtime::ErrorKind;
use graph_runtime::prelude::*;
use process::in_own_process;

const EXECUTOR: &str = "GRAPH_RUNTIME_EXECUTOR";
const EDGES: &str = "GRAPH_RUNTIME_PROGRAMMATIC_EDGES";

fn launch() -> Result<Vec<u32>, Error> {
    let (mut graph, [mut x]) = on_host(1);
    graph.launch(fill(&mut x, 1))?;
    x.to_vec()
}

#[test]
fn the_documented_values_are_accepted() -> Outcome {
    let executors = ["graph", "streams", "streams-sync", " Streams ", ""].map(|it| (EXECUTOR, it));
    for setting in executors.into_iter().chain([(EDGES, "on"), (EDGES, "off")]) {
        in_own_process(&[setting], || {
            assert_eq!(launch()?, [1]);
            Ok(())
        })?;
    }
    Ok(())
}

/// This shows that the variables are read at all.
#[test]
fn other_values_are_refused() -> Outcome {
    for name in [EXECUTOR, EDGES] {
        in_own_process(&[(name, "nonsense")], || {
            assert_eq!(
                launch().map_err(|error| error.kind()),
                Err(ErrorKind::InvalidArgument)
            );
            Ok(())
        })?;
    }
    Ok(())
}

#[cuda_kernels(code = "#include <cuda_fp16.h>\n__global__ void idle(__half) {}", module = HALF)]
unsafe extern "C" {}

#[test]
#[ignore = "needs NVRTC, under CUDA_PATH"]
fn each_variable_finds_the_toolkit_with_nvrtc() -> Outcome {
    let toolkit = std::env::var("CUDA_PATH")?;
    let names = ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CONDA_PREFIX"];
    for chosen in names {
        let settings = names.map(|name| (name, if name == chosen { &*toolkit } else { "" }));
        in_own_process(&settings, || {
            assert!(HALF.ptx(90)?.contains("idle"));
            Ok(())
        })?;
    }
    Ok(())
}
