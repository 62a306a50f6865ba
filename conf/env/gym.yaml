# @package _global_
defaults:
  - override /rollout: free

env:
  name: gym
  _target_: gr_runner.envs.gym_domain.GymDomain
  random_goals: null
  task: null
  success: {info_key: null, min_return: null, on_termination: false}
  goal_mode: simulator
  goal_attribute: null
  goal_radius: null
