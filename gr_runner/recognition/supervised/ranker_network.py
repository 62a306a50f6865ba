"""The networks of `ranker`, and their training. Before any training they answer as `inverse_planning` does."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn.functional import silu

from gr_runner.recognition.supervised.ranker_features import Features

_BATCH = 128
_LEARNING_RATE = 1e-2  # It falls to nearly 0 by the last update.
_LEAST_UPDATES = 100  # Each episode adds one.
_DECAY_EPISODES = 150  # The weight decay is this over the number of episodes, since few episodes are soon memorised.
_DECAY_RANGE = (0.05, 5)
_CHECKS = 10  # How often the held-out loss is measured during training.
_HELD_OUT_VIEWS = 1500  # For each network.
_SHARPNESSES = (0.05, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1.0)  # The factors on the evidence to choose from.
_DOUBTING_EPISODES = 10  # With so many episodes the sharpness is halved, since a few held-out ones may all be easy.
_SCALING_VIEWS = 5000
_LEAST_DEVIATION = 1e-3  # A feature that varies less in training is ignored, since nothing was learnt about it.
_MOST_DEVIATIONS = 6


class TrainingViews(NamedTuple):
    """The first candidate of each view is its true goal."""

    features: Features
    log_priors: np.ndarray  # (views, candidates). Minus infinity for a goal that was not among the episode's own.
    weights: np.ndarray  # How often each view is drawn, relative to the others.
    held_out: list[np.ndarray]  # For each network, the views that it holds out. Either all hold some out, or none.
    episode_count: int


class _Scaler(nn.Module):
    def __init__(self, features: np.ndarray) -> None:
        super().__init__()
        sample = torch.from_numpy(features[:: 1 + len(features) // _SCALING_VIEWS]).float().flatten(0, -2)
        deviation = sample.std(dim=0, correction=0)
        self.mean = nn.Parameter(sample.mean(dim=0), requires_grad=False)
        self.factor = nn.Parameter(torch.where(deviation > _LEAST_DEVIATION, 1 / deviation, 0), requires_grad=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return ((features - self.mean) * self.factor).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


class _Linear(nn.Module):
    """A layer of every network at once, from (networks, ..., inputs) to (networks, ..., outputs)."""

    def __init__(self, networks: int, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1) -> None:
        super().__init__()
        weights = rng.uniform(-gain, gain, (networks, inputs, outputs)) / np.sqrt(inputs)
        self.weight = nn.Parameter(torch.from_numpy(weights).float())
        self.bias = nn.Parameter(torch.zeros(networks, 1, outputs))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(self.bias, inputs.flatten(1, -2), self.weight).unflatten(1, inputs.shape[1:-1])


class Networks(nn.Module):
    """Each network sums up the view once. That summary shifts and weighs the hidden units of every candidate."""

    def __init__(self, data: TrainingViews, size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.count, self.sharpness = len(data.held_out), 1.0
        of_views, of_candidates = data.features
        self.summary = nn.Sequential(
            _Scaler(of_views),
            _Linear(self.count, of_views.shape[-1], size, rng),
            nn.SiLU(),
            _Linear(self.count, size, size, rng),
            nn.SiLU(),
        )
        self.first = nn.Sequential(_Scaler(of_candidates), _Linear(self.count, of_candidates.shape[-1], size, rng))
        self.shift, self.second = _Linear(self.count, size, size, rng), _Linear(self.count, size, size, rng)
        self.weighing = _Linear(self.count, size, size + 1, rng, gain=0)

    def forward(self, of_views: torch.Tensor, of_candidates: torch.Tensor) -> torch.Tensor:
        """Returns the evidence as (networks, views, candidates). Each network is given views of its own."""
        summary = self.summary(of_views)
        hidden = silu(self.second(silu(self.first(of_candidates) + self.shift(summary)[:, :, None])))
        weights = self.weighing(summary)
        return (hidden @ weights[..., 1:, None])[..., 0] + (1 + weights[..., :1]) * of_candidates[..., 0]

    @torch.no_grad()
    def evidence(self, features: Features) -> np.ndarray:
        """(views, candidates): the networks' calibrated mean, to which the log prior is to be added."""
        inputs = (torch.from_numpy(part).expand(self.count, *part.shape) for part in features)
        return np.asarray(self.sharpness * self(*inputs).mean(dim=0).numpy())


def trained(data: TrainingViews, size: int, most_updates: int, rng: np.random.Generator) -> Networks:
    """Trains the networks side by side, and keeps the weights and sharpness with the lowest held-out loss."""
    updates = min(most_updates, _LEAST_UPDATES + data.episode_count)
    decay = float(np.clip(_DECAY_EPISODES / data.episode_count, *_DECAY_RANGE))
    with threadpool_limits(1), torch.enable_grad():  # Rounding may depend on the number of threads.
        best = networks = Networks(data, size, rng)
        optimizer = torch.optim.AdamW(networks.parameters(), _LEARNING_RATE, weight_decay=decay, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, updates)
        batches = _drawn(data, [~is_held for is_held in data.held_out], updates * _BATCH, rng)
        held_views = _drawn(data, data.held_out, _HELD_OUT_VIEWS, rng) if data.held_out[0].any() else None
        lowest = np.inf
        for done, views in enumerate(np.split(batches, updates, axis=1), start=1):
            optimizer.zero_grad()
            _losses(networks, data, views, (1.0,)).sum().backward()
            optimizer.step()
            schedule.step()
            if held_views is not None and (updates - done) % max(updates // _CHECKS, 1) == 0:
                with torch.no_grad():
                    losses = _losses(networks, data, held_views, _SHARPNESSES).numpy()
                if losses.min() < lowest:
                    best, lowest = copy.deepcopy(networks), losses.min()
                    best.sharpness = _SHARPNESSES[losses.argmin()]
    best.sharpness *= data.episode_count / (data.episode_count + _DOUBTING_EPISODES)
    return best.double()  # In double precision, an answer does not depend on its batch.


def _drawn(data: TrainingViews, choices: list[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """(networks, count): views drawn by their weights, for each network among those that its mask marks."""
    weights = [data.weights * is_choice for is_choice in choices]
    return np.array([rng.choice(len(each), count, p=each / each.sum()) for each in weights])


def _losses(networks: Networks, data: TrainingViews, views: np.ndarray, sharpnesses: tuple[float, ...]) -> torch.Tensor:
    """The mean log loss under each sharpness."""
    evidence = networks(*(torch.from_numpy(part[views]).float() for part in data.features))
    logits = torch.tensor(sharpnesses)[:, None, None, None] * evidence + torch.from_numpy(data.log_priors[views])
    return -logits.log_softmax(dim=-1)[..., 0].mean(dim=(1, 2))
