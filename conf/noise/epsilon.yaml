name: epsilon
_target_: gr_runner.rollout.noise.Epsilon
epsilon: 0.1
