# @package _global_
env:
  name: point_maze_obstacles
  _target_: gr_runner.envs.point_maze.PointMaze
  max_steps: 900
  start_jitter: 0.0
  starts: null  # A list of cells, or random. Null is the layout's S.
  random_goals: null
  layout: |
    ###########
    #S........#
    #.###.....#
    #.###.....#
    #.###.....#
    #.........#
    #.........#
    #.........#
    #.........#
    #.........#
    ###########
  tasks:
    L1: [[5, 5], [7, 4], [4, 7]]
    L2: [[5, 5], [3, 6], [7, 4]]
    L3: [[5, 5], [3, 6], [7, 4], [4, 7]]
    L4: [[3, 6], [6, 3], [7, 4], [4, 7], [8, 8]]
    L5: [[3, 6], [6, 3], [7, 4], [4, 7], [8, 8], [5, 5]]

train:
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  normalize: {observations: true, tie_goals: true}
  reward: sparse
  action_repeat: 8
  episode_steps: 400
  random_starts: 0.8
  stop_at_success: 1.0
  eval: {warmup_steps: 4}
