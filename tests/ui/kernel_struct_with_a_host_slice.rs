#[derive(graph_runtime::KernelStruct)]
struct View<'a> {
    data: &'a [f32],
}

fn main() {}
