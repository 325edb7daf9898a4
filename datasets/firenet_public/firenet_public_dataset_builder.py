"""The core of FireNet's public dataset."""

from collections.abc import Iterable
from typing import Any

import tensorflow_datasets as tfds

from firenet_tf.data.dataset import SPLITS, Example
from firenet_tf.data.loading import get_local_data_directory, load_public_dataset
from firenet_tf.datasets.features import Records, build_features, generate_records


class FirenetPublic(tfds.core.GeneratorBasedBuilder):
    """Masks and image-level labels. Unlabeled images are included."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> Any:
        return tfds.core.DatasetInfo(
            builder=self,
            description=(
                "Images of fire, smoke and hard negatives, from eight public sources. Most label one "
                "class only. The masks of the group both-urban are model-labelled. For research and evaluation: "
                "firenet_tf/data/public/sources.csv has each source's licence and credit."
            ),
            features=build_features(with_masks=True),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Records]:
        examples = load_public_dataset(get_local_data_directory()).examples
        return {
            split: self._generate_examples([example for example in examples if example.split == split])
            for split in SPLITS
        }

    def _generate_examples(self, examples: Iterable[Example]) -> Records:
        return generate_records(examples, with_masks=True)
