import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

from firenet_tf.losses.classification import UNLABELED
from firenet_tf.models import LstmExtractor, VaeGan

BATCH_SIZE = 128


def generate_clusters(rng, count):
    """Return vectors (count, 6) in two clusters, and their alternating labels."""
    labels = np.arange(count, dtype=np.float32) % 2
    vectors = np.tanh(labels[:, None] - 0.5 + rng.normal(0, 0.2, (count, 6)))
    return vectors.astype(np.float32), labels


def train_vae_gan(vectors, labels, step_count, rng):
    keras.utils.set_random_seed(0)
    model = VaeGan({"latent": 4})
    model.build(vectors.shape)
    learning_rate = keras.optimizers.schedules.CosineDecay(2e-3, step_count)
    model.compile(keras.optimizers.Adam(learning_rate, beta_1=0.5), jit_compile=False)
    indices = rng.integers(len(vectors), size=step_count * BATCH_SIZE)
    model.fit(vectors[indices], labels[indices], batch_size=BATCH_SIZE, shuffle=False, verbose=0)
    return model


def test_lstm_extractor_matches_reference_lstm_with_attention_pooling(rng):
    extractor = LstmExtractor(depth=1, units=3)
    feature_map = rng.normal(size=(1, 2, 2, 5)).astype(np.float32)
    vectors, _ = extractor(feature_map)

    kernel, recurrent_kernel, bias = extractor.lstms[0].get_weights()
    hidden_state = np.zeros(3)
    cell_state = np.zeros(3)
    hidden_states = []
    for pixel in feature_map.reshape(4, 5):
        gate_logits = pixel @ kernel + hidden_state @ recurrent_kernel + bias
        input_gate, forget_gate, candidate, output_gate = gate_logits.reshape(4, 3)
        cell_state = expit(forget_gate) * cell_state + expit(input_gate) * np.tanh(candidate)
        hidden_state = expit(output_gate) * np.tanh(cell_state)
        hidden_states.append(hidden_state)
    attention_weights = softmax(np.array(hidden_states) @ extractor.attention.get_weights()[0])
    np.testing.assert_allclose(vectors[0], (attention_weights * hidden_states).sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("component", ["extractor", "vae_gan"])
def test_reloaded_component_resumes_training_with_optimizer_state(component, rng, tmp_path):
    vectors, labels = generate_clusters(rng, 16)
    if component == "extractor":
        model = LstmExtractor(units=4)
        model.compile("adam", ["mse", "mse"])
        inputs = vectors.reshape(16, 1, 3, 2)
        targets = (vectors[:, :4], labels)
    else:
        model = VaeGan({"latent": 3})
        model.compile("adam")
        inputs = vectors
        targets = labels
    model(inputs)
    model.fit(inputs, targets, batch_size=8, verbose=0)
    model.save(tmp_path / "model.keras")

    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded_variables = loaded.weights + loaded.optimizer.variables
    for actual, expected in zip(loaded_variables, model.weights + model.optimizer.variables, strict=True):
        np.testing.assert_array_equal(actual, expected)
    loaded.fit(inputs, targets, batch_size=8, verbose=0)
    assert int(loaded.optimizer.iterations) == 4
    assert not np.array_equal(loaded.weights[0], model.weights[0])


def test_vae_gan_classifies_reconstructs_and_generates(rng):
    vectors, labels = generate_clusters(rng, 400)
    partial_labels = labels.copy()
    partial_labels[20:] = UNLABELED

    model = train_vae_gan(vectors, partial_labels, 500, rng)

    assert (np.argmax(model(vectors), axis=1) == labels).mean() > 0.98
    assert np.mean((model.reconstruct(vectors) - vectors) ** 2) < 0.25 * vectors.var()
    generated_means = model.decoder(rng.normal(size=(200, 4))).numpy().mean(axis=1)
    assert (generated_means > 0.25).mean() > 0.1
    assert (generated_means < -0.25).mean() > 0.1
    assert set(model.history.history) == {"reconstruction", "kl", "adversarial", "class"}


def test_vae_gan_learns_reconstruction_from_unlabeled_vectors(rng):
    vectors, _ = generate_clusters(rng, 200)
    model = train_vae_gan(vectors, np.full(200, UNLABELED, np.float32), 300, rng)
    assert np.mean((model.reconstruct(vectors) - vectors) ** 2) < 0.3 * vectors.var()
