# One small network scores each candidate of a track. It learns from data.train or data.folds, or else simulates.
name: ranker
_target_: gr_runner.recognition.supervised.ranker.Ranker
seed: ${train.seed}
hidden_size: 48
networks: 3
updates: 1500
episodes: 50  # To simulate for each goal.
agent: {}  # Who plays them where there is no planner.
