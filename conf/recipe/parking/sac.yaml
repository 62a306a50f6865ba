# @package _global_
recipe: parking/sac
algorithm:
  params:
    learning_rate: 0.002
    gamma: 0.97
    tau: 0.02
    batch_size: 256
    learning_starts: 3000
    ent_coef: auto_0.05
    policy_kwargs: {net_arch: [64, 64, 64]}
train:
  timesteps: 400000
  n_envs: 4
  action_repeat: 2
  eval: {every: 10000, episodes: 56, patience: 2}
