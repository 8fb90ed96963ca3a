//! The README's excerpts are those of files that are compiled. Its program is a doctest of the
//! `kernels` crate.

const README: &str = include_str!("../README.md");

fn blocks(language: &str) -> Vec<String> {
    let starts = README
        .split("```")
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    starts.map(squeezed).collect()
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn the_excerpts_are_real() {
    let [function, expansion] = &blocks("rust,ignore")[..] else {
        panic!("expected two excerpts")
    };
    let snapshot = include_str!(
        "../graph-macros/src/tests/snapshots/graph_macros__tests__expansion__fork_and_join.snap"
    );
    assert!(squeezed(include_str!("../examples/fork_join.rs")).contains(function));
    let whole_body = format!("move|graph|{{{expansion}}}");
    assert!(squeezed(snapshot).contains(&whole_body));
    assert_eq!(
        blocks("text"),
        [squeezed(include_str!("ui/race_write_write.stderr"))]
    );
}
