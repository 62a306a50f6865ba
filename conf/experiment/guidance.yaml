# @package _global_
# Steps to 90% success on sparse Panda reach, with and without the inverse model's help.
defaults:
  - override /env: panda_reach
  - override /algorithm: td3

env: {id: PandaReach-v3}
train:
  timesteps: 12000
  reward: sparse
  stop_at_success: 0.9
  eval: {every: 500, episodes: 20, patience: 1, max_steps: 50}
rollout: {episodes: 5, require_success: false}
video: {episodes: 0}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      guidance.alpha: 0,0.25,0.5
      seed: range(5)
