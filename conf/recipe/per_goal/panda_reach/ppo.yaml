# @package _global_
recipe: per_goal/panda_reach/ppo
train:
  timesteps: 40000
  eval: {every: 2048, episodes: 15}
