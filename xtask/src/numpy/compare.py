"""NumPy's side of `cargo xtask numpy`: compare.py inputs|compare SEED FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np
from expected import Case, cases
from inputs import ELEMENTS, Array, make_inputs


def read_results(folder: Path) -> dict[str, Array]:
    results = {}
    for path in folder.iterdir():
        name, element, shape = path.name.split(" ", 2)
        results[name] = np.fromfile(path, ELEMENTS[element]).reshape(json.loads(shape))
    return results


def ordinals(x: Array) -> Array:
    """Numbers that differ by 1 between neighbouring floats. Both zeros are 0."""
    steps = np.abs(x).view(f"u{x.itemsize}").astype(object)
    return np.where(np.signbit(x), -steps, steps)


def difference(ours: Array, case: Case) -> str | None:
    expected = np.asarray(case.value)
    if (ours.dtype, ours.shape) != (expected.dtype, expected.shape):
        return f"{ours.dtype}{list(ours.shape)}, not {expected.dtype}{list(expected.shape)}"
    slack = np.broadcast_to(case.slack, ours.shape).ravel()
    ours, expected = ours.ravel(), expected.ravel()
    right = ours == expected
    if ours.dtype.kind == "f":
        if case.ulps:
            doubted = ~right & np.isfinite(ours) & np.isfinite(expected)
            right[doubted] = abs(ordinals(ours[doubted]) - ordinals(expected[doubted])) <= case.ulps
        # The slack counts from the true value, which is within half a step of the expected one.
        right |= (slack > 0) & (np.abs(ours - expected) <= slack + np.spacing(np.abs(expected)) / 2)
        if case.signed_zeros:
            right &= (ours != 0) | (expected != 0) | (np.signbit(ours) == np.signbit(expected))
        right |= np.isnan(ours) & np.isnan(expected)
    if right.all():
        return None
    first = right.argmin()
    return f"{(~right).sum()} of {right.size} differ; element {first} is {ours[first]}, not {expected[first]}"


def compare(inputs: dict[str, Array], results: dict[str, Array]) -> list[str]:
    failures, count = [], 0
    for name, case in cases(inputs):
        count += 1
        if name not in results:
            failures.append(f"{name}: only NumPy's side has this case")
        elif failure := difference(results.pop(name), case):
            failures.append(f"{name}: {failure}")
    print(f"{count - len(failures)} of {count} cases agree with NumPy {np.__version__}")
    return failures + [f"{name}: only our side has this case" for name in sorted(results)]


def main() -> None:
    step, seed, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    inputs = make_inputs(seed)
    if step == "inputs":
        (folder / "inputs").mkdir()
        (folder / "results").mkdir()
        for name, array in inputs.items():
            np.save(folder / "inputs" / f"{name}.npy", array)
    elif failures := compare(inputs, read_results(folder / "results")):
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()
