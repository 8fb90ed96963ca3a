#!/usr/bin/env bash
# The `run` script of a GPU bundle.
#
#   run                     the tests, the examples and the benchmark
#   run tests | examples    one of those parts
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

run_tests() {
  for test in "$bundle"/tests/*; do
    step "$(basename "$test") tests" "$test" --ignored --test-threads=1 --nocapture
  done
}

# The arguments go in front of each example's command.
run_examples() {
  for example in "$bundle"/examples/*; do
    case $(basename "$example") in
      bench | gpt2) ;;
      *) step "$(basename "$example")" on_gpu "$@" "$example" ;;
    esac
  done
}

case ${1:-all} in
  all | tests | examples | sanitize) ;;
  *)
    if [ ! -x "$bundle/examples/$1" ]; then
      echo "no example is named $1; expected tests, examples, sanitize, or one of: $(cd "$bundle/examples" && echo *)" >&2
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
  sanitize) run_examples compute-sanitizer --tool memcheck --report-api-errors no --error-exitcode 1 ;;
  all)
    run_tests
    run_examples
    step bench "$bundle/examples/bench"
    ;;
esac

if [ ${#failed[@]} -gt 0 ]; then
  printf 'FAILED: %s\n' "${failed[@]}"
  exit 1
fi
echo "everything passed"
