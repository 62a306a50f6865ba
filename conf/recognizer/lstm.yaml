# A supervised sequence classifier. It learns from data.train or data.folds, or else simulates.
name: lstm
_target_: gr_runner.recognition.supervised.lstm.Lstm
seed: ${train.seed}
hidden_size: 32
networks: 3
updates: 500
episodes: 50  # To simulate for each goal.
agent: {}  # Who plays them where there is no planner.
