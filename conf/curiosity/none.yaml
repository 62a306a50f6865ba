name: none
intrinsic_weight: 0.1
task_weight: 1.0
random_mean: 0.0
random_std: 1.0
freeze_forward: false
freeze_policy: false
see_goal: false
