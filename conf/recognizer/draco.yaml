name: draco
_target_: gr_runner.recognition.draco.Draco
seed: ${train.seed}
agent: {}
measure: distance
