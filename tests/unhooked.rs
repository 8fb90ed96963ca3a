//! This workspace has cudarc load the driver at run time, which goes round the tracer's hooks. The
//! crate in `tests/tracing` links it.

#![cfg(target_os = "linux")]

#[path = "support/stand_in/mod.rs"]
mod stand_in;

use graph_runtime::cudarc::driver::CudaContext;
use graph_trace::{ErrorKind, Tracer};
use stand_in::{H100, Outcome};

#[test]
fn a_tracer_whose_hooks_are_not_in_effect_names_the_feature() -> Outcome {
    H100.run(|_| {
        let error = Tracer::new(&CudaContext::new(0)?.new_stream()?).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.to_string().contains("`dynamic-linking`"), "{error}");
        Ok(())
    })
}
