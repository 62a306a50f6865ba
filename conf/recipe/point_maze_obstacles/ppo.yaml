# @package _global_
recipe: point_maze_obstacles/ppo
algorithm:
  params:
    learning_rate: 0.002
    gamma: 0.95
    gae_lambda: 0.9
    n_steps: 128
    batch_size: 256
    n_epochs: 8
    policy_kwargs: {log_std_init: -0.5, activation_fn: ReLU}
train:
  timesteps: 400000
  n_envs: 8
  reward: progress
  eval: {every: 20480, episodes: 71, patience: 2}
