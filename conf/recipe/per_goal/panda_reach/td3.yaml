# @package _global_
recipe: per_goal/panda_reach/td3
train:
  timesteps: 20000
  her: {strategy: null}
  eval: {every: 1000, episodes: 15}
  random_starts: 0.6
