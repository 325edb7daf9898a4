import numpy as np
import pytest
import tensorflow as tf

from firenet_tf.config.loader import load_experiment
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.data.sampler import CropSampler
from firenet_tf.training.trainer import Trainer
from tests.helpers.training_runs import create_task_without_data

OVERRIDES = [
    "model.fpn_channels=16",
    "model.decoder_channels=16",
    "model.detail_channels=16",
    "model.nested_decoder=false",
    "schedule.optimizer=adamw",
    "start_from=scratch",
    "augment.scale_range=[1,1]",
]
MAX_STEPS = 110
STEPS_PER_CHECK = 10
MIN_DICE = 0.9


def compute_dice(predicted, target):
    return 2 * (predicted & target).sum() / (predicted.sum() + target.sum())


@pytest.mark.parametrize(
    ("name", "stage_count", "input_px"),
    [("seg_550_paper", 6, 70), ("seg_512_paper_b4", 7, 64), ("seg_512_paper_resnet101", 4, 64)],
)
def test_segmenter_overfits_two_images_with_each_encoder(synthetic_dataset_directory, name, stage_count, input_px):
    experiment = load_experiment(
        name, [*OVERRIDES, f"model.encoder.blocks={[1] * stage_count}", f"input_px={input_px}"]
    )
    task = create_task_without_data(experiment)
    sampler = CropSampler(read_csv_index(synthetic_dataset_directory)[2:4], input_px, experiment.augment, 0)
    samples = [sampler.sample(index, input_px) for index in range(2)]
    images = np.stack([sample.image for sample in samples])
    targets = np.stack([sample.target for sample in samples])
    train_step = Trainer(task.model, task.compute_loss, experiment).make_train_function(freeze_batch_norm=False)
    for _ in range(MAX_STEPS // STEPS_PER_CHECK):
        for _ in range(STEPS_PER_CHECK):
            train_step(images, targets, tf.constant(0.01))
        dice = compute_dice(task.model(images, training=True).numpy() > 0.5, targets > 0.5)
        if dice > MIN_DICE:
            break
    assert dice > MIN_DICE
