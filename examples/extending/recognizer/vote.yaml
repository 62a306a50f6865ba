name: vote
_target_: vote.Vote
seed: ${train.seed}
agent: {}
episodes: 20
views: 10
voters: 15
