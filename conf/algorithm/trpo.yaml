name: trpo
_target_: sb3_contrib.TRPO
actions: [continuous, discrete]
default_her: null
params: {}
