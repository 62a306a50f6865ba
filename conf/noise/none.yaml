name: none
_target_: gr_runner.actors.noise.NoNoise
