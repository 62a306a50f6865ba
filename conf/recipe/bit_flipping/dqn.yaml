# @package _global_
recipe: bit_flipping/dqn
algorithm:
  params:
    learning_rate: 0.002
    gamma: 0.9
    batch_size: 128
    learning_starts: 500
    train_freq: 1
    target_update_interval: 400
    exploration_fraction: 0.2
    exploration_final_eps: 0.1
    policy_kwargs: {net_arch: [256]}
train:
  timesteps: 60000
  n_envs: 4
  eval: {every: 4000, episodes: 128, patience: 2}
