"""Compares the gpt2 example with `transformers`: its tokens, its logits and its speed."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file
from transformers import (
    AutoTokenizer,
    DynamicCache,
    GPT2Config,
    GPT2LMHeadModel,
    StaticCache,
)

PROMPTS = [
    "The city of Paris is known for its",
    "Once upon a time, there was a",
    "Dear Zoë,\nthank you for the café's recipe. I",
]
NEW_TOKENS = 32
POSITIONS = 64
TOLERANCE = 1e-3
TIMED_RUNS = 9
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

# Runs a whole generation from one token, and returns the tokens that it chose.
Generate = Callable[[], torch.Tensor]


@dataclass
class Output:
    """What one run of the example gave."""

    text: str
    tokens: list[int]
    logits: torch.Tensor


def run_example(options: argparse.Namespace, count: int, *prompt: str) -> Output:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "output.safetensors")
        command = [options.binary, "--model", options.model, "--save", str(file)]
        command += ["--tokens", str(count), *prompt]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{done.stdout}{options.binary} failed")
        saved = load_file(file)
    print("the example is", done.stdout.splitlines()[0])
    return Output(done.stdout, saved["tokens"].tolist(), saved["logits"])


def load(name: str, **settings: str) -> GPT2LMHeadModel:
    model = GPT2LMHeadModel.from_pretrained(name, dtype=torch.float32, **settings)
    return model.to(DEVICE).eval()


def verdict(is_right: bool, comparison: str) -> None:
    if not is_right:
        sys.exit(f"MISMATCH: {comparison}")
    print(f"verified: {comparison}")


def save_random(options: argparse.Namespace) -> None:
    """Save a seeded random model of distilgpt2's size."""
    # Weights larger than the default keep attention from being nearly uniform.
    model = GPT2LMHeadModel(GPT2Config(n_layer=6, initializer_range=0.05))
    # Biases start as zeros and gains as ones, which would hide mistakes in their use.
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(options.folder)


def compare_tokens(options: argparse.Namespace) -> None:
    """Compare the greedy continuations of three prompts."""
    model, tokenizer = load(options.model), AutoTokenizer.from_pretrained(options.model)
    model.generation_config.eos_token_id = None
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt").to(DEVICE)
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS)
        found = run_example(options, NEW_TOKENS, prompt).tokens
        verdict(found == tokens[0].tolist(), repr(tokenizer.decode(found)))


def compare_logits(options: argparse.Namespace) -> None:
    """Compare the logits at each position of a random prompt."""
    model = load(options.model)
    prompt = torch.randint(model.config.vocab_size, (options.positions,))
    expected = model(prompt[None].to(DEVICE)).logits[0].cpu()
    ids = ",".join(map(str, prompt.tolist()))
    found = run_example(options, 1, "--ids", ids).logits
    errors = (found - expected).abs().amax(dim=1) / expected.abs().amax(dim=1)
    error = errors.max().item()
    verdict(
        found.shape == expected.shape and error <= TOLERANCE,
        f"logits at {len(errors)} positions, with a relative error of {error:.1e}",
    )


def eager(model: GPT2LMHeadModel, first: torch.Tensor, steps: int) -> Generate:
    """A bare loop, which unlike `generate` builds no mask and never waits for the GPU."""

    def generate() -> torch.Tensor:
        cache, tokens = DynamicCache(config=model.config), [first]
        for _ in range(steps):
            logits = model(tokens[-1], past_key_values=cache).logits
            tokens.append(logits.argmax(dim=-1))
        return torch.cat(tokens[1:])

    return generate


def replayed(
    model: GPT2LMHeadModel, first: torch.Tensor, steps: int, compiled: bool
) -> Generate:
    """One CUDA graph for the whole step, so that the host does nothing but replay it."""
    cache = StaticCache(config=model.config, max_cache_len=steps)
    token, position = first.clone(), torch.zeros(1, dtype=torch.long, device=DEVICE)
    choices = torch.zeros(steps, 1, dtype=torch.long, device=DEVICE)
    masks = torch.full((steps, steps), torch.finfo().min, device=DEVICE).triu(1)

    def step() -> None:
        logits = model(
            token,
            past_key_values=cache,
            position_ids=position[None],
            attention_mask=masks.index_select(0, position)[None, None],
        ).logits
        token.copy_(logits.argmax(dim=-1))
        choices.index_copy_(0, position, token)
        position.add_(1)

    def rewind() -> None:
        cache.reset()
        token.copy_(first)
        position.zero_()

    step()  # Allocates the cache.
    tuning = {"coordinate_descent_tuning": True}
    captured = torch.compile(step, fullgraph=True, options=tuning) if compiled else step
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            rewind()
            captured()
    with torch.cuda.graph(graph, stream=stream):
        captured()

    def generate() -> torch.Tensor:
        rewind()
        for _ in range(steps):
            graph.replay()
        return choices

    return generate


def baselines(
    options: argparse.Namespace, token: int
) -> Iterator[tuple[str, Generate]]:
    first, steps = torch.tensor([[token]], device=DEVICE), options.tokens
    for attention in ["sdpa", "eager"]:
        # The same function as the model's `gelu_new`, in one kernel instead of eight.
        model = load(
            options.model,
            attn_implementation=attention,
            activation_function="gelu_pytorch_tanh",
        )
        suffix = f"({attention} attention)"
        yield f"PyTorch eager {suffix}", eager(model, first, steps)
        yield f"PyTorch CUDA graph {suffix}", replayed(model, first, steps, False)
        if attention == options.compile:
            name = f"PyTorch compiled, CUDA graph {suffix}"
            yield name, replayed(model, first, steps, True)


def seconds(generate: Generate) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    generate()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def compare_speed(options: argparse.Namespace) -> None:
    """Time one generation in the example and in PyTorch."""
    if DEVICE != "cuda":
        sys.exit("timing needs a GPU, and PyTorch sees none")
    output = run_example(options, options.tokens, "--ids", "0")
    rows = re.findall(r"^(.+): (\d+) tokens/s", output.text, re.MULTILINE)
    ours = {name: float(rate) for name, rate in rows}
    if "graph" not in ours:
        sys.exit("the example timed nothing, because it found no GPU")

    def show(name: str, rate: float) -> None:
        print(f"{name:48} {rate:6.0f} tokens/s {1e6 / rate:8.1f} us a token")

    for name, rate in ours.items():
        show(name, rate)
    fastest, wrong = 0.0, []
    for name, generate in baselines(options, output.tokens[0]):
        if generate().flatten().tolist() != output.tokens[1:]:
            wrong.append(name)
        times = [seconds(generate) for _ in range(TIMED_RUNS)]
        rate = options.tokens / statistics.median(times)
        show(name, rate)
        fastest = max(fastest, rate)
    print(f"the graph is {ours['graph'] / fastest:.2f} times the fastest PyTorch")
    verdict(not wrong, f"the tokens of {', '.join(wrong) or 'every baseline'}")


def main() -> None:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--model", default="distilbert/distilgpt2")
    shared.add_argument("--binary", default="target/release/examples/gpt2")
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(
        name: str, action: Callable[[argparse.Namespace], None]
    ) -> argparse.ArgumentParser:
        parents = [] if action is save_random else [shared]
        added = commands.add_parser(name, parents=parents, help=action.__doc__)
        added.set_defaults(action=action)
        return added

    command("random", save_random).add_argument("folder")
    command("tokens", compare_tokens)
    logits = command("logits", compare_logits)
    logits.add_argument("--positions", type=int, default=POSITIONS)
    speed = command("speed", compare_speed)
    speed.add_argument("--tokens", type=int, default=256)
    speed.add_argument(
        "--compile",
        choices=["sdpa", "eager"],
        help="also time `torch.compile` with this attention",
    )
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")  # No TF32.
    transformers.logging.disable_progress_bar()
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    versions = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{versions}, on {device}")
    options.action(options)


if __name__ == "__main__":
    main()
