# @package _global_
recipe: point_maze_obstacles/td3
algorithm:
  params:
    learning_rate: 0.001
    gamma: 0.97
    tau: 0.03
    batch_size: 256
    learning_starts: 2000
    action_noise: {std: 0.3}
    policy_kwargs: {net_arch: [64, 64]}
train:
  timesteps: 200000
  n_envs: 4
  random_actions: 0.1
  eval: {every: 12000, episodes: 71, patience: 2}
