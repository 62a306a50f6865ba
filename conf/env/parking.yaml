# @package _global_
env:
  name: parking
  _target_: gr_runner.envs.parking.Parking
  random_goals: null
  max_steps: 500
  spots_per_row: 14
  parked: []
  tasks:
    L1: [1, 11, 21]
    L2: [1, 8, 14, 21]
    L3: [1, 8, 11, 18]
    L4: [4, 8, 11, 14, 18]
    L5: [1, 4, 8, 11, 14, 18, 21]

train:
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  normalize: {observations: true, tie_goals: true}
  reward: sparse
  failure_reward: -30.0
  episode_steps: 80
  random_starts: 0.5
  stop_at_success: 1.0
  eval: {warmup_steps: 4, max_steps: 150}
