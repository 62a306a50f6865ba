name: gaussian
_target_: gr_runner.actors.noise.Gaussian
std: 0.1
