name: td3
_target_: stable_baselines3.TD3
actions: [continuous]
default_her: future
params:
  action_noise: {type: normal, std: 0.1, clip: 0.5}
