# @package _global_
defaults:
  - override /algorithm: q_learning
  - override /rollout: per_goal

env:
  name: minigrid_crossing
  _target_: gr_runner.envs.minigrid.MiniGrid
  max_steps: 676
  image: false
  starts: null  # A list of cells, or random. Null is the layout's S.
  random_goals: null
  layout: |
    #############
    #S.....#....#
    #......#....#
    #......#....#
    #......#.####
    #...........#
    #...........#
    #...........#
    #.####..#...#
    #.......#...#
    #.......#...#
    #.......#...#
    #############
  tasks:
    L1: [[11, 1], [11, 11], [1, 11]]
    L2: [[11, 1], [11, 11], [1, 11], [5, 9]]
    L3: [[11, 1], [11, 11], [1, 11], [5, 9], [6, 1]]
    L4: [[11, 1], [11, 11], [1, 11], [5, 9], [6, 1], [11, 3]]
    L5: [[11, 1], [11, 11], [1, 11], [5, 9], [6, 1], [11, 3], [11, 5]]

train:
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  normalize: {observations: true, tie_goals: true}
  reward: sparse
  failure_reward: -30.0
  episode_steps: 80
  random_starts: 0.9
