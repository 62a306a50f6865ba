name: random_optimalism
_target_: gr_runner.actors.noise.RandomOptimalism
warmup_steps: 4
jitter: 0.01
