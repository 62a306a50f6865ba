# @package _global_
# What `make paper` runs: L1 and L5, two actor seeds, and one set of recognizer agents shared by both.
defaults:
  - paper
  - _self_

recognizer: {seed: 1000}
hydra:
  sweeper:
    params:
      seed: 1,2
      env.task: L1,L5
