# @package _global_
env:
  name: puck
  _target_: puck.Puck
  max_steps: 60
  radius: 0.1
  tasks:
    L1: [[0.8, 0.8], [-0.8, 0.5], [0.2, -0.8]]

train:
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  reward: distance
  stop_at_success: 1.0
  eval: {every: 1000, episodes: 48, patience: 2}
