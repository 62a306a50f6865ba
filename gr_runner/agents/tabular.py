"""The `_target_` of `algorithm=q_learning`. Its dotted name is part of the cache key, so it stays in this module."""


class QLearning:
    """Q-learning's parameters. The exploration rate falls linearly over the training."""

    def __init__(
        self,
        learning_rate: float,
        gamma: float,
        exploration_initial_eps: float,
        exploration_final_eps: float,
        amplification: float,
    ) -> None:
        self.learning_rate, self.gamma, self.amplification = learning_rate, gamma, amplification
        self.epsilons = (exploration_initial_eps, exploration_final_eps)
