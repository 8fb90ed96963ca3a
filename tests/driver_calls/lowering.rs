//! The IR that the passes leave, as the runtime logs it.

use crate::programs::*;
use crate::stand_in::{A100, H100, Machine, OLD_DRIVER, Outcome};
use graph_runtime::prelude::*;
use std::sync::Mutex;

struct Traces(Mutex<String>);

impl log::Log for Traces {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == "graph_runtime::lower"
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            self.0.lock().unwrap().push_str(&record.args().to_string());
        }
    }

    fn flush(&self) {}
}

fn snapshot(name: &str, machine: Machine) -> Outcome {
    static TRACES: Traces = Traces(Mutex::new(String::new()));
    machine.run(|_| {
        log::set_logger(&TRACES).map_err(|error| error.to_string())?;
        log::set_max_level(log::LevelFilter::Trace);
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        graph.launch(fork_join(1, &mut buffers))?;
        graph.launch(every_kind(&mut buffers, &mut device.pinned(64)?))?;
        graph.launch(conditionals(&mut buffers))?;
        insta::assert_snapshot!(name, TRACES.0.lock().unwrap());
        Ok(())
    })
}

#[test]
fn for_an_h100() -> Outcome {
    snapshot("h100", H100)
}

#[test]
fn for_an_a100() -> Outcome {
    snapshot("a100", A100)
}

#[test]
fn for_a_driver_without_switch_nodes() -> Outcome {
    snapshot("old_driver", OLD_DRIVER)
}
