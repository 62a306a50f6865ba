name: tqc
_target_: sb3_contrib.TQC
actions: [continuous]
default_her: future
params: {}
