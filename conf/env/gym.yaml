# @package _global_
defaults:
  - override /rollout: free

env:
  name: gym
  _target_: gr_runner.envs.gym_domain.GymDomain
  random_goals: null
  task: null
  success: {info_key: null, min_return: null, on_termination: false}
  goal_mode: simulator  # Or policy_only, which shows the goal to the policy alone and judges success by goal_radius.
  goal_attribute: null  # The simulator's attribute that holds the goal. Null tries goal, task.goal and desired_goal.
  goal_radius: null  # The distance within which a goal is reached
