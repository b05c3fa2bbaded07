"""Checks and times one peer for `gpu-bench`: gpu.py JOB.json

Each result is a line of JSON added to the job's log. A rehearsal runs on the CPU, and records no times.
"""

import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import interpreter
import torch
import torch_peers
import triton
import triton_peers
from job import Candidate, Problem, check, make_inputs, make_output
from torch import Tensor


class Session:
    """Follows the method of bench/src/gpu/timing.rs, whose numbers come with the job."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.rehearsal: bool = job["rehearsal"]
        self.method: dict[str, int] = job["method"]
        self.log = Path(job["log"])
        self.device = "cpu" if self.rehearsal else "cuda"
        self.scratch = torch.empty(self.method["flush_bytes"] // 4, dtype=torch.int32, device=self.device)
        self.passed = True

    def record(self, problem: Problem, contender: str, setting: str, **outcome: object) -> None:
        line = {"problem": problem.name, "contender": contender, "setting": setting, **outcome}
        print(line, flush=True)
        with self.log.open("a") as log:
            log.write(json.dumps(line) + "\n")

    def device_microseconds(self, run: Callable[[int], object], runs: int) -> float | None:
        if self.rehearsal:
            run(1)
            return None
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(runs)]
        for _ in range(self.method["head_start"]):
            self.scratch.fill_(1)
        for index, (start, end) in enumerate(events):
            self.scratch.fill_(1)
            start.record()
            run(index)
            end.record()
        torch.cuda.synchronize()
        return 1e3 * float(statistics.median_high(start.elapsed_time(end) for start, end in events))

    def host_microseconds(self, run: Callable[[int], object], runs: int) -> float | None:
        if self.rehearsal:
            return None
        batches = []
        for _ in range(runs):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(self.method["launches"]):
                run(0)
            batches.append((time.perf_counter() - start) / self.method["launches"])
        return 1e6 * statistics.median_high(batches)

    def compete(self, problem: Problem, candidates: list[Candidate]) -> None:
        """Tries every setting of each contender, and times the best of them again, so that luck does not count."""
        inputs, output = make_inputs(problem, self.method["copies"], self.device), make_output(problem, self.device)
        timer = self.host_microseconds if problem.work["kind"] == "launch" else self.device_microseconds

        def microseconds(candidate: Candidate, runs: int) -> float | None:
            return timer(lambda index: candidate.run(output, inputs[index % len(inputs)]), runs)

        for contender, settings in groupby(candidates, lambda candidate: candidate.contender):
            trials = []
            for candidate in settings:
                try:
                    check(problem, candidate.run(output.fill_(math.nan), inputs[0]))
                    trial = microseconds(candidate, self.method["trial_runs"])
                # A peer may refuse a setting in any way that it likes, and the other settings still count.
                except Exception as error:  # noqa: BLE001
                    self.record(problem, contender, candidate.setting, trial=True, error=f"{error!r:.500}")
                    continue
                self.record(problem, contender, candidate.setting, trial=True, microseconds=trial)
                trials.append((trial or 0.0, candidate))
            if trials:
                _, best = min(trials, key=lambda trial: trial[0])
                final = microseconds(best, self.method["final_runs"])
                self.record(problem, contender, best.setting, trial=False, microseconds=final)
            else:
                self.record(problem, contender, "", trial=False, error="no setting gave the right result")
                self.passed = False

    def copy(self, problem: Problem) -> None:
        """A device copy that moves as many bytes as the problem must."""
        sources = [torch.rand(problem.bytes // 8, device=self.device) for _ in range(self.method["copies"])]
        target: Tensor = torch.zeros_like(sources[0]).copy_(sources[0])
        if not torch.equal(target, sources[0]):
            raise ValueError("the copy differs from its source")
        final = self.device_microseconds(
            lambda index: target.copy_(sources[index % len(sources)]), self.method["final_runs"]
        )
        self.record(problem, "a device copy", "", trial=False, microseconds=final)

    def first_results(self, problems: list[Problem]) -> None:
        """The wait for each first result of plain `torch.compile`, which has started up but has cached nothing."""
        wait = (lambda: None) if self.rehearsal else torch.cuda.synchronize
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = cache
            torch.compile(lambda x: x + 1)(torch.ones(8, device=self.device))
            for problem in (problem for problem in problems if problem.work["first"]):
                inputs, output = make_inputs(problem, 1, self.device)[0], make_output(problem, self.device)
                run = torch_peers.allocating(torch.compile(torch_peers.formula(problem.work), fullgraph=True))
                wait()
                start = time.perf_counter()
                result = run(output, inputs)
                wait()
                microseconds = None if self.rehearsal else 1e6 * (time.perf_counter() - start)
                check(problem, result)
                first = replace(problem, name=problem.work["first"] + problem.name)
                self.record(first, "torch.compile", "default", trial=False, microseconds=microseconds)


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    session = Session(job)
    interpreter.allow_loops()
    problems = [Problem(**problem) for problem in job["problems"]]
    print(f"PyTorch {torch.__version__}, Triton {triton.__version__}, on {session.device}")
    if job["side"] == "triton-build":
        triton_peers.pretend_to_be_an_h100()
        triton_peers.build(problems, "cpu", ignore_errors=False)
        return
    if job["side"] == "first":
        session.first_results(problems)
        return
    if job["side"] == "triton" and not session.rehearsal:
        triton_peers.build(problems, session.device, ignore_errors=True)
    peer = {"torch": torch_peers.eager, "compile": torch_peers.compiled, "triton": triton_peers.candidates}[job["side"]]
    for problem in problems:
        if job["side"] == "torch" and problem.name.startswith(("memory/", "rows/", "dense/stream/")):
            session.copy(problem)
        session.compete(problem, peer(problem.work, session.device))
    sys.exit(0 if session.passed else "error: a peer gave no right result")


if __name__ == "__main__":
    with torch.no_grad():
        main()
