# @package _global_
# The whole job in seconds, with an agent that is barely trained. It checks an installation, and measures nothing.
recipe: experiment/smoke
algorithm:
  params: {learning_starts: 200}
train:
  timesteps: 600
  n_envs: 1
  eval: {episodes: 1, max_steps: 50}
env: {max_steps: 100}
rollout: {episodes: 2, require_success: false}
