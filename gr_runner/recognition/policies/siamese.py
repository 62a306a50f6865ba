"""GRAML's network: one LSTM embeds both traces of a pair."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

_BATCH = 64
_CHUNK = 256


class Siamese(nn.Module):
    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, features: int, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, hidden_size, batch_first=True)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def forward(self, traces: torch.Tensor) -> torch.Tensor:
        return self.lstm((traces - self.mean) / self.scale)[1][0][0]

    @torch.no_grad()
    def embed(self, traces: np.ndarray) -> np.ndarray:
        """Embeds traces. They are sorted and padded to full chunks, so that rounding does not depend on their order."""
        distinct, index = np.unique(traces, axis=0, return_inverse=True)
        padded = np.concatenate([distinct, np.zeros((-len(distinct) % _CHUNK, *traces.shape[1:]), traces.dtype)])
        return torch.cat([self(chunk) for chunk in torch.from_numpy(padded).split(_CHUNK)]).numpy()[index.ravel()]

    @classmethod
    def trained(
        cls,
        steps: np.ndarray,
        hidden_size: int,
        pairs: int,
        draw_pair: Callable[[], tuple[np.ndarray, np.ndarray, bool]],
        seed: int,
    ) -> "Siamese":
        """Trains exp(−‖h₁ − h₂‖₁) to predict whether two traces share a goal. `steps` standardises the inputs."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = cls(steps.shape[1], hidden_size)
        network.mean.copy_(torch.from_numpy(steps.mean(0)))
        network.scale.copy_(torch.from_numpy(np.where(steps.std(0) > 1e-6, steps.std(0), 1)))
        updates = max(1, pairs // _BATCH)
        optimizer = torch.optim.Adam(network.parameters(), 1e-2)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.05, updates)
        for _ in range(updates):
            first, second, same = zip(*(draw_pair() for _ in range(_BATCH)), strict=True)
            one, other = network(torch.from_numpy(np.stack(first + second))).chunk(2)
            alike = torch.exp(-(one - other).abs().sum(1)).clamp(1e-6, 1 - 1e-6)
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy(alike, torch.tensor(same, dtype=torch.float32)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        return network

    def save(self, path: Path) -> None:
        torch.save(self.state_dict(), path)

    @classmethod
    def load(cls, path: Path) -> "Siamese":
        weights = torch.load(path, weights_only=True)
        with torch.random.fork_rng(devices=[]):
            network = cls(len(weights["mean"]), weights["lstm.weight_hh_l0"].shape[1])
        network.load_state_dict(weights)
        return network
