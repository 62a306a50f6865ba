name: random_optimalism
_target_: gr_runner.rollout.noise.RandomOptimalism
warmup_steps: 4
jitter: 0.01
