name: q_learning
_target_: gr_runner.agents.tabular.QLearning
actions: [discrete]
default_her: null
params:
  learning_rate: 0.5
  gamma: 0.95
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.2
  amplification: 80.0
