# @package _global_
# How much variety each kind of noise buys, and what it costs in path length. Three agents serve all 27 jobs.
rollout: {episodes: 20}
video: {episodes: 0}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      noise.warmup_steps: 0,4,16
      noise.jitter: 0,0.01,0.3
      seed: 0,1,2
