# @package _global_
# For datasets that no simulator stands behind.
env:
  name: none
  _target_: gr_runner.envs.no_simulator.NoSimulator
  task: null
