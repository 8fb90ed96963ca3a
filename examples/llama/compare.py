"""Compares the llama example with `transformers` and PyTorch: its logits and its speed."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PROMPTS = ["What is the capital of France?", "Name a colour, Zoë.", "Count to five."]
TIMED_PROMPT, TIMED_TOKENS, TIMED_RUNS = 32, 128, 7

SIZES = ["num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size"]
SIZES += ["num_attention_heads", "num_key_value_heads", "head_dim"]
SHAPES = {
    "1b": (16, 2048, 8192, 128256, 32, 8, 64),
    "135m": (30, 576, 1536, 49152, 9, 3, 64),
    # These two are untied, and have the other head sizes. The second fits no one-row kernel.
    "tiny": (2, 256, 520, 1008, 4, 2, 128),
    "odd": (2, 102, 203, 1003, 3, 3, 32),
}


def save_random(options: argparse.Namespace) -> None:
    """Save a seeded random model, in shards."""
    sizes = dict(zip(SIZES, SHAPES[options.shape], strict=True))
    is_real = options.shape in ("1b", "135m")
    rope = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 32.0}
    rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    # With a short original context, the scaling shows within a few positions.
    rope |= {"original_max_position_embeddings": 8192 if is_real else 32}
    config = LlamaConfig(
        **sizes,
        rope_parameters=rope,
        max_position_embeddings=131072,
        tie_word_embeddings=is_real,
        rms_norm_eps=1e-5,
        initializer_range=sizes["hidden_size"] ** -0.5,
    )
    with torch.device(DEVICE):
        model = LlamaForCausalLM(config)
    # Gains start as ones, which would hide mistakes in their use.
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    shard = "1GB" if is_real else "1MB"
    model.to(torch.bfloat16).save_pretrained(options.folder, max_shard_size=shard)


def load(name: str, dtype: torch.dtype) -> LlamaForCausalLM:
    return LlamaForCausalLM.from_pretrained(name, dtype=dtype).to(DEVICE).eval()


def verdict(is_right: bool, comparison: str) -> None:
    if not is_right:
        sys.exit(f"MISMATCH: {comparison}")
    print(f"verified: {comparison}")


def distance(found: Tensor, expected: Tensor) -> float:
    return float((found.float() - expected).norm() / expected.norm())


def run_example(options: argparse.Namespace, *arguments: str) -> str:
    command = [options.binary, "--model", options.model, *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{options.binary} failed")
    if DEVICE == "cuda" and "host executor" in done.stdout:
        sys.exit(f"{done.stdout}PyTorch has a GPU, but the example found none")
    return done.stdout


def random_prompts(model: LlamaForCausalLM, lengths: list[int]) -> list[list[int]]:
    return [torch.randint(model.config.vocab_size, (n,)).tolist() for n in lengths]


def as_ids(prompts: list[list[int]]) -> list[str]:
    return [f"--ids={','.join(map(str, prompt))}" for prompt in prompts]


def noise(seed: int, position: int, vocabulary: int) -> Tensor:
    """The Gumbel noise that the example adds to one row of logits."""

    def splitmix(x: Any) -> Any:
        x = x + np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        return x ^ x >> np.uint64(31)

    keys = np.arange(vocabulary, dtype=np.uint64) | np.uint64(position << 32)
    bits = splitmix(splitmix(np.array([seed], dtype=np.uint64)) ^ keys)
    return torch.from_numpy(-np.log(-np.log(((bits >> np.uint64(41)) + 0.5) / 2**23)))


def compare_logits(options: argparse.Namespace) -> None:
    """Compare the logits of every new token: alone and greedy, then sampled in a changing batch."""
    exact = load(options.model, torch.float32)
    rounded = load(options.model, torch.bfloat16)
    if options.text:
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
        encoded = tokenizer.apply_chat_template(chats, add_generation_prompt=True)
        prompts, given, counts = encoded["input_ids"], PROMPTS, [8, 3, 4]
    else:
        prompts = random_prompts(exact, [120, 1, 37, 8, 270])
        given, counts = as_ids(prompts), [24, 5, 12, 9, 3]

    for used, temperature in [(1, 0.0), (len(prompts), 0.8)]:
        with tempfile.TemporaryDirectory() as folder:
            settings = ["--save", folder, "--ignore-end", "--batch=3"]
            settings += [f"--temperature={temperature}"]
            settings += [f"--tokens={','.join(map(str, counts[:used]))}"]
            lines = run_example(options, *settings, *given[:used]).splitlines()
            saved = [load_file(Path(folder, f"{k}.safetensors")) for k in range(used)]
        print(f"the example is {lines[0]}\n{lines[-1]}")

        rows, is_whole, shortfall = [], True, 0.0
        for seed, result in enumerate(saved):
            tokens, logits, start = (
                result["tokens"],
                result["logits"],
                len(prompts[seed]),
            )
            is_whole &= tokens[:start].tolist() == prompts[seed]
            is_whole &= len(logits) == len(tokens) - start == counts[seed]
            text = tokens[None, :-1].to(DEVICE)
            theirs = [it(text).logits[0, start - 1 :].cpu() for it in (rounded, exact)]
            rows.append([logits, *theirs])
            for position, row in enumerate(logits, start - 1):
                scores = row + temperature * noise(seed, position, len(row))
                missed = float(scores.max() - scores[tokens[position + 1]])
                shortfall = max(shortfall, missed)
        verdict(is_whole, "the prompts' tokens, and the number of new ones")
        verdict(shortfall < 1e-4, f"each choice at temperature {temperature}")
        ours, their_bf16, their_f32 = map(torch.cat, zip(*rows, strict=True))
        error, allowed = distance(ours, their_f32), distance(their_bf16, their_f32)
        verdict(
            error <= allowed,
            f"{len(ours)} rows of logits are {error:.1e} from transformers' f32, "
            f"and its own bf16 is {allowed:.1e} from it",
        )


def layer_step(
    x: Tensor, held: list[Tensor], now: list[Tensor], epsilon: float
) -> Tensor:
    """One layer for one token, written so that the compiler can fuse it."""
    first_gain, qkv, out, second_gain, gate, up, down, keys, values = held
    position, cos, sin, is_future = now
    kv_heads, _, size = keys.shape
    heads = linear(rms_norm(x, x.shape[1:], first_gain, epsilon), qkv).view(-1, size)
    first, second = heads.chunk(2, dim=1)
    turned = heads * cos + torch.cat([-second, first], dim=1) * sin
    keys[:, position] = turned[-2 * kv_heads : -kv_heads, None]
    values[:, position] = heads[-kv_heads:, None]
    queries = turned[: -2 * kv_heads].view(kv_heads, -1, 1, size)
    scores = (queries.float() * keys[:, None]).sum(-1) * size**-0.5
    weights = scores.masked_fill(is_future, -torch.inf).softmax(-1)
    attended = (weights[..., None] * values[:, None]).sum(2).to(x.dtype)
    x = x + linear(attended.view(1, -1), out)
    normed = rms_norm(x, x.shape[1:], second_gain, epsilon)
    return x + linear(silu(linear(normed, gate)) * linear(normed, up), down)


class Baseline:
    """A decode step in PyTorch with a static cache, whose token and position stay on the GPU."""

    def __init__(self, model: LlamaForCausalLM, context: int) -> None:
        self.model, self.layers = model, []
        shape = model.config.num_key_value_heads, context, model.config.head_dim
        for layer in model.model.layers:
            a, mlp = layer.self_attn, layer.mlp
            qkv = torch.cat([a.q_proj.weight, a.k_proj.weight, a.v_proj.weight])
            held = [layer.input_layernorm.weight, qkv, a.o_proj.weight]
            held += [layer.post_attention_layernorm.weight, mlp.gate_proj.weight]
            held += [mlp.up_proj.weight, mlp.down_proj.weight]
            held += [qkv.new_zeros(shape), qkv.new_zeros(shape)]
            self.layers.append([tensor.data for tensor in held])
        self.positions = torch.arange(context, device=DEVICE)
        self.cos, self.sin = model.model.rotary_emb(qkv, self.positions[None])
        self.token = torch.zeros(1, dtype=torch.long, device=DEVICE)
        self.position = torch.zeros_like(self.token)

    def begin(self) -> tuple[Tensor, list[Tensor]]:
        at = self.position
        now = [at, self.cos[0, at], self.sin[0, at], self.positions > at]
        return self.model.model.embed_tokens(self.token), now

    def end(self, x: Tensor) -> Tensor:
        logits = self.model.lm_head(self.model.model.norm(x))
        self.token.copy_(logits.argmax(-1))
        self.position.add_(1)
        return logits

    def capture(self, is_compiled: bool) -> tuple[Callable[[], None], Tensor]:
        """The replay of a whole step, and its logits. All layers share one compiled function."""
        parts: list[Any] = [self.begin, layer_step, self.end]
        if is_compiled:
            tuning = {"coordinate_descent_tuning": True}
            parts = [torch.compile(it, fullgraph=True, options=tuning) for it in parts]
        begin, layer, end = parts

        def step() -> Tensor:
            x, now = begin()
            for held in self.layers:
                x = layer(x, held, now, self.model.config.rms_norm_eps)
            return end(x)

        self.position.zero_()
        for _ in range(3):
            step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            logits = step()
        return graph.replay, logits

    def read(self, prompt: list[int], replay: Callable[[], None]) -> None:
        self.position.zero_()
        for token in prompt:
            self.token.fill_(token)
            replay()
        torch.cuda.synchronize()


def compare_speed(options: argparse.Namespace) -> None:
    """Time 128 tokens after a prompt of 32, in the example and in PyTorch."""
    if DEVICE != "cuda":
        sys.exit("timing needs a GPU, and PyTorch sees none")
    model = load(options.model, torch.bfloat16)
    [prompt] = random_prompts(model, [TIMED_PROMPT])
    expected = model(torch.tensor([prompt], device=DEVICE)).logits[:, -1].float()
    baseline = Baseline(model, TIMED_PROMPT + TIMED_TOKENS)
    variants = {"PyTorch, CUDA graph": baseline.capture(is_compiled=False)}
    variants["PyTorch compiled, CUDA graph"] = baseline.capture(is_compiled=True)
    torch.cuda.synchronize()

    settings = ["--time", "--ignore-end", f"--tokens={TIMED_TOKENS}"]
    output = run_example(options, *settings, *as_ids([prompt]))
    print(
        *re.findall(r"^(?:using|verified|.* us a token).*", output, re.MULTILINE),
        sep="\n",
    )
    for name, (replay, logits) in variants.items():
        times = []
        for _ in range(TIMED_RUNS):
            baseline.read(prompt, replay)
            error = distance(logits, expected)
            start = time.perf_counter()
            for _ in range(TIMED_TOKENS - 1):
                replay()
            torch.cuda.synchronize()
            times.append((time.perf_counter() - start) * 1e6 / (TIMED_TOKENS - 1))
        print(f"{name}: {statistics.median(times):.1f} us a token")
        verdict(error < 0.1, f"its logits are {error:.1e} from transformers' bf16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    random = commands.add_parser("random", help=save_random.__doc__)
    random.add_argument("shape", choices=SHAPES)
    random.add_argument("folder")
    random.set_defaults(action=save_random)
    for name, action in [("logits", compare_logits), ("speed", compare_speed)]:
        command = commands.add_parser(name, help=action.__doc__)
        command.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
        command.add_argument("--binary", default="target/release/examples/llama")
        command.set_defaults(action=action)
        if action is compare_logits:
            purpose = "use three questions instead of random tokens"
            command.add_argument("--text", action="store_true", help=purpose)
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    print(
        f"PyTorch {torch.__version__} on {DEVICE}, transformers {transformers.__version__}"
    )
    options.action(options)


if __name__ == "__main__":
    main()
