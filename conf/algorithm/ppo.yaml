name: ppo
_target_: stable_baselines3.PPO
actions: [continuous, discrete]
default_her: null
params: {}
