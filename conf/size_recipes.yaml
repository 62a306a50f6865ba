# Recipes for layouts that are larger than the built-in ones. Each goes over the environment's usual recipe, and
# under what you type. Those of its values that follow the layout are worked out in gr_runner/envs/size_recipes.py.
large_maze/sac:
  algorithm:
    params:
      learning_rate: 0.002
      gamma: 0.7
      tau: 0.03
      batch_size: 256
      learning_starts: 2000
      ent_coef: 0.02
      policy_kwargs: {net_arch: [64, 64, 64]}
  train:
    reward: progress  # A sparse reward is too far away.
    her: {strategy: null}
    action_repeat: 15
    random_starts: 0.7
    n_envs: 8
    stop_at_success: 1.0
    eval: {every: 16000, episodes: 45, patience: 2}

large_grid/q_learning:
  algorithm:
    params: {learning_rate: 1.0, gamma: 0.95, exploration_final_eps: 0.5, amplification: 80.0}
  train:
    reward: success
    failure_reward: null
    random_starts: 0.9
    stop_at_success: 1.0
    eval: {every: 20000, episodes: 20, patience: 2}
