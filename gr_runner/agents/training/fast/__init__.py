"""The fast trainers: SAC, TD3, DDPG, TQC and PPO with hand-written gradients in NumPy.

The weights lie in flat arrays, and SB3's torch modules are views of those, so SB3 predicts and saves as usual.
"""
