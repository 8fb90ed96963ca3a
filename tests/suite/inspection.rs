//! Plans, drawings and logs, with no GPU.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::inspect::{AccessKind, Plan};
use std::sync::Mutex;

#[cuda_graph]
fn layer(x: &mut Slice<u32>) {
    append(&mut x, 1);
    add(&mut x[1..], 2).grid((2, 3)).block(32);
}

#[cuda_graph(streams(main, side))]
fn network(layers: usize, [x, y]: &mut [Buffer<u32>; 2]) {
    #[stream(main)]
    for _ in 0..layers {
        layer(&mut x);
    }
    #[stream(side)]
    fill(&mut y, 1);
    wait!(main, record!(side));
    #[stream(main)]
    while on_device!(&y[..1]) {
        count_down(&mut y[..1]);
    }
}

#[test]
fn a_plan_can_be_asserted_on() -> Outcome {
    let rig = Rig::host();
    let mut buffers = rig.buffers(4);
    let plan = Plan::of(&rig.device, network(1, &mut buffers))?;
    assert_eq!(plan.edges(), [(0, 1), (1, 3), (2, 3), (3, 4)]);
    assert!(plan.is_ordered(0, 4) && !plan.is_ordered(0, 2) && !plan.is_ordered(4, 0));
    let add = &plan.nodes()[1];
    assert_eq!(
        (add.name, add.stream.as_deref(), add.file, add.line),
        ("add", Some("main"), file!(), 11)
    );
    assert_eq!(add.geometry.map(|geometry| geometry.grid), Some([2, 3, 1]));
    assert_eq!(
        (
            add.accesses[0].buffer,
            add.accesses[0].bytes.clone(),
            add.accesses[0].kind
        ),
        (0, 4..16, AccessKind::Write)
    );
    assert_eq!(
        add.cluster.map(|cluster| &*plan.clusters()[cluster].name),
        Some("layer")
    );
    assert_eq!(buffers[1].to_vec()?, [0; 4], "nothing was launched");
    Ok(())
}

#[test]
fn drawings_have_clusters_and_fold_repetition() -> Outcome {
    let rig = Rig::host();
    let plan = Plan::of(&rig.device, network(48, &mut rig.buffers(4)))?;
    insta::assert_snapshot!(
        "drawings",
        format!("{plan:#}\n\n{}\n{}", plan.to_dot(), plan.to_mermaid())
    );
    Ok(())
}

#[test]
fn any_name_stays_text() -> Outcome {
    const NAME: &str = "a\"]; b -> c\\N &lt; <b>`x`\n%%{end} direction LR";
    let rig = Rig::host();
    let library = Library::new(&rig.device, ())?;
    let call = || {
        // SAFETY: it does nothing.
        unsafe { library.call((), |_, (), _| Ok(())) }
            .twin(|_, ()| ())
            .named(NAME)
    };
    let plan = Plan::of(&rig.device, call())?;
    assert!(
        plan.to_dot()
            .contains("0: a\\\"]; b -> c\\\\N &amp;lt; <b>`x`\u{fffd}%%{end} direction LR\\n"),
        "{}",
        plan.to_dot()
    );
    let mermaid = plan.to_mermaid().replace("<br>", "");
    let label = mermaid
        .split_once("[\"")
        .and_then(|(_, rest)| rest.strip_suffix("\"]\n"))
        .ok_or("no label")?;
    assert!(
        !label.contains(['"', '<', '>', '&', '`', '%', '\n', ']', '\\']),
        "{label}"
    );
    assert!(!label.contains("direction LR"), "{label}");
    let trace: serde_json::Value = serde_json::from_str(&rig.graph().profile(call())?.to_trace())?;
    assert_eq!(trace["traceEvents"][1]["name"], NAME);
    Ok(())
}

struct Lines(Mutex<Vec<String>>);

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0
            .lock()
            .expect("no panic")
            .push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
fn a_graph_reports_its_patches_and_builds() -> Outcome {
    in_own_process(&[], || {
        static LINES: Lines = Lines(Mutex::new(Vec::new()));
        log::set_logger(&LINES).map_err(|error| error.to_string())?;
        log::set_max_level(log::LevelFilter::Debug);
        let rig = Rig::host();
        let ([mut x], mut graph) = (rig.buffers(4), rig.graph());
        graph.launch(layer(&mut x))?;
        graph.launch(layer(&mut x[1..]))?;
        let patched: Vec<_> = graph
            .last_patched()
            .iter()
            .map(|node| (node.name, node.line))
            .collect();
        assert_eq!(patched, [("append", 10), ("add", 11)]);
        graph.launch(both(append(&mut x, 1), bump(&mut rig.device.zeros(1)?, 1)))?;
        graph.launch(both(
            append(&mut x[..0], 1),
            bump(&mut rig.device.zeros(1)?, 1),
        ))?;
        let lines = LINES.0.lock().expect("no panic");
        assert!(
            lines.len() == 3 && lines[2].ends_with("became empty"),
            "{lines:?}"
        );
        Ok(())
    })
}
