# @package _global_
recipe: per_goal/panda_reach/ppo
train:
  timesteps: 40000
  eval: {every: 1024, episodes: 20}
  random_starts: 0.6
