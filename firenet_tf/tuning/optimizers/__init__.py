"""Ask/tell swarm optimizers in NumPy."""
