"""What NumPy gives for each case, and how near ours must be. The bounds are those of docs/promises.md.

Where the manual states another meaning than NumPy's, such as for integer division, this spells that one out.
"""

import math
import operator
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from inputs import CUBES, ELEMENTS, Array

Inputs = dict[str, Array]
# With more digits than `f64`, its results round correctly nearly always.
WIDE = np.longdouble


@dataclass(frozen=True)
class Case:
    value: Any
    # A float may be off by so many steps, or by so much.
    ulps: float = 0
    slack: Any = 0
    signed_zeros: bool = True


# Each name has a `Case`, or a value that ours must equal.
Cases = dict[str, Any]


def of_integers(function: Callable[..., int], element: np.dtype[Any], *operands: Array) -> Array:
    """A function of Python's own numbers, whose result wraps."""
    results = np.frompyfunc(function, len(operands), 1)(*(operand.astype(object) for operand in operands))
    return np.asarray(results % 2**64).astype(np.uint64).astype(element)


def cast(x: Array, to: np.dtype[Any]) -> Array:
    if x.dtype.kind != "f" or to.kind not in "iu":
        return x.astype(to)
    limits = np.iinfo(to)
    return of_integers(lambda x: 0 if math.isnan(x) else int(min(max(x, limits.min), limits.max)), to, x)


def casts(inputs: Inputs) -> Cases:
    return {f"cast_{name}": cast(inputs["x"], to) for name, to in ELEMENTS.items()}


def numbers(inputs: Inputs) -> Cases:
    x, a, b = inputs["x"], inputs["column"], inputs["row"]
    same = {name: getattr(operator, name)(a, b) for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")}
    same |= {"neg": -x, "abs": np.abs(x), "select": np.where(a < b, x, b)}
    extremes = {
        "maximum": np.fmax(a, b),
        "minimum": np.fmin(a, b),
        "clamp": np.where(np.isnan(x), x, np.fmin(np.fmax(x, a), b)),
    }
    same |= {name: Case(value, signed_zeros=False) for name, value in extremes.items()}
    if x.dtype.kind == "f":
        product = a.astype(WIDE) * b
        fused = Case((product + x).astype(x.dtype), 1, np.nan_to_num(np.abs(product), posinf=0) * np.finfo(WIDE).eps)
        return same | {"div": a / b, "rem": np.fmod(a, b), "mul_add": fused}
    remainder = np.where(b == 0, a, np.fmod(a, b))
    return same | {"div": (a - remainder) // b, "rem": remainder, "mul_add": a * b + x}


def bits(inputs: Inputs) -> Cases:
    x, a, b = inputs["x"], inputs["column"], inputs["row"]
    return {"not": ~x, "and": a & b, "or": a | b, "xor": a ^ b}


def integers(inputs: Inputs) -> Cases:
    x, a, b = inputs["x"], inputs["column"], inputs["row"]
    width, unsigned, count = 8 * x.itemsize, x.view(f"u{x.itemsize}"), np.dtype(np.uint32)
    return {
        "shl": a << (b & (width - 1)),
        "shr": a >> (b & (width - 1)),
        "pow": a ** np.arange(len(b), dtype=a.dtype),
        "reverse_bits": of_integers(lambda x: int(f"{x:0{width}b}"[::-1], 2), x.dtype, unsigned),
        "count_ones": np.bitwise_count(unsigned).astype(count),
        "leading_zeros": of_integers(lambda x: width - x.bit_length(), count, unsigned),
        "trailing_zeros": np.bitwise_count(~unsigned & (unsigned - 1)).astype(count),
        "div_ceil": a // b + (a % b != 0),
        "mul_high": of_integers(lambda a, b: a * b >> width, x.dtype, a, b),
    }


# Each function, and its bounds in `f32` and in `f64`.
BOUNDED: dict[str, tuple[Callable[..., Any], int, int]] = {
    "ln": (np.log, 1, 1),
    "ln_1p": (np.log1p, 1, 1),
    "log2": (np.log2, 1, 1),
    "log10": (np.log10, 1, 1),
    "exp": (np.exp, 3, 1),
    "exp2": (np.exp2, 2, 1),
    "exp_m1": (np.expm1, 2, 2),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2, 1),
    "tan": (np.tan, 4, 4),
    "tanh": (np.tanh, 3, 2),
    # NumPy lacks it, and Python's may itself be a step off in `f64`.
    "erf": (lambda x: np.vectorize(math.erf)(x.astype(np.float64)), 2, 3),
    # glibc's `powl` gets the powers of -inf wrong where the exponent is huge.
    "powf": (lambda x, y: np.where(np.isinf(x), x.astype(np.float64) ** y.astype(np.float64), x**y), 2, 2),
    **{name: (getattr(np, name), 2, 2) for name in ("sin", "cos", "asin", "acos", "atan", "atan2")},
    **{name: (getattr(np, name), 2, 2) for name in ("sinh", "cosh", "asinh", "acosh", "atanh")},
}


def reals(inputs: Inputs) -> Cases:
    x, a, b = inputs["x"], inputs["column"], inputs["row"]
    own: Cases = {name: getattr(np, name)(x) for name in ("floor", "ceil", "trunc", "sqrt")}
    own |= {"is_nan": np.isnan(x), "is_finite": np.isfinite(x), "recip": 1 / x, "copysign": np.copysign(a, b)}
    own["round_ties_even"] = np.rint(x)
    own["round"] = np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))
    for name, (function, single, double) in BOUNDED.items():
        operands = (a, b) if name in ("powf", "atan2") else (x,)
        value = function(*(operand.astype(WIDE) for operand in operands))
        own[name] = Case(value.astype(x.dtype), {2: 1, 4: single, 8: double}[x.itemsize])
    for n in (-3, -1, 0, 1, 2, 7, 16, 17):
        ulps = 1 if x.itemsize == 2 else abs(n) if -1 <= n <= 16 else 2
        own[f"powi_{n}"] = Case((x.astype(WIDE) ** n).astype(x.dtype), ulps)
    return own


def singles(inputs: Inputs) -> Cases:
    x, a, b, mild = inputs["x"], inputs["column"], inputs["row"], inputs["mild"].astype(np.float64)
    fast: dict[str, tuple[Array, Any, Any]] = {
        "recip": (1 / mild, 1, 0),
        "rsqrt": (mild**-0.5, 2, 0),
        "exp": (np.exp(mild), 2 + mild.max(), 0),
        "exp2": (np.exp2(mild), 2, 0),
        "log2": (np.log2(mild), 0, 2**-22 * np.maximum(np.abs(np.log2(mild)), 1)),
        "tanh": (np.tanh(mild), 0, 2**-11 * np.tanh(mild)),
        "sin": (np.sin(mild), 0, 2**-20.5),
        "cos": (np.cos(mild), 0, 2**-20.5),
    }
    return {
        **{f"fast_{name}": Case(value.astype(x.dtype), ulps, slack) for name, (value, ulps, slack) in fast.items()},
        "bitcast": x.view(np.uint32),
        "map": np.where(x < 0, x * 0.25, x),
        "zip_map": a * a - b,
        "scalar_left": 3 / x,
        "scalar_right": x - 3,
        "scalar_on_the_device": x * inputs["mild"][2],
    }


def along_each(name: str, reduce: Callable[..., Any], x: Array, ulps: float = 0) -> Cases:
    """A reduction of the whole, and along each axis. Floats are reduced with more digits, and rounded once."""
    own = {}
    for suffix, axis in {"": None, "_0": 0, "_1": 1, "_2": 2}.items():
        with warnings.catch_warnings(action="ignore"):
            value = np.asarray(reduce(x.astype(WIDE) if x.dtype.kind == "f" else x, axis=axis))
        own[name + suffix] = Case(value if "arg" in name else value.astype(x.dtype), ulps, signed_zeros=False)
    return own


def position_among_numbers(find: Callable[..., Any], x: Array, axis: int | None) -> Array:
    nothing = np.asarray(np.isnan(x).all(axis, keepdims=True))
    return np.where(nothing.squeeze(axis), -1, find(np.where(nothing, 0, x), axis))


def norm(order: str, x: Array, axis: int | None) -> Any:  # noqa: ANN401
    return np.linalg.vector_norm(x, axis=axis, ord=float(order))


def dot(other: Array, x: Array, axis: int | None) -> Any:  # noqa: ANN401
    return (x * other).sum(axis)


def reductions(inputs: Inputs) -> Cases:
    own: Cases = {}
    for cube in [name for name in inputs if name.removeprefix("holed_") in CUBES]:
        x, factors = inputs[cube], inputs[f"{cube}_factors"]
        # These sum terms that are not exact, so their errors grow as a random walk does.
        inexact = 1 if x.itemsize == 2 else 8 + math.sqrt(x.size)
        each = {name: (getattr(np, name), x, 0.0) for name in ("sum", "max", "min", "argmax", "argmin")}
        each |= {"product": (np.prod, factors, 0), "dot": (partial(dot, factors[:1]), x, 0)}
        if x.dtype.kind == "f":
            each |= {f"nan_{name}": (getattr(np, f"nan{name}"), x, 0) for name in ("sum", "max", "min")}
            each |= {"mean": (np.mean, x, 1), "nan_mean": (np.nanmean, x, 1), "nan_product": (np.nanprod, factors, 0)}
            each |= {"variance": (np.var, x, inexact), "nan_variance": (np.nanvar, x, inexact)}
            for name in ("argmax", "argmin"):
                each[f"nan_{name}"] = (partial(position_among_numbers, getattr(np, f"nan{name}")), x, 0)
            for order, ulps in {"1": 0, "2": 1, "3": inexact, "inf": 0}.items():
                each[f"{order}.norm"] = (partial(norm, order), x, ulps)
        for name, reduction in each.items():
            own |= along_each(f"{cube}.{name}", *reduction)
    return own


def truths(inputs: Inputs) -> Cases:
    own: Cases = {}
    for name in ("rare", "common", "none", "empty"):
        own |= along_each(f"{name}.any", np.any, inputs[name]) | along_each(f"{name}.all", np.all, inputs[name])
    return own


def scans(inputs: Inputs) -> Cases:
    own: Cases = {}
    for cube in CUBES:
        x = inputs[cube]
        own |= {f"{cube}.cumulative_sum_{axis}": x.cumsum(axis, x.dtype) for axis in range(3)}
        own[f"{cube}.cumulative_product_2"] = inputs[f"{cube}_factors"].cumprod(2, x.dtype)
    return own


def products(inputs: Inputs) -> Cases:
    ranks = ["11", "12", "21", "22", "13", "31", "23", "32", "33", "43", "24", "44"]
    own = {f"matmul_{pair}": inputs[f"left_{pair[0]}"] @ inputs[f"right_{pair[1]}"] for pair in ranks}
    a, b = inputs["left_2"], inputs["right_2"]
    return own | {
        "matmul_tn": a.T @ a,
        "matmul_nt": a @ a.T,
        "matmul_tt": b.T @ a.T,
        "matmul_with_epilogue": np.maximum(a @ b, b[0]) - a[:, :1],
        "outer": np.outer(a[1], b[2]),
    }


def wide_products(inputs: Inputs) -> Cases:
    return {"matmul_wide": inputs["left_2"].astype(np.int32) @ inputs["right_2"]}


def rearrangements(inputs: Inputs) -> Cases:
    c, m = inputs["cube"] + 1, ~inputs["x"]
    own = {
        "t": c.T,
        "permute": c.transpose(1, 2, 0),
        "slice": c[1:4, 5:, :11],
        "empty_slice": c[:, 3:3],
        "step": c[:, ::3],
        "reverse": c[:, :, ::-1],
        "at": c[2],
        "index_axis": c[:, 30],
        "reshape": c.reshape(19, 185),
        "reshape_of_a_transpose": c.T.reshape(37, 95) * 2,
        "broadcast": np.broadcast_to(c[:, :1], (2, 5, 3, 19)),
        "spread": m[:, None],
        "get": c[4, 36, 7],
        "row": m[5],
        "column": m[:, 70],
        "repeat": c.repeat(3, 1),
        "repeat_whole": np.tile(c, 3),
        "pad": np.pad(c, [(1, 0), (2, 3), (0, 4)], constant_values=-7),
        "concatenate": np.concatenate([c, inputs["cube"][:, :4]], 1),
        "concatenate_all": np.concatenate([m, *(m[:, :part] ^ part for part in range(6))], 1),
        "take": c.take(inputs["indices"], 1),
        "take_along": np.take_along_axis(c, inputs["places"], 2),
    }
    for k in (-100, -44, -3, 0, 1, 40, 71):
        own |= {f"diagonal_{k}": m.diagonal(k), f"diagonal_matrix_{k}": np.diag(m[0], k)}
        for axis, origins in enumerate(np.indices(m.shape) - k):
            rolled, is_inside = np.roll(m, k, axis), (origins >= 0) & (origins < m.shape[axis])
            own |= {f"roll_{axis}_{k}": rolled, f"shift_{axis}_{k}": np.where(is_inside, rolled, 9)}
    return own


def statements(inputs: Inputs) -> Cases:
    x, row = inputs["x"], inputs["row"]
    view, transposed, overlap, sequential, independent = (x.copy() for _ in range(5))
    view[::2, ::-1] = row
    transposed[:, :45] = x[:, :45].T + x[:, :45] * 2
    overlap[1:] += overlap[:44]
    sequential += row
    sequential[3] = sequential.sum(0, x.dtype)
    sequential -= sequential[3]
    independent[:20] = row
    independent[20:] -= 5
    return {
        "assign": np.broadcast_to(row, x.shape),
        "assign_add": x + row * 3,
        "assign_sub": x - x[::-1],
        "assign_to_a_view": view,
        "update_by_a_transpose": transposed,
        "update_by_a_shift": np.roll(x, 1, 1) - x,
        "update_by_a_reduction": x - x.max(0),
        "assign_to_an_overlap": overlap,
        "sequential": sequential,
        "independent": independent,
    }


def philox(positions: Array, seed: int) -> list[Array]:
    """Philox4x32-10. NumPy's own has words of 64 bits."""
    mask, key = 2**32 - 1, [seed % 2**32, seed >> 32]
    words = [positions, *[np.zeros_like(positions)] * 3]
    for _ in range(10):
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [(second >> 32) ^ words[1] ^ key[0], second & mask, (first >> 32) ^ words[3] ^ key[1], first & mask]
        key = [(key[0] + 0x9E3779B9) & mask, (key[1] + 0xBB67AE85) & mask]
    return words


def sources(_: Inputs) -> Cases:
    first, second, *_unused = philox(np.arange(37 * 19, dtype=np.uint64).reshape(37, 19), 0x0123456789ABCDEF)
    normal = np.sqrt(-2 * np.log((first + 0.5) / 2**32)) * np.sin(2 * np.pi * second / 2**32)
    return {
        "full": np.full((37, 19), -2.5, np.float32),
        "arange": np.arange(1003, dtype=np.int64),
        "arange_of_floats": np.arange(1003, dtype=np.float32),
        "linspace": Case(np.linspace(0.3, 7.1, 1003), 2),
        "linspace_of_one": np.linspace(0.3, 7.1, 1),
        "identity": np.identity(67, np.float32),
        "random_bits": first.astype(np.uint32),
        "random_uniform": ((first >> 8) / 2**24).astype(np.float32),
        "random_normal": Case(normal.astype(np.float32), slack=1e-5),
    }


GROUPS: list[tuple[Callable[[Inputs], Cases], str]] = [
    (casts, " ".join(ELEMENTS)),
    (numbers, "i8 i32 u64 f16 f32 f64"),
    (bits, "bool i8 i32 u64"),
    (integers, "i8 i32 u64"),
    (reals, "f16 f32 f64"),
    (singles, "f32"),
    (reductions, "i8 u64 f16 f32 f64"),
    (truths, "bool"),
    (scans, "i32 f32"),
    (products, "i32 f32 f64"),
    (wide_products, "i8"),
    (rearrangements, "i32"),
    (statements, "i32"),
    (sources, "source"),
]


def cases(inputs: Inputs) -> Iterator[tuple[str, Case]]:
    for group, elements in GROUPS:
        for prefix in (f"{element}." for element in elements.split()):
            own = {name.removeprefix(prefix): array for name, array in inputs.items() if name.startswith(prefix)}
            for name, case in group(own).items():
                yield prefix + name, case if isinstance(case, Case) else Case(case)
