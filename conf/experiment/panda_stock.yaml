# @package _global_
# panda-gym's own PandaReach, with its own goals, learned in as few seconds as we can.
defaults:
  - override /env: gym
  - override /algorithm: sac

recipe: experiment/panda_stock
env: {id: PandaReach-v3, goal_radius: 0.05}
algorithm:
  params:
    learning_rate: 0.005
    gamma: 0.5
    tau: 0.1
    batch_size: 128
    learning_starts: 100
    gradient_steps: 2
    ent_coef: auto_0.003
    policy_kwargs: {net_arch: [64, 64]}
train:
  timesteps: 5000
  reward: distance
  episode_steps: 10
  her: {strategy: random}
  normalize: {observations: true}
  stop_at_success: 0.98
  eval: {every: 250, episodes: 50}
