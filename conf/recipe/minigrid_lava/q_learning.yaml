# @package _global_
recipe: minigrid_lava/q_learning
algorithm:
  params:
    learning_rate: 1.0  # The grid is deterministic, so each target is exact.
    gamma: 0.95
    exploration_final_eps: 0.5
    amplification: 80.0
train:
  timesteps: 40000
  reward: success  # MiniGrid's own reward depends on the time, which is not in the state.
  failure_reward: null
  eval: {every: 20000, episodes: 20}
