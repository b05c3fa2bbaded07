"""The formulas of workloads/src/expressions.rs, as a user would write them. `xp` is NumPy or PyTorch."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

# An array of NumPy or a tensor of PyTorch. Only one of the two need be installed.
Array: TypeAlias = Any


def stencil(xp: ModuleType, a: Array, b: Array, c: Array) -> Array:
    return a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4 * a[1:-1, 1:-1]


def softmax(xp: ModuleType, a: Array, b: Array, c: Array) -> Array:
    e = xp.exp(a - xp.amax(a, 1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def variance(xp: ModuleType, a: Array, axis: int) -> Array:
    return xp.var(a, axis, correction=0, keepdims=True)


FORMULAS: dict[str, Callable[[ModuleType, Array, Array, Array], Array]] = {
    "scale_and_add": lambda xp, a, b, c: 2.5 * a + b,
    "rational": lambda xp, a, b, c: (a * b + c) / (a * a + 1) - b,
    "choice": lambda xp, a, b, c: xp.where(a > b, a - b, 0.5 * b),
    "gelu": lambda xp, a, b, c: 0.5 * a * (1 + xp.tanh(0.7978846 * (a + 0.044715 * a * a * a))),
    "softplus": lambda xp, a, b, c: xp.log1p(xp.exp(a)) * b,
    "waves": lambda xp, a, b, c: xp.sin(a) * xp.cos(b),
    "broadcast": lambda xp, a, b, c: (a - b[:1]) * c[:, :1],
    "transpose": lambda xp, a, b, c: a.reshape(a.shape[::-1]).T + b,
    "stencil": stencil,
    "softmax": softmax,
    "layer_norm": lambda xp, a, b, c: (a - a.mean(1, keepdims=True)) / xp.sqrt(variance(xp, a, 1) + 1e-5) * b[0] + c[0],
    "column_variance": lambda xp, a, b, c: variance(xp, a, 0),
    "distance": lambda xp, a, b, c: xp.linalg.norm(a - b).reshape(1, 1),
    "nearest": lambda xp, a, b, c: xp.abs(a - b).argmin(1, keepdims=True),
}
