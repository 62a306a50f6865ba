# @package _global_
recipe: puck/sac
algorithm:
  params:
    learning_rate: 0.003
    gamma: 0.8
    tau: 0.05
    batch_size: 64
    ent_coef: auto_0.01
    policy_kwargs: {net_arch: [32, 32]}
