name: gaussian
_target_: gr_runner.rollout.noise.Gaussian
std: 0.1
