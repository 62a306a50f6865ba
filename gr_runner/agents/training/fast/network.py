"""MLPs and Adam on flat buffers.

Arrays have the shape (networks, features, batch), so that one product serves twin critics. A "slope" is the derivative
of the loss with respect to a layer's values, and a "gradient" is that with respect to the weights.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import nn

Layer = Sequence[nn.Linear]
"""Linear modules that read the same input, such as an actor's mean and log deviation."""

Allocation = tuple[np.ndarray, dict[torch.Tensor, torch.Tensor]]
"""A flat buffer, and the part of it that corresponds to each torch parameter."""

_Buffer = TypeVar("_Buffer", np.ndarray, torch.Tensor)

_relu_backward = torch.ops.aten.threshold_backward.grad_input


def linears(modules: Iterable[nn.Module]) -> list[list[nn.Linear]]:
    return [[module] for module in modules if isinstance(module, nn.Linear)]


class Networks:
    """MLPs of one shape. A layer is the matrix [W b], applied to inputs whose last row is all ones.

    The torch modules are re-pointed at these buffers, so SB3 predicts with and saves the current weights.
    """

    def __init__(self, members: Sequence[Sequence[Layer]], activation: type[nn.Module]) -> None:
        self._members, self._relu = members, activation is nn.ReLU
        self._shapes = [
            (len(members), sum(linear.out_features for linear in layer), layer[0].in_features + 1)
            for layer in members[0]
        ]
        self.parameters, views = self.allocate()
        for parameter, view in views.items():
            parameter.data = view.copy_(parameter.data)
        self.gradient = np.zeros_like(self.parameters)
        self._weights, self._gradients = self._layers(self.parameters), self._layers(self.gradient)
        self._workspaces: dict[tuple[int, int], list[_Hidden]] = {}

    def allocate(self) -> Allocation:
        """A new buffer of zeros in the layout of the weights."""
        flat = torch.zeros(sum(int(np.prod(shape)) for shape in self._shapes))
        views = {}
        for depth, matrices in enumerate(self._layers(flat)):
            for member, matrix in zip(self._members, matrices, strict=True):
                blocks = matrix.split([linear.out_features for linear in member[depth]])
                for linear, block in zip(member[depth], blocks, strict=True):
                    views[linear.weight], views[linear.bias] = block[:, :-1], block[:, -1]
        return flat.numpy(), views

    def _layers(self, flat: _Buffer) -> list[_Buffer]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        return [flat[end - np.prod(shape) : end].reshape(shape) for end, shape in zip(ends, self._shapes, strict=True)]

    def forward(self, x: np.ndarray, count: int | None = None) -> np.ndarray:
        """(inputs + 1, batch) -> (networks, outputs, batch), for the first `count` networks or all."""
        size = (count or len(self._members), x.shape[-1])
        if size not in self._workspaces:
            self._workspaces[size] = [_Hidden(size[0], shape[1], size[1]) for shape in self._shapes[:-1]]
        self._input, self._hidden, self._count = x, self._workspaces[size], size[0]
        for weights, hidden in zip(self._weights, self._hidden, strict=False):
            np.matmul(weights[:count], x, out=hidden.values)
            if self._relu:
                hidden.tensor.relu_()  # Seven times quicker than np.maximum.
            else:
                np.tanh(hidden.values, out=hidden.values)
            x = hidden.padded
        return self._weights[-1][:count] @ x

    def backward(self, slope: np.ndarray) -> None:
        """Fills `gradient` from the loss's slope at the outputs of the last `forward`."""
        for depth in reversed(range(len(self._weights))):
            below = self._hidden[depth - 1].padded if depth else self._input
            np.matmul(slope, below.swapaxes(-1, -2), out=self._gradients[depth])
            if depth:
                slope = self._through(depth, slope)

    def input_slope(self, slope: np.ndarray, rows: slice) -> np.ndarray:
        """The loss's slope at some input rows of the last `forward`, summed over the networks."""
        for depth in reversed(range(1, len(self._weights))):
            slope = self._through(depth, slope)
        return (self._weights[0][: self._count, :, rows].swapaxes(1, 2) @ slope).sum(0)

    def _through(self, depth: int, slope: np.ndarray) -> np.ndarray:
        """Carries the slope back through a layer, and through the activation below it."""
        hidden = self._hidden[depth - 1]
        weights = self._weights[depth][: self._count, :, :-1].swapaxes(1, 2)
        if slope.shape[1] == 1:  # NumPy's product takes a slow path when the inner size is 1.
            np.multiply(weights, slope, out=hidden.slope)
        else:
            np.matmul(weights, slope, out=hidden.slope)
        if self._relu:
            hidden.mask_slope()
        else:
            hidden.slope *= 1 - hidden.values**2
        return hidden.slope

    def borrow_workspaces(self, online: "Networks") -> None:
        """A target network never runs while its online one does, and shared arrays stay in the processor's cache."""
        self._workspaces = online._workspaces

    def follow(self, online: "Networks", tau: float) -> None:
        """Moves a target network toward its online one (Polyak averaging)."""
        self.parameters += tau * (online.parameters - self.parameters)


class _Hidden:
    """The reused arrays of one hidden layer. `padded` is `values` with the row of ones for the next layer's bias."""

    def __init__(self, networks: int, width: int, batch: int) -> None:
        self.padded = np.ones((networks, width + 1, batch), np.float32)
        self.values, self.tensor = self.padded[:, :-1], torch.from_numpy(self.padded)
        self._padded_slope = torch.zeros_like(self.tensor)
        self.slope = self._padded_slope.numpy()[:, :-1]

    def mask_slope(self) -> None:
        _relu_backward(self._padded_slope, self.tensor, 0, grad_input=self._padded_slope)


class Adam:
    """torch.optim.Adam's step on a flat buffer. The optimiser's own state views the moments, so it saves as usual."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, parameters: np.ndarray, allocate: Callable[[], Allocation]
    ) -> None:
        self._parameters, self._group = parameters, optimizer.param_groups[0]
        self._first, first_views = allocate()
        self._second, second_views = allocate()
        self._scratch = np.empty_like(parameters)
        self._states = [optimizer.state[parameter] for parameter in first_views]
        self._steps = int(self._states[0].get("step", 0))
        for state, first, second in zip(self._states, first_views.values(), second_views.values(), strict=True):
            for name, view in (("exp_avg", first), ("exp_avg_sq", second)):
                state[name] = view.copy_(state[name]) if name in state else view
        self.publish_steps()

    @classmethod
    def of_one(cls, optimizer: torch.optim.Optimizer, parameter: torch.Tensor) -> "Adam":
        """An optimiser for a single vector that is part of no network."""

        def allocate() -> Allocation:
            moment = torch.zeros(parameter.shape)
            return moment.numpy(), {parameter: moment}

        return cls(optimizer, parameter.detach().numpy(), allocate)

    def publish_steps(self) -> None:
        """Writes the step count into the torch optimiser's state, which must precede saving it."""
        for state in self._states:
            state["step"] = torch.tensor(float(self._steps))

    def step(self, gradient: np.ndarray, learning_rate: float) -> None:
        (beta1, beta2), scratch = self._group["betas"], self._scratch
        self._steps += 1
        self._group["lr"] = learning_rate
        np.subtract(gradient, self._first, out=scratch)
        scratch *= 1 - beta1
        self._first += scratch
        np.multiply(gradient, gradient, out=scratch)
        scratch -= self._second
        scratch *= 1 - beta2
        self._second += scratch
        correction = (1 - beta2**self._steps) ** 0.5
        np.sqrt(self._second, out=scratch)
        scratch += self._group["eps"] * correction
        np.divide(self._first, scratch, out=scratch)
        scratch *= learning_rate * correction / (1 - beta1**self._steps)
        self._parameters -= scratch
