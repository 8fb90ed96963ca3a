#!/usr/bin/env bash
# The `run` script of a GPU bundle.
#
#   run                     the tests, the examples and the benchmark
#   run tests | examples    one of those parts
#   run gpt2-check          GPT-2 against transformers, if the bundle has that example
#   run llama-check         the same for Llama
#   run llama-speed         Llama beside PyTorch, in the shapes of two real models
#   run python-check        kernels from Triton and Numba, which must both be installed
#   run sanitize            the examples under compute-sanitizer's memcheck
#   run NAME [ARGUMENTS]    one example, such as `run bench --json`
set -uo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
failed=()

step() {
  echo "== $1"
  local name=$1
  shift
  "$@" || failed+=("$name")
}

# An example that falls back to the host has shown nothing here.
on_gpu() {
  local output
  output=$("$@" 2>&1)
  local status=$?
  echo "$output"
  [ $status -eq 0 ] && grep -q '^verified' <<<"$output" && ! grep -q 'host executor' <<<"$output"
}

# NCCL takes one rank for each GPU of a host, so each rank claims a host of its own.
two_ranks() (
  export PMI_SIZE=2 NCCL_SOCKET_IFNAME=lo NCCL_NET=Socket NCCL_IB_DISABLE=1 NCCL_RAS_ENABLE=0
  PMI_RANK=1 NCCL_HOSTID=1 timeout 300 "$@" &
  PMI_RANK=0 NCCL_HOSTID=0 timeout 300 "$@" && wait $!
)

# One of the driver's faults shows only while several processes take turns on the GPU.
on_shared_gpu() {
  seq 40 | xargs -P 4 -I{} "$@" >/dev/null
}

run_tests() {
  for test in "$bundle"/tests/*; do
    step "$(basename "$test") tests" "$test" --ignored --skip graphs_are_built_and_patched --test-threads=1 --nocapture
  done
  if [ -x "$bundle/tests/suite" ]; then
    step "loops on a shared GPU" on_shared_gpu "$bundle/tests/suite" --ignored the_shortest_loops_run_side_by_side::graph
  fi
}

# The arguments go in front of each example's command.
run_examples() {
  # NCCL, loading a fatbin and comparing captures ask the driver questions that it answers with errors.
  local probes=(${1:+--report-api-errors no})
  for example in "$bundle"/examples/*; do
    case $(basename "$example") in
      bench | gpt2 | llama | python_kernels | speed) ;;
      heat_ranks) step heat_ranks on_gpu two_ranks "$@" "${probes[@]}" "$example" heat.id ;;
      nvcc_build | spectral) step "$(basename "$example")" on_gpu "$@" "${probes[@]}" "$example" ;;
      *) step "$(basename "$example")" on_gpu "$@" "$example" ;;
    esac
  done
}

# A GPU machine may have no network, so this makes a random model of the real one's size.
run_gpt2() {
  local compare=(python3 "$bundle/compare-gpt2.py") given=(--model model --binary "$bundle/examples/gpt2")
  step "gpt2 model" "${compare[@]}" random model
  step gpt2 on_gpu "$bundle/examples/gpt2" --model model --ids 0 --tokens 64
  step "gpt2 logits" "${compare[@]}" logits "${given[@]}"
}

run_python() {
  python3 "$bundle/from_triton.py" >triton.ptx || failed+=("Triton")
  python3 "$bundle/from_numba.py" >numba.ptx || failed+=("Numba")
  step python_kernels on_gpu "$bundle/examples/python_kernels" triton.ptx numba.ptx
}

# Runs the comparison $1 on a random model of each of the shapes that follow it.
run_llama() {
  local compare=(python3 "$bundle/compare-llama.py") shape
  for shape in "${@:2}"; do
    step "llama $shape model" "${compare[@]}" random "$shape" "$shape"
    step "llama $shape $1" on_gpu "${compare[@]}" "$1" --model "$shape" --binary "$bundle/examples/llama"
  done
}

case ${1:-all} in
  all | tests | examples | gpt2-check | llama-check | llama-speed | python-check | sanitize) ;;
  *)
    if [ ! -x "$bundle/examples/$1" ]; then
      echo "no example is named $1; expected tests, examples, gpt2-check, llama-check, llama-speed, python-check, sanitize, or one of: $(cd "$bundle/examples" && echo *)" >&2
      exit 2
    fi
    exec "$bundle/examples/$1" "${@:2}"
    ;;
esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit 1
case ${1:-all} in
  tests) run_tests ;;
  examples) run_examples ;;
  gpt2-check) run_gpt2 ;;
  llama-check) run_llama logits tiny odd 135m 1b ;;
  llama-speed) run_llama speed 135m 1b ;;
  python-check) run_python ;;
  sanitize) run_examples compute-sanitizer --tool memcheck --error-exitcode 1 ;;
  all)
    run_tests
    run_examples
    if [ -x "$bundle/examples/gpt2" ]; then run_gpt2; fi
    if [ -x "$bundle/examples/llama" ]; then run_llama logits tiny; fi
    for benchmark in bench speed; do
      if [ -x "$bundle/examples/$benchmark" ]; then step $benchmark "$bundle/examples/$benchmark"; fi
    done
    ;;
esac

if [ ${#failed[@]} -gt 0 ]; then
  printf 'FAILED: %s\n' "${failed[@]}"
  exit 1
fi
echo "everything passed"
