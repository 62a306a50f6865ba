# @package _global_
defaults:
  - override /algorithm: q_learning
  - override /rollout: per_goal

env:
  name: minigrid_lava
  _target_: gr_runner.envs.minigrid.MiniGrid
  max_steps: 324
  image: false
  starts: null  # A list of cells, or random. Null is the layout's S.
  random_goals: null
  layout: |
    #########
    #.~S....#
    #.~.....#
    #.~..~..#
    #.~..~..#
    #.......#
    #....~..#
    #....~..#
    #########
  tasks:
    L1: [[1, 3], [6, 5], [4, 7]]
    L2: [[1, 3], [6, 5], [4, 7], [2, 5]]
    L3: [[1, 3], [6, 5], [4, 7], [2, 5], [5, 2]]
    L4: [[1, 3], [6, 5], [4, 7], [2, 5], [5, 2], [4, 5]]
    L5: [[1, 3], [6, 5], [4, 7], [2, 5], [5, 2], [4, 5], [1, 1]]

train:
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  normalize: {observations: true, tie_goals: true}
  reward: sparse
  failure_reward: -30.0
  episode_steps: 80
  random_starts: 0.9
