# Set rollout.env to another env option, or set the keys under it that differ, such as rollout.env.layout.
name: transfer
