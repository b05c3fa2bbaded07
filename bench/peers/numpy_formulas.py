"""Times NumPy for `cargo xtask bench expressions`: numpy_formulas.py ROWS COLUMNS RUNS SAMPLES

It prints JSON: NumPy's version, and for each formula its best time and evenly spaced elements of its result in float64.
"""

import json
import sys
import timeit
from functools import partial

import numpy as np
from formulas import FORMULAS


def main() -> None:
    rows, columns, runs, samples = map(int, sys.argv[1:])
    # xtask/src/bench/expressions.rs makes the same inputs.
    hashes = np.arange(3 * rows * columns, dtype=np.uint32) * np.uint32(0x9E3779B1)
    hashes = (hashes ^ hashes >> 15) * np.uint32(0x85EBCA6B)
    inputs = ((hashes >> 8).astype(np.float32) / (1 << 22) - 2).reshape(3, rows, columns)
    results = {}
    for name, formula in FORMULAS.items():
        seconds = min(timeit.repeat(partial(formula, np, *inputs), number=1, repeat=runs))
        exact = formula(np, *inputs.astype(np.float64)).ravel()
        results[name] = (1e3 * seconds, exact[:: max(len(exact) // samples, 1) | 1].tolist())
    print(json.dumps((f"numpy {np.__version__}", results)))


if __name__ == "__main__":
    main()
