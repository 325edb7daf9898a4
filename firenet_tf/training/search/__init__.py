"""`firenet tune`: hyperparameter search over an experiment's config, with the oracles of `firenet_tf.tuning`."""
