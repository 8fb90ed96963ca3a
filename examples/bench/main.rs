//! Times the product against hand-written driver code. See `docs/performance.md`.

mod branches;
mod changing;
mod chart;
mod control_loop;
mod cublas_model;
mod decode;
mod device_loop;
mod duel;
mod eager_library;
mod fields;
mod fork_join;
mod habits;
mod harness;
mod idioms;
mod large_kernels;
mod llama_shapes;
mod moving;
mod overhead;
mod pipeline;
#[path = "../common/raw.rs"]
mod raw;
mod report;
mod scaling;
mod soak;
mod sparse_solver;
mod stencil;
mod training_step;
mod tuning_cost;
mod waiting;

use clap::{Parser, ValueEnum};
use graph_runtime::{Device, ErrorKind};
use harness::{Result, Row, STEADY, VISITS};
use llama_shapes::{LLAMA_1B, LLAMA_8B, LLAMA_135M, LLAMA_500M};

#[derive(Parser)]
#[command(about = "Times graphs against hand-written driver code")]
struct Arguments {
    /// The cases to run; by default, all but `scaling` and `soak`
    cases: Vec<Case>,
    /// Print one JSON object a line instead of tables
    #[arg(long)]
    json: bool,
    /// Also draw the results as an SVG chart
    #[arg(long, value_name = "FILE")]
    chart: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Case {
    ForkJoin,
    #[value(name = "decode_32")]
    Decode32,
    #[value(name = "decode_256")]
    Decode256,
    LargeKernels,
    Pipeline,
    DeviceLoop,
    RareBranch,
    LibraryBranch,
    Restart,
    Waiting,
    ControlLoop,
    RestrictLoops,
    RestrictIdioms,
    /// `restrict_idioms` with one kernel in each layer whose variant is slower
    RestrictMixed,
    NarrowThenWide,
    FanOut,
    EagerLibrary,
    CublasDecode,
    BatchChanging,
    /// `batch_changing` before its executables have tuned themselves
    BatchWarming,
    Prefill,
    Temporaries,
    SharedWeights,
    Halo,
    ManyShapes,
    MovingSlices,
    SmallCopies,
    CheckedKernels,
    #[value(name = "llama_135m")]
    Llama135m,
    #[value(name = "llama_500m")]
    Llama500m,
    #[value(name = "llama_1b")]
    Llama1b,
    #[value(name = "llama_8b")]
    Llama8b,
    Stencil,
    SparseSolver,
    TrainingStep,
    TuningCost,
    /// The host's time for an unchanged node; needs no GPU
    Overhead,
    /// Building and race checking from 1,000 to 100,000 nodes; needs no GPU
    Scaling,
    /// Long runs, with the growth of host and device memory; needs no GPU
    Soak,
}

impl Case {
    fn needs_gpu(self) -> bool {
        !matches!(self, Self::Overhead | Self::Scaling | Self::Soak)
    }

    fn run(self, device: &Device) -> Result<Vec<Row>> {
        match self {
            Self::ForkJoin => fork_join::run(device),
            Self::Decode32 => decode::run(device, "decode_32", 8),
            Self::Decode256 => decode::run(device, "decode_256", 1),
            Self::LargeKernels => large_kernels::run(device),
            Self::Pipeline => pipeline::run(device),
            Self::DeviceLoop => device_loop::run(device),
            Self::RareBranch => branches::rare(device, "rare_branch", branches::SHORT_ARM),
            Self::LibraryBranch => branches::rare(device, "library_branch", branches::LONG_ARM),
            Self::Restart => branches::restart(device),
            Self::ControlLoop => control_loop::run(device),
            Self::Waiting => waiting::run(device),
            Self::RestrictLoops => habits::restrict_loops(device),
            Self::RestrictIdioms => idioms::run(device, "restrict_idioms", false),
            Self::RestrictMixed => idioms::run(device, "restrict_mixed", true),
            Self::NarrowThenWide => habits::narrow_then_wide(device),
            Self::FanOut => habits::fan_out(device),
            Self::EagerLibrary => eager_library::run(device),
            Self::CublasDecode => cublas_model::decode(device, "cublas_decode", 1, STEADY),
            Self::BatchChanging => cublas_model::decode(device, "batch_changing", 22, STEADY),
            Self::BatchWarming => cublas_model::decode(device, "batch_warming", 22, VISITS),
            Self::Prefill => cublas_model::prefill(device),
            Self::Temporaries => cublas_model::temporaries(device),
            Self::SharedWeights => cublas_model::shared_weights(device),
            Self::Halo => changing::halo(device),
            Self::ManyShapes => changing::many_shapes(device),
            Self::MovingSlices => moving::run(device),
            Self::SmallCopies => habits::small_copies(device),
            Self::CheckedKernels => habits::checked_kernels(device),
            Self::Llama135m => llama_shapes::run(device, "llama_135m", LLAMA_135M),
            Self::Llama500m => llama_shapes::run(device, "llama_500m", LLAMA_500M),
            Self::Llama1b => llama_shapes::run(device, "llama_1b", LLAMA_1B),
            Self::Llama8b => llama_shapes::run(device, "llama_8b", LLAMA_8B),
            Self::Stencil => stencil::run(device),
            Self::SparseSolver => sparse_solver::run(device),
            Self::TrainingStep => training_step::run(device),
            Self::TuningCost => tuning_cost::run(device),
            Self::Overhead => overhead::run(),
            Self::Scaling => scaling::run(device),
            Self::Soak => soak::run(device),
        }
    }
}

fn main() -> Result<()> {
    let Arguments {
        mut cases,
        json,
        chart,
    } = Arguments::parse();
    let device = match Device::cuda(0) {
        Err(error)
            if error.kind() == ErrorKind::Unavailable
                && !cases.iter().any(|case| case.needs_gpu()) =>
        {
            eprintln!("using the host executor and leaving out the GPU cases, because {error}");
            Device::host()
        }
        opened => opened?,
    };
    if cases.is_empty() {
        let is_default =
            |case: &Case| *case == Case::Overhead || (case.needs_gpu() && !device.is_host());
        cases = Case::value_variants()
            .iter()
            .copied()
            .filter(is_default)
            .collect();
    }
    if !json {
        println!("{}\n{}", device.name(), report::HEADING);
    }
    let mut rows = Vec::new();
    for case in cases {
        for row in case.run(&device)? {
            println!(
                "{}",
                if json {
                    report::json(&row)
                } else {
                    report::line(&row)
                }
            );
            rows.push(row);
        }
    }
    if !json {
        print!("{}", report::targets(&rows));
    }
    if let Some(path) = chart {
        std::fs::write(path, chart::svg(device.name(), &rows))?;
    }
    if rows.iter().any(|row| !row.correct) {
        return Err("a variant gave a wrong result".into());
    }
    Ok(())
}
