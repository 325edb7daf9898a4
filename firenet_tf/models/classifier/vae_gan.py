"""A VAE-GAN (Larsen et al., 2015) on feature vectors, used as a semi-supervised classifier."""

from typing import Any, NamedTuple

import keras
from keras import KerasTensor, layers, ops

from firenet_tf.config.models import VaeGanConfig
from firenet_tf.models.classifier.loss import balanced_binary_crossentropy
from firenet_tf.models.classifier.train_steps import TRAIN_STEPS
from firenet_tf.utils.typing import Tensor

METRIC_NAMES = ("reconstruction", "kl", "adversarial", "class")
CLASS_COUNT = 2


class LossTerms(NamedTuple):
    """The unweighted scalar losses of one batch."""

    reconstruction: Tensor
    kl: Tensor
    discriminator: Tensor
    generator: Tensor
    classification: Tensor


@keras.saving.register_keras_serializable("firenet")
class VaeGan(keras.Model):
    """Maps feature vectors (N, D) in [-1, 1] to probabilities (N, 2) of no fire and fire.

    The discriminator outputs one logit per class, and their log-sum-exp is its real/fake logit (Salimans et al., 2016),
    so unlabeled vectors also train the class logits. The prediction averages these logits with those of a linear head
    on the latent mean.

    Compile with an optimizer and no loss. Fit on vectors, and labels (N,) of 1, 0 or `UNLABELED`.

    Args:
        settings: The fields of a `VaeGanConfig`.
    """

    def __init__(self, settings: dict[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.settings = VaeGanConfig(**(settings or {}))
        self.seeds = keras.random.SeedGenerator()
        self.means = [keras.metrics.Mean(name=name) for name in METRIC_NAMES]

    def build(self, input_shape: tuple[int | None, int]) -> None:
        feature_dim = input_shape[-1]
        latent_dim = self.settings.latent
        hidden_units = self.settings.width
        hidden_layer = (hidden_units, "relu")
        self.encoder = _build_mlp("encoder", feature_dim, [hidden_layer, (2 * latent_dim, None)])
        # The class head on the latent vector.
        self.latent_classes = _build_mlp("latent_classes", latent_dim, [(CLASS_COUNT, None)])
        self.decoder = _build_mlp("decoder", latent_dim, [hidden_layer, (feature_dim, "tanh")])
        self.discriminator = _build_mlp("discriminator", feature_dim, [hidden_layer, hidden_layer])
        # The class head on the discriminator's hidden features.
        self.classes = _build_mlp("classes", hidden_units, [(CLASS_COUNT, None)])

    def call(self, vectors: KerasTensor) -> KerasTensor:
        return ops.softmax(self.compute_logits(vectors))

    def compute_logits(self, vectors: KerasTensor) -> KerasTensor:
        """Return the class logits (N, 2) of `vectors` (N, D)."""
        discriminator_logits = self.classes(self.discriminator(vectors))
        latent_mean, _ = self._encode(vectors)
        return (discriminator_logits + self.latent_classes(latent_mean)) * 0.5

    def reconstruct(self, vectors: KerasTensor) -> KerasTensor:
        """Return the reconstruction (N, D) of `vectors` (N, D) from their latent means."""
        latent_mean, _ = self._encode(vectors)
        return self.decoder(latent_mean)

    def train_step(self, *args: Any) -> Any:
        """Update the encoder, decoder and discriminator, each on its own objective. The signature is the backend's."""
        return TRAIN_STEPS[keras.backend.backend()](self, *args)

    def get_variable_groups(self) -> tuple[list[keras.Variable], ...]:
        """Return the trainable variables of the encoder, the decoder and the discriminator."""
        return (
            self.encoder.trainable_weights + self.latent_classes.trainable_weights,
            self.decoder.trainable_weights,
            self.discriminator.trainable_weights + self.classes.trainable_weights,
        )

    def compute_objectives(self, vectors: Tensor, labels: Tensor) -> tuple[tuple[Tensor, ...], LossTerms]:
        """Return the loss of each variable group (its terms of equation 16 and the class loss), and those terms."""
        config = self.settings
        terms = self._compute_loss_terms(vectors, labels)
        objectives = (
            terms.reconstruction + config.kl_weight * terms.kl + config.class_weight * terms.classification,
            terms.reconstruction + config.adversarial_weight * terms.generator,
            config.adversarial_weight * terms.discriminator + config.class_weight * terms.classification,
        )
        return objectives, terms

    def update_metrics(self, terms: LossTerms) -> dict[str, Tensor]:
        """Add `terms` to the running means, and return the training logs."""
        tracked_losses = (terms.reconstruction, terms.kl, terms.discriminator, terms.classification)
        for metric, loss in zip(self.means, tracked_losses, strict=True):
            metric.update_state(loss)
        return {metric.name: metric.result() for metric in self.means}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "settings": self.settings.model_dump()}

    def _compute_loss_terms(self, vectors: Tensor, labels: Tensor) -> LossTerms:
        mean, log_variance = self._encode(self._add_noise(vectors))
        latent = mean + ops.exp(log_variance / 2) * self._sample_normal_like(mean)
        reconstructed = self.decoder(latent)
        generated = self.decoder(self._sample_normal_like(mean))

        real_features = self.discriminator(self._add_noise(vectors))
        reconstructed_features = self.discriminator(self._add_noise(reconstructed))
        generated_features = self.discriminator(self._add_noise(generated))
        class_logits = self.classes(real_features)
        real_logits = ops.logsumexp(class_logits, axis=1)
        fake_logits = ops.concatenate(
            [ops.logsumexp(self.classes(features), axis=1) for features in (reconstructed_features, generated_features)]
        )

        # Equation 17 is the feature matching term. The squared error stabilizes it while the discriminator changes.
        feature_matching_loss = ops.mean((real_features - reconstructed_features) ** 2)
        squared_error = ops.mean(ops.sum((vectors - reconstructed) ** 2, axis=1))
        return LossTerms(
            reconstruction=feature_matching_loss + squared_error,
            kl=ops.mean(ops.sum(mean**2 + ops.exp(log_variance) - log_variance - 1, axis=1)) / 2,
            discriminator=ops.mean(ops.softplus(-real_logits)) + ops.mean(ops.softplus(fake_logits)),
            generator=ops.mean(ops.softplus(-fake_logits)),
            classification=sum(
                balanced_binary_crossentropy(labels, logits[:, 1] - logits[:, 0])
                for logits in (class_logits, self.latent_classes(latent))
            ),
        )

    def _encode(self, vectors: KerasTensor) -> list[KerasTensor]:
        """Return the mean and log variance of the latent posterior, each (N, latent)."""
        return ops.split(self.encoder(vectors), 2, axis=1)

    def _add_noise(self, vectors: Tensor) -> Tensor:
        return vectors + self.settings.noise * self._sample_normal_like(vectors)

    def _sample_normal_like(self, tensor: Tensor) -> Tensor:
        return keras.random.normal(ops.shape(tensor), seed=self.seeds)


def _build_mlp(name: str, input_dim: int, layer_specs: list[tuple[int, str | None]]) -> keras.Sequential:
    """Build a stack of dense layers from `layer_specs`, each (units, activation)."""
    dense_layers = [
        layers.Dense(units, activation, name=f"dense{index}") for index, (units, activation) in enumerate(layer_specs)
    ]
    return keras.Sequential([keras.Input((input_dim,)), *dense_layers], name=name)
