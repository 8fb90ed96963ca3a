#!/usr/bin/env bash
# Runs the README's program in new crates outside the checkout, as a user would: by the README's own
# commands, from a git URL (both the last commit), from the packaged crates, under another name, and
# beside a cudarc of its own.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package --quiet --allow-dirty -p graph-compile -p graph-macros -p graph-runtime
version=$(cargo pkgid -p graph-runtime | sed 's/.*[#@]//')
for crate in graph-compile graph-macros graph-runtime; do
  tar -xzf "target/package/$crate-$version.crate" -C "$scratch"
done
packaged="[patch.crates-io]
graph-compile = { path = '$scratch/graph-compile-$version' }
graph-macros = { path = '$scratch/graph-macros-$version' }
graph-runtime = { path = '$scratch/graph-runtime-$version' }"

program() {
  awk '/^```rust$/ { inside = 1; next } /^```/ { inside = 0 } inside' "$checkout/README.md"
}

echo "-- by the README's commands"
git clone --quiet . "$scratch/clone"
(
  cd "$scratch/clone"
  eval "$(sed -n '/^cargo new/,/^cd /p' "$checkout/README.md")"
  program >src/main.rs
  CARGO_TARGET_DIR=$checkout/target/install cargo run --quiet | grep -Fx '[1023.0, 1023.0]'
)

# Makes a crate with the edition $1 and the manifest lines $3, which calls the runtime $2.
new_crate() {
  rm -rf "$scratch/user"
  mkdir -p "$scratch/user/src"
  printf '[package]\nname = "user"\nedition = "%s"\n\n[dependencies]\n%s\n' "$1" "$3" >"$scratch/user/Cargo.toml"
  program | sed "s/graph_runtime/$2/" >"$scratch/user/src/main.rs"
}

in_crate() {
  (cd "$scratch/user" && CARGO_TARGET_DIR=$checkout/target/install cargo "$@" --quiet)
}

run_program() {
  echo "-- $1"
  new_crate "${@:2}"
  in_crate run | grep -Fx '[1023.0, 1023.0]'
}

run_program "from git" 2024 graph_runtime "graph-runtime = { git = 'file://$checkout' }"
run_program "from git, renamed" 2021 graphs "graphs = { package = 'graph-runtime', git = 'file://$checkout' }"
run_program "packaged" 2021 graph_runtime "graph-runtime = '$version'
$packaged"
run_program "packaged, renamed" 2024 my_graphs "my-graphs = { package = 'graph-runtime', version = '$version' }
$packaged"

for choice in "'cuda-12040'" "'cuda-13000'" "'cuda-12080', 'dynamic-linking'"; do
  echo "-- beside cudarc with $choice"
  new_crate 2024 graph_runtime "graph-runtime = { version = '$version', features = ['cublas', 'nccl', 'nvtx'] }
cudarc = { version = '0.19', default-features = false, features = [$choice] }
$packaged"
  in_crate check
done

echo "-- with bindings that are too old"
new_crate 2024 graph_runtime "graph-runtime = '$version'
$packaged"
messages=$(CUDARC_CUDA_VERSION=12030 in_crate check 2>&1) && exit 1
grep -F 'build with CUDARC_CUDA_VERSION=13000' <<<"$messages"
grep -F 'due to 1 previous error' <<<"$messages"

echo "-- this workspace, with an nvcc that cudarc does not know"
mkdir "$scratch/bin"
printf '#!/bin/sh\nprintf "\\n\\n\\nCuda compilation tools, release 99.9, V99.9.0\\n"\n' >"$scratch/bin/nvcc"
chmod +x "$scratch/bin/nvcc"
PATH=$scratch/bin:$PATH cargo check --quiet --target-dir "$scratch/target" --example fork_join
