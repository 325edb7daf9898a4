import pytest

from firenet_tf.config.loader import load_experiment
from firenet_tf.data.dataset import Dataset
from firenet_tf.training.initialization import resolve_license


@pytest.mark.parametrize(
    ("overrides", "is_public_data", "is_research_only"),
    [
        (["start_from=imagenet"], False, False),
        (["start_from=scratch"], True, True),
        (["start_from=seg_512"], False, True),
        (["start_from=imagenet", "augment.model_labels=labels"], False, True),
    ],
)
def test_resolve_license_inherits_research_restriction(overrides, is_public_data, is_research_only):
    license_text = resolve_license(load_experiment("seg_512", overrides), Dataset("data", (), is_public=is_public_data))
    assert ("research" in license_text) == is_research_only
