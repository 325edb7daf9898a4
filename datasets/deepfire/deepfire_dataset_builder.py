"""DeepFire (Khan and Hassan, 2020)."""

from collections.abc import Iterable
from typing import Any

import tensorflow_datasets as tfds

from firenet_tf.data.dataset import SPLITS, Example
from firenet_tf.data.loading import get_local_data_directory, load_public_dataset
from firenet_tf.datasets.features import Records, build_features, generate_records


class Deepfire(tfds.core.GeneratorBasedBuilder):
    """Image-level fire labels, from the `deepfire` source of the public dataset."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> Any:
        return tfds.core.DatasetInfo(
            builder=self,
            description=(
                "1,900 forest scenes of 250×250 pixels, half with fire, by Khan and Hassan (2020). The test split is "
                "the published one; val is held out from the published training split."
            ),
            features=build_features(with_masks=False),
            supervised_keys=("image", "label"),
            license="CC BY 4.0",
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Records]:
        dataset = load_public_dataset(get_local_data_directory(), source="deepfire")
        return {split: self._generate_examples(dataset.get_split(split)) for split in SPLITS}

    def _generate_examples(self, examples: Iterable[Example]) -> Records:
        return generate_records(examples, with_masks=False)
