"""Training: tasks, the training loop, checkpoints, run directories and hyperparameter searches."""
