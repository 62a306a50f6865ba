name: sac
_target_: stable_baselines3.SAC
actions: [continuous]
default_her: future
params: {}
