name: none
_target_: gr_runner.rollout.noise.NoNoise
