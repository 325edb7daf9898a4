"""TensorFlow Datasets builders. Importing this package registers `firenet_public`, `deepfire` and `flame`."""

from importlib import import_module

from firenet_tf.presets import DATASETS_DIRECTORY

__path__.append(str(DATASETS_DIRECTORY))  # In a source checkout, the builders are outside the package.
for _dataset_name in ("firenet_public", "deepfire", "flame"):
    import_module(f"{__name__}.{_dataset_name}.{_dataset_name}_dataset_builder")
