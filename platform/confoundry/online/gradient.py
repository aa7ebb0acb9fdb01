"""The gradient of a loss by autograd, either eagerly or traced once and compiled.

It holds our one private name of torch. The public `torch.compile` checks its inputs at every call,
which makes a gradient 28% slower. tests/online/test_learner.py holds torch to the name.
"""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

TensorFunction = Callable[..., Tensor]

CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
UPDATES_THAT_REPAY_COMPILING = 10_000
"""Compiling takes 20 s on a new machine and 4 s from the cache, and saves 0.5 ms an update."""
UPDATES_BEFORE_COMPILING = 5_000
"""So a run that is stopped early, by a search or by its user, never pays for compiling."""


def keep_kernels_between_runs() -> None:
    """Torch's own cache is in the temporary folder, and is lost at a reboot."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    # Torch writes its default into the variable as soon as any optimizer is built.
    chosen = Path(os.environ.get(CACHE_VARIABLE, "torchinductor_"))
    writable = os.access(cache if cache.exists() else cache.parent, os.W_OK)
    if writable and chosen.name.startswith("torchinductor_"):
        os.environ[CACHE_VARIABLE] = str(cache / "confoundry" / "kernels")


def gradient_of(loss: TensorFunction, max_norm: float | None) -> TensorFunction:
    """The clipped gradient of `loss(weights, *inputs)` by its flat `weights`."""

    def gradient(weights: Tensor, *inputs: Tensor) -> Tensor:
        weights = weights.detach().requires_grad_()
        (result,) = torch.autograd.grad(loss(weights, *inputs), weights)
        if max_norm is None:
            return result
        return result * (max_norm / (result.norm() + 1e-6)).clamp(max=1)

    return gradient


def compiled(function: TensorFunction, example: Sequence[Tensor]) -> TensorFunction:
    """`function` for inputs of exactly the example's shapes; itself where there is no compiler."""
    # Importing the compiler takes a second, which short runs are spared.
    import torch._inductor
    from torch.fx.experimental.proxy_tensor import make_fx

    inputs = [tensor.detach().clone() for tensor in example]
    graph = make_fx(lambda *tensors: (function(*tensors).detach(),))(*inputs)
    # It would warn that CUDA is missing.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    # One thread: a pool of compiler processes would take cores from other trials.
    options: dict[str, Any] = {"compile_threads": 1, "size_asserts": False}
    try:
        with torch.no_grad():
            kernel = torch._inductor.compile(graph, list(inputs), options=options)
            kernel(*inputs)
    except Exception as error:  # Inductor's failures share no narrower base class.
        logger.warning("Learning without compiling, which is slower: %s", error)
        return function
    return lambda *tensors: kernel(*tensors)[0]
