"""The gradient of a loss by autograd, either eagerly or traced once and compiled."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

TensorFunction = Callable[..., Tensor]

UPDATES_THAT_REPAY_COMPILING = 20_000
"""Compiling takes about 10 s the first time, and saves about 0.5 ms an update."""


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
    try:
        with torch.no_grad():
            # One thread: a pool of compiler processes would take cores from other trials.
            options = {"compile_threads": 1, "size_asserts": False}
            kernel = torch._inductor.compile(graph, list(inputs), options=options)
            kernel(*inputs)
    except Exception as error:  # Inductor's failures share no narrower base class.
        logger.warning("Learning without compiling, which is slower: %s", error)
        return function
    return lambda *tensors: kernel(*tensors)[0]
