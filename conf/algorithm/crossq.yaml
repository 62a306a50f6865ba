name: crossq
_target_: sb3_contrib.CrossQ
actions: [continuous]
default_her: null
params: {}
