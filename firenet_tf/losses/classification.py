"""The classification loss. It is defined beside the VAE-GAN, whose `train_step` computes it."""

from firenet_tf.models.classifier.loss import UNLABELED, balanced_binary_crossentropy

__all__ = ["UNLABELED", "balanced_binary_crossentropy"]
