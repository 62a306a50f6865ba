# @package _global_
recipe: per_goal/point_maze_obstacles/td3
train:
  timesteps: 60000
  her: {strategy: null}
  reward: progress
  eval: {every: 3000, episodes: 15}
