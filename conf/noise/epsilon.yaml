name: epsilon
_target_: gr_runner.actors.noise.Epsilon
epsilon: 0.1
