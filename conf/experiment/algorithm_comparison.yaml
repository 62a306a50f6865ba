# @package _global_
# The three tuned algorithms on the obstacle maze.
env: {task: L5}
rollout: {episodes: 20}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algorithm: sac,td3,ppo
      seed: range(5)
