"""The networks of `lstm`, and their training. Their logits are added to the log prior, and start at zero."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits
from torch import nn

_EMBEDDING_SIZE = 32  # How many learned numbers stand for an action.
_BATCH = 32
_LEARNING_RATE = 1e-2  # It falls to a tenth by the last update.
_WEIGHT_DECAY = 0.05
_CHECK_EVERY = 25  # Updates.
_PATIENCE = 6  # Checks without a lower held-out loss.
_MOST_HELD_OUT_VIEWS = 300
_SHARPNESSES = (0.05, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25)  # The factors on the logits to choose from.
_STEPS_PER_BATCH = 20_000  # With padding.

_State = tuple[torch.Tensor, torch.Tensor]


class TrainingViews(NamedTuple):
    inputs: list[np.ndarray]  # (steps, features) for each view.
    labels: np.ndarray
    held_out: list[np.ndarray]  # For each network, which views are held out from its training.
    action_count: int  # If this is not 0, the first feature of a step is the number of its action.


class _Network(nn.Module):
    def __init__(self, features: int, action_count: int, hidden_size: int, goals: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(action_count, _EMBEDDING_SIZE) if action_count else None
        self.lstm = nn.LSTM(features + _EMBEDDING_SIZE - 1 if action_count else features, hidden_size, batch_first=True)
        self.head = nn.Linear(hidden_size, goals)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, inputs: torch.Tensor, state: _State | None = None) -> tuple[torch.Tensor, _State]:
        """From (views, steps, features) to the logits at every step."""
        if self.embedding:
            inputs = torch.cat([self.embedding(inputs[..., 0].long()), inputs[..., 1:]], dim=-1)
        hidden, after = self.lstm(inputs, state)
        return self.head(hidden), after


class Ensemble:
    """Gives the logits: a sharpness × the networks' mean output + the log prior."""

    def __init__(
        self, data: TrainingViews, prior: np.ndarray, hidden_size: int, updates: int, rng: np.random.Generator
    ) -> None:
        """Trains the networks side by side, and keeps the weights and sharpness with the lowest held-out loss."""
        self._log_prior, self._sharpness = np.log(prior), 1.0
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(rng.integers(2**31)))
            features = data.inputs[0].shape[1]
            networks = [_Network(features, data.action_count, hidden_size, len(prior)) for _ in data.held_out]
        held_out = [rng.permutation(np.flatnonzero(is_held))[:_MOST_HELD_OUT_VIEWS] for is_held in data.held_out]
        judged = [(network, views) for network, views in zip(networks, held_out, strict=True) if len(views)]
        trainings = [
            self._training(network, data, np.flatnonzero(~is_held), updates, rng)
            for network, is_held in zip(networks, data.held_out, strict=True)
        ]
        best, lowest, checks_since = networks, np.inf, 0
        with threadpool_limits(1), torch.enable_grad():  # Rounding may depend on the number of threads.
            for _ in zip(*trainings, strict=True):
                if not judged:
                    continue
                losses = sum(self._losses(network, data, views) for network, views in judged)
                checks_since += 1
                if np.min(losses) < lowest:
                    best, self._sharpness = copy.deepcopy(networks), _SHARPNESSES[np.argmin(losses)]
                    lowest, checks_since = np.min(losses), 0
                if checks_since == _PATIENCE:
                    break
        self._networks = [network.double() for network in best]  # So that an answer does not depend on its batch.

    def _training(
        self, network: _Network, data: TrainingViews, trained_on: np.ndarray, updates: int, rng: np.random.Generator
    ) -> Iterator[None]:
        """Minimises the cross-entropy at every step, and pauses for each check. Views of any length weigh the same."""
        optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, updates)
        log_prior = torch.from_numpy(self._log_prior).float()
        for done in range(0, updates, _CHECK_EVERY):
            drawn = rng.choice(trained_on, min(_CHECK_EVERY, updates - done) * _BATCH)
            by_length = sorted(drawn, key=lambda view: len(data.inputs[view]))  # So that little is padding.
            for views in rng.permutation(np.reshape(by_length, (-1, _BATCH))):
                padded, lengths = _padded([data.inputs[view] for view in views])
                logits = network(padded)[0] + log_prior
                labels = torch.from_numpy(data.labels[views])[:, None].expand(-1, padded.shape[1])
                losses = nn.functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
                weights = (np.arange(padded.shape[1]) < lengths[:, None]) / lengths[:, None] / _BATCH
                optimizer.zero_grad()
                (losses * torch.from_numpy(weights).float()).sum().backward()
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimizer.step()
                schedule.step()
            yield

    def _losses(self, network: _Network, data: TrainingViews, views: np.ndarray) -> np.ndarray:
        """The loss summed over these views, for each sharpness."""
        inputs = [data.inputs[view] for view in views]
        lengths, logits = np.array([len(view) for view in inputs]), _logits(network, inputs, every_step=True)
        true_goals = np.arange(len(logits)), np.repeat(data.labels[views], lengths)
        log_chances = [log_softmax(s * logits + self._log_prior, axis=1)[true_goals] for s in _SHARPNESSES]
        return -np.array([each @ np.repeat(1 / lengths, lengths) for each in log_chances])

    def logits(self, inputs: Sequence[np.ndarray], every_step: bool) -> np.ndarray:
        return self._averaged([_logits(network, inputs, every_step) for network in self._networks])

    def stepper(self) -> Callable[[np.ndarray], np.ndarray]:
        """Returns a function from the features of a new view's next step to the logits so far."""
        states: dict[_Network, _State] = {}

        @torch.no_grad()
        def feed(features: np.ndarray) -> np.ndarray:
            outputs = []
            for network in self._networks:
                output, states[network] = network(torch.from_numpy(features)[None, None], states.get(network))
                outputs.append(output[0, 0].numpy())
            return self._averaged(outputs)

        return feed

    def _averaged(self, outputs: list[np.ndarray]) -> np.ndarray:
        return self._sharpness * sum(outputs) / len(outputs) + self._log_prior


@torch.no_grad()
def _logits(network: _Network, inputs: Sequence[np.ndarray], every_step: bool) -> np.ndarray:
    """A row for each view's last step, or for every step. Views of similar length share a batch, to spare padding."""
    by_view = [np.empty(0)] * len(inputs)
    waiting = np.argsort([len(view) for view in inputs], kind="stable")[::-1]
    while len(waiting):
        views, waiting = np.split(waiting, [max(1, _STEPS_PER_BATCH // len(inputs[waiting[0]]))])
        padded, lengths = _padded([inputs[view] for view in views])
        for view, length, its_logits in zip(views, lengths, network(padded)[0].numpy(), strict=True):
            by_view[view] = its_logits[0 if every_step else length - 1 : length].copy()
    return np.concatenate(by_view)


def _padded(inputs: Sequence[np.ndarray]) -> tuple[torch.Tensor, np.ndarray]:
    """Stacks views, with zeros after each one's end, where they cannot affect its outputs. Also returns the lengths."""
    padded = nn.utils.rnn.pad_sequence([torch.from_numpy(view) for view in inputs], batch_first=True)
    return padded, np.array([len(view) for view in inputs])
