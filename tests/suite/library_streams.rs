//! Library functions that issue nothing to the stream that they are given.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::cudarc::driver::result::memset_d8_async;
use std::sync::Mutex;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        WARNINGS.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
#[ignore = "needs a GPU"]
fn work_on_another_stream_runs_at_each_launch_in_silence() -> Outcome {
    in_own_process(&[], || {
        log::set_logger(&Warnings).map_err(|error| error.to_string())?;
        log::set_max_level(log::LevelFilter::Warn);
        let rig = Rig::gpu(Executor::Graph);
        let (other, mut x) = (rig.device.fork()?, rig.device.zeros::<u8>(1)?);
        let library = Library::new(&rig.device, other.cuda_stream().ok_or("no stream")?.clone())?;
        let mut graph = rig.graph();
        for _ in 0..3 {
            // SAFETY: it does nothing.
            graph.launch(unsafe { library.call(&x, |_, _, _| Ok(())) })?;
        }
        assert_eq!(counts(&graph), rig.counts(1, 0, 3));
        assert!(WARNINGS.lock().unwrap().is_empty());

        let mut graph = rig.graph();
        for _ in 0..3 {
            x.copy_from_slice(&[0])?;
            // SAFETY: it writes `x`, and the other stream is drained before `x` is used again.
            graph.launch(unsafe {
                library.call(&mut x, |other, x, _| {
                    Ok(memset_d8_async(x.as_ptr() as u64, 7, 1, other.cu_stream())?)
                })
            })?;
            other.synchronize()?;
            assert_eq!(x.to_vec()?, [7]);
        }
        assert_eq!(*WARNINGS.lock().unwrap(), [""; 0]);
        Ok(())
    })
}
