# @package _global_
env:
  name: point_maze_four_rooms
  _target_: gr_runner.envs.point_maze.PointMaze
  max_steps: 900
  start_jitter: 0.0
  starts: null  # A list of cells, or random. Null is the layout's S.
  random_goals: null
  layout: |
    ###########
    #S...#....#
    #.........#
    #....#....#
    #....#....#
    ##.#####.##
    #....#....#
    #....#....#
    #.........#
    #....#....#
    ###########
  tasks:
    L1: [[4, 4], [7, 3], [3, 7]]
    L2: [[4, 4], [7, 3], [3, 7], [8, 2]]
    L3: [[4, 4], [7, 3], [3, 7], [8, 2], [2, 8]]
    L4: [[4, 4], [7, 3], [3, 7], [8, 2], [2, 8], [3, 4]]
    L5: [[4, 4], [7, 3], [3, 7], [8, 2], [2, 8], [3, 4], [4, 3]]

train:
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  normalize: {observations: true, tie_goals: true}
  reward: sparse
  action_repeat: 8
  episode_steps: 480
  random_starts: 0.8
  stop_at_success: 1.0
  eval: {warmup_steps: 4}
