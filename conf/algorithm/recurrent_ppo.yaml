name: recurrent_ppo
_target_: sb3_contrib.RecurrentPPO
actions: [continuous, discrete]
default_her: null
params: {}
