"""PyTorch's way to write each formula of bench/src/gpu/expressions.rs, whose constants these are.

Where PyTorch has one operation for a whole formula, that is what is used.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import formulas
import torch
from torch import Tensor
from torch.nn import functional

EPSILON, RATE, VOLATILITY, STEP = 1e-5, 0.05, 0.3, 0.2


def black_scholes(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    spot, strike, years = 100 + 20 * x, 100 + 20 * y, 2 + z
    cash, deviation = strike * (-RATE * years).exp(), VOLATILITY * years.sqrt()
    d1 = (spot / cash).log() / deviation + 0.5 * deviation
    return spot * torch.special.ndtr(d1) - cash * torch.special.ndtr(d1 - deviation)


def conjugate_gradients(x: Tensor, p: Tensor, r: Tensor, q: Tensor) -> tuple[Tensor, ...]:
    next_x, next_r = x.add(p, alpha=STEP), r.sub(q, alpha=STEP).view(-1)
    return next_r.dot(next_r)[None], next_x, next_r


# Where there are several results, the first is the one that is checked.
FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: partial(formula, torch) for name, formula in formulas.FORMULAS.items()},
    "gelu": lambda a, b, c: functional.gelu(a, approximate="tanh"),
    "softmax": lambda a, b, c: a.softmax(1),
    "layer_norm": lambda a, b, c: functional.layer_norm(a, a.shape[1:], b[0], c[0], EPSILON),
    "black_scholes": black_scholes,
    "conjugate_gradients": conjugate_gradients,
    "product": lambda x, weight, bias: x + functional.silu(functional.linear(x, weight, bias)),
}
