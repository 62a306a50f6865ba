name: a2c
_target_: stable_baselines3.A2C
actions: [continuous, discrete]
default_her: null
params: {}
