#!/usr/bin/env bash
# Puts stripped release builds of the GPU tests, the examples and the benchmark in DIR, with a
# script DIR/run that runs them on a GPU machine without Rust. With --candle it holds the tracer's
# tests and benchmark instead, which are too large to go with the rest.
set -euo pipefail

if [ $# -lt 1 ]; then
  echo "usage: tests/gpu-bundle.sh DIR [--features gpt2,llama | --candle]" >&2
  exit 2
fi
mkdir -p "$1"
bundle=$(cd "$1" && pwd)
features=("${@:2}")
cd "$(dirname "$0")/.."
mkdir -p "$bundle/examples" "$bundle/tests"

# Builds with the given cargo arguments, and copies each executable to the folder $1.
collect() {
  local folder=$1 messages
  shift
  messages=$(cargo "$@" "${features[@]}" --release --message-format json-render-diagnostics)
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' <<<"$messages" | while read -r path; do
    name=$(basename "$path")
    strip -o "$bundle/$folder/${name%-*}" "$path"
  done
}

if [ "${2:-}" = --candle ]; then
  features=(--manifest-path examples/candle/Cargo.toml --target-dir target --no-default-features --features cuda)
  collect examples build --bin speed
  collect tests test --no-run --test gpu
  # cargo builds a crate's programs for its tests too.
  rm -f "$bundle"/tests/{generate,speed}
else
  collect examples build --examples
  if [ -x "${CUDA_PATH:-}/bin/nvcc" ] || command -v nvcc >/dev/null; then
    cargo build --release --manifest-path examples/nvcc_build/Cargo.toml --target-dir target
    strip -o "$bundle/examples/nvcc_build" target/release/nvcc_build
  else
    echo "there is no nvcc, so the bundle lacks the example nvcc_build" >&2
  fi
  collect tests test --no-run --test suite --test random --test ranks
  for model in gpt2 llama; do
    install -m 644 "examples/$model/compare.py" "$bundle/compare-$model.py"
  done
  install -m 644 examples/python_kernels/from_*.py "$bundle"
fi
install -m 755 tests/support/gpu-bundle-run.sh "$bundle/run"

mebibytes=$(($(tar -C "$bundle" -cz . | wc -c) >> 20))
echo "$bundle holds $mebibytes MiB when compressed"
if [ "$mebibytes" -ge 50 ]; then
  echo "a compressed bundle must stay under 50 MiB" >&2
  exit 1
fi
