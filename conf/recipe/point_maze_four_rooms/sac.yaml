# @package _global_
recipe: point_maze_four_rooms/sac
algorithm:
  params:
    learning_rate: 0.002
    gamma: 0.98
    tau: 0.03
    batch_size: 256
    learning_starts: 2000
    ent_coef: auto_0.05
    policy_kwargs: {net_arch: [64, 64, 64]}
train:
  timesteps: 600000
  n_envs: 4
  eval: {every: 12000, episodes: 67, patience: 2}
