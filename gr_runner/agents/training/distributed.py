"""Data-parallel training under torchrun: each process has its own environments, and their gradients are averaged."""

import contextlib
import datetime
import functools
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gr_runner.errors import UserError

if TYPE_CHECKING:
    import torch

    from gr_runner.agents.training.normalizer import Normalizer

T = TypeVar("T")

_STEP_TIMEOUT = datetime.timedelta(minutes=10)
_IDLE_TIMEOUT = datetime.timedelta(days=30)  # The others wait while the leader evaluates or records episodes.


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_PORT" in os.environ else 1


class World:
    """The processes of a training, of which the first leads. This base class is the usual case of a single one."""

    rank, size, leads = 0, 1, True

    def broadcast(self, value: T) -> T:
        """Returns the leader's value in every process."""
        return value

    def gather(self, value: T) -> list[T]:
        """Returns every process's value in the leader."""
        return [value]

    def join(self, model: Any, normalizer: "Normalizer | None") -> None:
        """Makes the model average its gradients over the processes, and the normaliser wait for `share_statistics`."""

    def share_statistics(self, normalizer: "Normalizer | None") -> None:
        """Updates every process's normaliser with what all of them have seen."""

    def dismiss(self) -> None:
        """Lets the other processes end."""


@contextlib.contextmanager
def _explaining_lost_process() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError(
            f"Another training process died or stopped answering ({str(error).splitlines()[0][:200]}). "
            "Run the same command again to go on from the last checkpoint."
        ) from None


class _Processes(World):
    def __init__(self) -> None:
        import torch
        import torch.distributed as dist

        self._torch, self._dist = torch, dist
        cuda = torch.cuda.is_available()
        if cuda:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        dist.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo", timeout=_STEP_TIMEOUT)
        self._control = dist.new_group(backend="gloo", timeout=_IDLE_TIMEOUT)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.leads = self.rank == 0

    @_explaining_lost_process()
    def broadcast(self, value: T) -> T:
        box = [value]
        self._dist.broadcast_object_list(box, src=0, group=self._control)
        return box[0]

    @_explaining_lost_process()
    def gather(self, value: T) -> list[T]:
        values = [value] * self.size  # Overwritten in the leader, and unused in the others.
        self._dist.gather_object(value, values if self.leads else None, dst=0, group=self._control)
        return values

    @_explaining_lost_process()
    def _average(self, tensor: "torch.Tensor") -> "torch.Tensor":
        self._dist.all_reduce(tensor)
        return tensor.div_(self.size)

    def join(self, model: Any, normalizer: "Normalizer | None") -> None:
        """Every process builds its model from the same seed, so the weights start equal and stay so."""
        if normalizer is not None:
            normalizer.unshared = []
        if getattr(model, "rule", None) is not None:  # The fast trainer.
            model.rule.combine = lambda gradient: self._average(self._torch.from_numpy(gradient)).numpy()
            return
        # PPO would clip each process's gradient. The average is what must be clipped, so the hook does that instead.
        max_norm = getattr(model, "max_grad_norm", None)
        hook = functools.partial(self._average_gradients, max_norm)
        owners = [model.policy, getattr(model, "actor", None), getattr(model, "critic", None)]
        optimizers = [
            *(getattr(owner, "optimizer", None) for owner in owners),
            getattr(model, "ent_coef_optimizer", None),
        ]
        for optimizer in filter(None, optimizers):
            optimizer.register_step_pre_hook(hook)
        if max_norm is not None:
            model.max_grad_norm = math.inf

    def _average_gradients(self, max_norm: float | None, optimizer: "torch.optim.Optimizer", *_: object) -> None:
        optimized = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        parameters = [parameter for parameter in optimized if parameter.grad is not None]
        sizes = [parameter.numel() for parameter in parameters]
        flat = self._average(self._torch.cat([parameter.grad.reshape(-1) for parameter in parameters]))
        for parameter, part in zip(parameters, flat.split(sizes), strict=True):
            parameter.grad.copy_(part.view_as(parameter))
        if max_norm is not None:
            self._torch.nn.utils.clip_grad_norm_(parameters, max_norm)

    @_explaining_lost_process()
    def share_statistics(self, normalizer: "Normalizer | None") -> None:
        if normalizer is None or not normalizer.unshared:
            return
        observations, returns = (np.concatenate(parts) for parts in zip(*normalizer.unshared, strict=True))
        normalizer.unshared.clear()
        mine = self._torch.from_numpy(np.concatenate([observations.ravel(), returns]))
        everyone = [self._torch.empty_like(mine) for _ in range(self.size)]
        self._dist.all_gather(everyone, mine)
        rows = self._torch.stack(everyone).numpy()
        shape = (self.size * len(observations), observations.shape[1])
        normalizer.learn_from(rows[:, : observations.size].reshape(shape), rows[:, observations.size :].ravel())

    def dismiss(self) -> None:
        if self.leads:
            self.broadcast(None)
        self._dist.destroy_process_group()


@functools.cache
def current_world() -> World:
    return _Processes() if process_count() > 1 else World()
