name: bayes
_target_: gr_runner.recognition.policies.bayes.Bayes
seed: ${train.seed}
agent: {}
agents: 3
episodes: 15
outliers: 0.05
tolerances: [0.15, 0.8]
