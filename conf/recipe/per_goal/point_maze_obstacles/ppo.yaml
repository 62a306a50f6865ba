# @package _global_
recipe: per_goal/point_maze_obstacles/ppo
train:
  timesteps: 100000
  eval: {every: 5120, episodes: 15}
