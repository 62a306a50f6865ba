# @package _global_
defaults:
  - override /algorithm: dqn

env:
  name: bit_flipping
  _target_: gr_runner.envs.bit_flipping.BitFlipping
  random_goals: null
  bits: 10
  continuous: false
  discrete_observations: false
  max_steps: 20
  tasks:  # Each pattern repeats to fill the bits.
    L1: [[1], [1, 0], [0, 1]]
    L2: [[1], [1, 0], [0, 1], [0]]
    L3: [[1], [1, 0], [0, 1], [0], [1, 1, 0]]
    L4: [[1], [1, 0], [0, 1], [0], [1, 1, 0], [0, 0, 1]]
    L5: [[1], [1, 0], [0, 1], [0], [1, 1, 0], [0, 0, 1], [1, 0, 0]]

train:
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  reward: sparse
  stop_at_success: 1.0
