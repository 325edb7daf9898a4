"""The classification task, and the stages that follow its gradient training."""
