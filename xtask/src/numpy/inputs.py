"""The seeded inputs of both sides, named `ELEMENT.NAME`. No extent fits a tile."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

NUMBERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64"]
ELEMENTS: dict[str, np.dtype[Any]] = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in NUMBERS}
ELEMENTS["bool"] = np.dtype(bool)

CUBES = {"cube": (5, 37, 19), "beam": (2, 1, 20011)}
LEFT = [(67,), (35, 67), (3, 35, 67), (2, 1, 35, 67)]
RIGHT = [(67,), (67, 21), (3, 67, 21), (1, 3, 67, 21)]


def special_values(element: np.dtype[Any]) -> Array:
    if element.kind == "b":
        return np.array([False, True])
    if element.kind == "f":
        limits = np.finfo(element)
        sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 128, 256, 2.0**31, 2.0**63, math.inf]
        positive = np.array([*sizes, limits.smallest_subnormal, limits.tiny, limits.max], element)
        return np.concatenate([positive, -positive, np.array([math.nan], element)])
    least, most, bits = np.iinfo(element).min, np.iinfo(element).max, 8 * element.itemsize
    return np.array([0, 1, 2, 3, 7, bits - 1, bits, most - 1, most, least + 1, least, -1 if least else 4], element)


class Maker:
    def __init__(self, random: np.random.Generator, element: np.dtype[Any]) -> None:
        self.random, self.element = random, element

    def anything(self, shape: Shape) -> Array:
        """The special values, and then any bits, and numbers of everyday sizes."""
        count = math.prod(shape)
        everyday = self.random.normal(size=count) * self.random.choice([0.5, 3, 100], count)
        if self.element.kind == "b":
            values = everyday > 0
        else:
            bits = np.frombuffer(self.random.bytes(count * self.element.itemsize), self.element)
            everyday = everyday if self.element.kind == "f" else everyday.astype(np.int64)
            # A signalling NaN is not one to every function of C's library.
            values = np.where((self.random.random(count) < 0.3) & ~np.isnan(bits), bits, everyday.astype(self.element))
        special = special_values(self.element)
        values[: len(special)] = special
        return np.asarray(values).reshape(shape)

    def terms(self, shape: Shape) -> Array:
        """Their sums are exact in any order: integers wrap, and floats are small multiples of an eighth."""
        if self.element.kind != "f":
            return self.anything(shape)
        return (self.random.integers(-32, 33, shape) / 8).astype(self.element)

    def factors(self, shape: Shape) -> Array:
        """Their products are exact in any order, and never zero."""
        if self.element.kind != "f":
            return self.anything(shape) | 1
        powers = self.random.integers(-1, 2, shape) * (self.random.random(shape) < 40 / math.prod(shape))
        return np.asarray(self.random.choice([-1, 1], shape) * 2.0**powers, self.element)

    def holed(self, cube: Array) -> Array:
        """With some NaNs, and with nothing else in one lane along each axis."""
        cube = np.where(self.random.random(cube.shape) < 0.02, math.nan, cube)
        cube[:, 0, 3] = cube[0, :, 5] = cube[1, -1, :] = math.nan
        return cube


def make_inputs(seed: int) -> dict[str, Array]:
    random = np.random.default_rng(seed)
    inputs: dict[str, Array] = {}
    for name, element in ELEMENTS.items():
        make = Maker(random, element)
        own = {"x": make.anything((45, 71)), "column": make.anything((45, 1)), "row": make.anything((71,))}
        if name != "bool":
            for cube, shape in CUBES.items():
                own |= {cube: make.terms(shape), f"{cube}_factors": make.factors(shape)}
                if element.kind == "f":
                    own |= {f"holed_{whole}": make.holed(own[whole]) for whole in (cube, f"{cube}_factors")}
            for side, shapes in {"left": LEFT, "right": RIGHT}.items():
                own |= {f"{side}_{len(shape)}": make.terms(shape) for shape in shapes}
        inputs |= {f"{name}.{own_name}": array for own_name, array in own.items()}
    chances = random.random(CUBES["cube"])
    return inputs | {
        "f32.mild": random.uniform(0.05, 6, 1003).astype(np.float32),
        "i32.indices": random.integers(0, 37, 50, np.int32),
        "i32.places": random.integers(0, 19, (5, 1, 23), np.int32),
        "bool.rare": chances < 0.03,
        "bool.common": chances > 0.03,
        "bool.none": chances < 0,
        "bool.empty": chances[:, :0] < 0,
    }
