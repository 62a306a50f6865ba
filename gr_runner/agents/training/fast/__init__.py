"""SAC, TD3, DDPG, TQC and PPO with explicit gradients on flat NumPy buffers that SB3's own modules view."""
