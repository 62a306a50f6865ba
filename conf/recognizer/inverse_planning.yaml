name: inverse_planning
_target_: gr_runner.recognition.costs.inverse_planning.InversePlanning
seed: ${train.seed}
straight_lines: false  # Whether they may stand in where no shortest paths are known
