name: aura
_target_: gr_runner.recognition.policies.draco.Aura
seed: ${train.seed}
agent: {}
measure: distance
region: 0.5
fine_tune_steps: 10000
