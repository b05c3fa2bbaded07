"""PyTorch's best ways to do each problem: cuBLAS, its attention back ends, and `torch.compile`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dense_peers
import expression_peers
import row_peers
import torch
from job import Candidate
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Run = Callable[[Tensor, Sequence[Tensor]], Tensor]


def formula(work: dict[str, Any]) -> Callable[..., Tensor]:
    """The problem as a PyTorch user would write it."""
    match work:
        case {"kind": "linear", "epilogue": "bias"}:
            return lambda x, weight, bias: functional.linear(x, weight, bias)
        case {"kind": "linear", "epilogue": "gelu"}:
            return lambda x, weight, bias: functional.gelu(functional.linear(x, weight, bias), approximate="tanh")
        case {"kind": "linear", "epilogue": "swiglu"}:
            return lambda x, gate, up: functional.silu(functional.linear(x, gate)) * functional.linear(x, up)
        case {"kind": "rows", "function": function}:
            return row_peers.FORMULAS[function]
        case {"kind": "expression", "formula": name}:
            return expression_peers.FORMULAS[name]
        case {"kind": "add"}:
            return lambda x, y: x + y
        case {"kind": "transpose"}:
            return lambda x: x.t().contiguous()
        case {"kind": "softmax"}:
            return lambda x: x.softmax(1)
        case {"kind": "rmsnorm", "epsilon": epsilon}:
            return lambda x, gain: functional.rms_norm(x, gain.shape, gain, epsilon)
    raise ValueError(f"there is no formula for {work}")


def matmul(work: dict[str, Any], library: str, output: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    if output.is_cuda:
        torch.backends.cuda.preferred_blas_library(library)
    a, b = (x.t() if transposed else x for x, transposed in zip(inputs, work["transposed"], strict=True))
    return torch.mm(a, b, out=output)


def fp8_matmul(fast: bool, one: Tensor, output: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    a, b = inputs
    return torch._scaled_mm(a, b.t(), one, one, out_dtype=output.dtype, use_fast_accum=fast, out=output)


def attention(causal: bool, backend: SDPBackend, _: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    q, k, v = (x[None] for x in inputs)
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)[0]


def allocating(function: Callable[..., Tensor]) -> Run:
    def run(_: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        results = function(*inputs)
        return results if isinstance(results, Tensor) else results[0]

    return run


def eager(work: dict[str, Any], device: str) -> list[Candidate]:
    match work:
        case {"kind": "dense"}:
            return dense_peers.candidates(work, device)
        case {"kind": "matmul"}:
            return [Candidate("cuBLAS", name, partial(matmul, work, name)) for name in ("cublas", "cublaslt")]
        case {"kind": "fp8_matmul", "fast": fast}:
            return [Candidate("cuBLAS", "_scaled_mm", partial(fp8_matmul, fast, torch.ones((), device=device)))]
        case {"kind": "attention", "causal": causal}:
            backends = [SDPBackend.FLASH_ATTENTION]
            if device == "cuda":
                backends += [SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
            return [Candidate("PyTorch", backend.name, partial(attention, causal, backend)) for backend in backends]
    return [Candidate("PyTorch", "eager", allocating(formula(work)))]


def compiled(work: dict[str, Any], _: str) -> list[Candidate]:
    # Past a few shapes of one function, Dynamo would silently stop compiling it.
    torch.compiler.reset()
    # These are the options of `mode="max-autotune-no-cudagraphs"`, and the TMA matmuls that it leaves off.
    options: dict[str, Any] = {
        "max_autotune": True,
        "coordinate_descent_tuning": True,
        "triton.enable_persistent_tma_matmul": True,
    }
    function = torch.compile(formula(work), fullgraph=True, dynamic=False, options=options)
    return [Candidate("torch.compile", "max-autotune", allocating(function))]
