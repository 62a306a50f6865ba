"""Forward and inverse models, for intrinsic rewards and for guidance."""
