# @package _global_
# For episodes that were made elsewhere, and have no simulator.
env:
  name: none
  _target_: gr_runner.envs.no_simulator.NoSimulator
  task: null
