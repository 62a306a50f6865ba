name: draco
_target_: gr_runner.recognition.policies.draco.Draco
seed: ${train.seed}
agent: {}
measure: distance
