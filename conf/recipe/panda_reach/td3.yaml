# @package _global_
recipe: panda_reach/td3
algorithm:
  params:
    learning_rate: 0.001
    gamma: 0.9
    tau: 0.05
    batch_size: 128
    learning_starts: 500
    action_noise: {std: 0.3}
    policy_kwargs: {net_arch: [64, 64]}
train:
  timesteps: 40000
  reward: distance
  random_actions: 0.1
  eval: {every: 2000, episodes: 60, patience: 2}
