name: inverse_planning
_target_: gr_runner.recognition.costs.inverse_planning.InversePlanning
seed: ${train.seed}
straight_lines: false  # Whether they may stand in where no shortest paths are known
# On a planning task, recognizer.actor_model.KEY sets a constant of the method (docs/recognizers.md).
