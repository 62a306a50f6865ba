name: mirroring
_target_: gr_runner.recognition.costs.mirroring.Mirroring
seed: ${train.seed}
straight_lines: false  # Whether they may stand in where no shortest paths are known
