name: dqn
_target_: stable_baselines3.DQN
actions: [discrete]
default_her: future
params: {}
