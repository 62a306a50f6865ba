"""SAC, TD3, DDPG and TQC with explicit gradients on flat NumPy buffers that SB3's own modules view."""
