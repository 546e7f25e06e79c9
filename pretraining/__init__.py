"""Pre-training on generated series. The generator is the prior: to teach the network a behaviour, generate it."""
