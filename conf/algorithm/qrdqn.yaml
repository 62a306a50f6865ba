name: qrdqn
_target_: sb3_contrib.QRDQN
actions: [discrete]
default_her: future
params: {}
