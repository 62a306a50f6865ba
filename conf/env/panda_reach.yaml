# @package _global_
env:
  name: panda_reach
  _target_: gr_runner.envs.panda.PandaReach
  random_goals: null
  id: PandaReachDense-v3
  max_steps: 101
  action_limit: 0.5
  goal_low: [-0.55, -0.55, 0.05]
  goal_high: [0.25, 0.3, 0.2]
  tasks:
    L1:
      - [-0.1, -0.1, 0.1]
      - [-0.1, 0.1, 0.1]
      - [0.2, 0.2, 0.1]
    L2:
      - [-0.1, 0.1, 0.1]
      - [-0.5, -0.5, 0.1]
      - [-0.5, 0.2, 0.1]
      - [0.1, -0.1, 0.1]
    L3:
      - [-0.1, -0.1, 0.1]
      - [-0.1, 0.1, 0.1]
      - [0.2, 0.2, 0.1]
      - [-0.5, -0.5, 0.1]
      - [-0.5, 0.2, 0.1]
      - [0.2, -0.2, 0.1]
    L4:
      - [-0.1, -0.1, 0.1]
      - [-0.1, 0.1, 0.1]
      - [0.2, 0.2, 0.1]
      - [0.1, -0.1, 0.1]
      - [-0.3, -0.3, 0.1]
      - [-0.3, 0.2, 0.1]
    L5:
      - [-0.1, -0.1, 0.1]
      - [-0.1, 0.1, 0.1]
      - [0.2, 0.2, 0.1]
      - [-0.5, -0.5, 0.1]
      - [-0.5, 0.2, 0.1]
      - [0.1, -0.1, 0.1]
      - [0.2, -0.2, 0.1]
      - [-0.3, -0.3, 0.1]
      - [-0.3, 0.2, 0.1]

train:
  her: {strategy: "${algorithm.default_her}", end_at_goal: true}
  normalize: {observations: true, tie_goals: true}
  reward: sparse
  episode_steps: 50
  stop_at_success: 1.0
  eval: {warmup_steps: 4}
