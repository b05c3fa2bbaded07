"""PyTorch's formula for each function of bench/src/row_problems.rs, whose constants these are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

EPSILON, HEAD, MARGIN, TOP_K, TOP_P = 1e-5, 128, 64, 50, 0.9


def indices(x: Tensor, axis: int) -> Tensor:
    return torch.arange(len(x), device=x.device) * 7919 % x.shape[axis]


def cross_entropy(x: Tensor) -> Tensor:
    return functional.cross_entropy(x.float(), indices(x, 1), reduction="none")


def cross_entropy_backward(x: Tensor) -> Tensor:
    is_label = torch.arange(x.shape[1], device=x.device) == indices(x, 1)[:, None]
    return (x.float().softmax(1) - is_label.float()).to(x.dtype)


def norm_backward(is_centred: bool, x: Tensor, gain: Tensor, dy: Tensor) -> tuple[Tensor, ...]:
    def level(values: Tensor) -> Tensor:
        return values - values.mean(1, keepdim=True) if is_centred else values

    centred, scaled = level(x.float()), dy.float() * gain
    scale = (centred.square().mean(1, keepdim=True) + EPSILON).rsqrt()
    normed = centred * scale
    dx = (level(scaled) - normed * (scaled * normed).mean(1, keepdim=True)) * scale
    sums = [(dy * normed).sum(0)] + ([dy.float().sum(0)] if is_centred else [])
    return tuple(result.to(x.dtype) for result in (dx, *sums))


def add_rms_norm(x: Tensor, gain: Tensor, residual: Tensor) -> tuple[Tensor, ...]:
    total = x + residual
    return functional.rms_norm(total, gain.shape, gain, EPSILON), total


def rope(x: Tensor) -> Tensor:
    frequencies = 1 / (1 << torch.arange(HEAD // 2, device=x.device) // 4)
    angles = (indices(x, 1)[:, None] * frequencies)[:, None]
    (a, b), cos, sin = x.view(len(x), -1, HEAD).chunk(2, 2), angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, b * cos + a * sin], 2).to(x.dtype).view(x.shape)


def largest(x: Tensor) -> Tensor:
    return x.gather(1, x.argmax(1, keepdim=True))[:, 0].float()


def sample(x: Tensor) -> Tensor:
    logits = x.topk(TOP_K).values
    shares = logits.softmax(1)
    kept = shares * (shares.cumsum(1) - shares < TOP_P)
    return logits.gather(1, kept.multinomial(1))[:, 0]


# Where there are several results, the first is the one that is checked.
FORMULAS: dict[str, Callable[..., Any]] = {
    "softmax": lambda x: x.softmax(1),
    "softmax_backward": lambda dy, y: torch.ops.aten._softmax_backward_data(dy, y, 1, y.dtype),
    "cross_entropy": cross_entropy,
    "cross_entropy_backward": cross_entropy_backward,
    "cross_entropy_in_place": lambda x: (cross_entropy_backward(x), cross_entropy(x)),
    "layer_norm": lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias, EPSILON),
    "layer_norm_backward": partial(norm_backward, True),
    "rms_norm": lambda x, gain: functional.rms_norm(x, gain.shape, gain, EPSILON),
    "rms_norm_backward": partial(norm_backward, False),
    "add_rms_norm": add_rms_norm,
    "rope": rope,
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "embedding": lambda table: functional.embedding(indices(table, 0), table),
    "greedy": largest,
    "argmax": largest,
    "array_argmax": lambda x: x.view(-1).gather(0, x.argmax()[None]),
    "array_sum": lambda x: x.sum()[None],
    "array_scan": lambda x: x.view(-1).cumsum(0)[None],
    "array_sort": lambda x: x.view(-1).sort(stable=True).values[None],
    "sum": lambda x: x.sum(1),
    "scan": lambda x: x.cumsum(1),
    "transpose": lambda x: x.t().contiguous(),
    "copy": lambda x: x[:, MARGIN:].contiguous(),
    "sample": sample,
    "sort": lambda x: x.sort(dim=1, stable=True).values,
    "fill": torch.rand_like,
    "fill_normal": torch.randn_like,
    "fill_bits": lambda x: torch.empty_like(x, dtype=torch.int32).random_(),
}
