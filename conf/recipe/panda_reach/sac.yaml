# @package _global_
recipe: panda_reach/sac
algorithm:
  params:
    learning_rate: 0.003
    gamma: 0.9
    tau: 0.05
    batch_size: 128
    learning_starts: 300
    ent_coef: auto_0.01
    policy_kwargs: {net_arch: [64, 64]}
train:
  timesteps: 40000
  reward: distance
  eval: {every: 2000, episodes: 60, patience: 2}
