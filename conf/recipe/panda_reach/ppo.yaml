# @package _global_
recipe: panda_reach/ppo
algorithm:
  params:
    learning_rate: 0.001
    gamma: 0.8
    gae_lambda: 0.8
    n_steps: 64
    batch_size: 64
    n_epochs: 10
    policy_kwargs: {log_std_init: -1.2}
train:
  timesteps: 100000
  n_envs: 4
  reward: progress
  normalize: {rewards: true}
  eval: {every: 4096, episodes: 60, patience: 2}
