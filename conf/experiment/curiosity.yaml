# @package _global_
# With no task reward, does curiosity explore more of the four rooms than random rewards do?
defaults:
  - override /env: point_maze_four_rooms
  - override /algorithm: ppo

recipe: experiment/curiosity
algorithm:
  params: {n_steps: 256, batch_size: 128, n_epochs: 5, gamma: 0.95, learning_rate: 0.001}
curiosity: {task_weight: 0.0}
train:
  timesteps: 20480
  n_envs: 4
  goals: [[9, 9]]
  action_repeat: 4
  episode_steps: 400
  random_starts: 0.0
  stop_at_success: null
  eval: {every: 2048, episodes: 1, max_steps: 100}
env: {goals: [[9, 9]], max_steps: 400}
rollout: {episodes: 5, require_success: false}
video: {episodes: 0}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      curiosity: forward,random
      seed: range(5)
