# The most similar labelled episodes vote. It learns from data.train or data.folds, or else simulates.
name: neighbours
_target_: gr_runner.recognition.supervised.neighbours.Neighbours
seed: ${train.seed}
voters: 100
episodes: 50  # To simulate for each goal.
agent: {}  # Who plays them where there is no planner.
