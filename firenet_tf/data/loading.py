"""Resolves the `--data` option to a `Dataset`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from firenet_tf.data.dataset import Dataset, Example
from firenet_tf.data.formats import DataFormat
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.data.formats.detection import detect_and_read_dataset
from firenet_tf.data.public.download import PUBLIC_INDEX, download_public_dataset
from firenet_tf.data.public.extension import (
    EXTENSION_DIRECTORY,
    build_examples,
    download_extension,
    read_extension_rows,
)
from firenet_tf.data.synthetic import write_synthetic_dataset
from firenet_tf.errors import InputError
from firenet_tf.presets import PUBLIC_DATASET_DESCRIPTION

SAMPLE_DATASET = "sample"
PUBLIC_DATASET = "public"
PUBLIC_CORE_DATASET = "public-core"
DATASET_DESCRIPTIONS = {SAMPLE_DATASET: "the generated sample", PUBLIC_DATASET: PUBLIC_DATASET_DESCRIPTION}
CORPUS_ENVIRONMENT_VARIABLE = "FIRENET_CORPUS"


@contextmanager
def open_dataset(
    data: str, corpus: Path | None = None, for_training: bool = False, data_format: DataFormat | None = None
) -> Iterator[Dataset]:
    """Open a dataset. The files of the generated sample are deleted when the context exits.

    Args:
        data: "sample", "public", "public-core" or a path.
        corpus: The directory of a local copy of the public dataset. If None, the dataset is downloaded.
        for_training: Whether "public" includes the training images of its extension.
        data_format: The format of a path's annotations. If None, it is detected.
    """
    if data_format and data in (SAMPLE_DATASET, PUBLIC_DATASET, PUBLIC_CORE_DATASET):
        raise InputError(f"--data-format applies to a path, but --data is {data}")
    if data == SAMPLE_DATASET:
        with TemporaryDirectory(prefix="firenet-sample-") as directory:
            write_synthetic_dataset(Path(directory))
            yield Dataset(DATASET_DESCRIPTIONS[SAMPLE_DATASET], read_csv_index(Path(directory)), is_generated=True)
    elif data == PUBLIC_DATASET and for_training:
        yield _add_extension(load_public_dataset(corpus), corpus)
    elif data in (PUBLIC_DATASET, PUBLIC_CORE_DATASET):
        yield load_public_dataset(corpus)
    elif Path(data).exists():
        dataset = detect_and_read_dataset(Path(data), data_format)
        yield replace(dataset, path=os.path.abspath(data), format_override=data_format)
    else:
        names = f"{SAMPLE_DATASET}, {PUBLIC_DATASET}, {PUBLIC_CORE_DATASET}"
        raise InputError(f"there is no {data}; --data takes {names} or a directory")


def get_cache_directory() -> Path:
    """Return the directory that the public dataset is downloaded to."""
    return user_cache_path("firenet") / PUBLIC_DATASET


def get_local_data_directory() -> Path | None:
    """Return the local copy of the public dataset that `FIRENET_CORPUS` names, or None."""
    directory = os.environ.get(CORPUS_ENVIRONMENT_VARIABLE)
    return Path(directory) if directory else None


def load_public_dataset(directory: Path | None, source: str | None = None) -> Dataset:
    """Return the core of the public dataset, or only its `source`. If `directory` is None, it is downloaded."""
    if directory is None:
        directory = get_cache_directory()
        download_public_dataset(directory, source=source)
    source_directory = directory / (source or "")
    examples = tuple(
        example for example in read_csv_index(directory, PUBLIC_INDEX) if example.image.is_relative_to(source_directory)
    )
    if missing_paths := [example.image for example in examples if not example.image.is_file()]:
        raise InputError(
            f"{directory} lacks {len(missing_paths):,} of the public corpus's {len(examples):,} images, such as "
            f"{missing_paths[0]}; give a complete copy, or give none to download it"
        )
    return Dataset(DATASET_DESCRIPTIONS[PUBLIC_DATASET], examples, is_public=True)


def load_extension(split: str, directory: Path | None) -> list[Example]:
    """Return the extension's `train` images, or its `val` or `test` flights, from `directory` or else downloaded."""
    rows = read_extension_rows(split)
    if directory is None:
        directory = get_cache_directory()
        download_extension(rows, directory)
    elif missing_count := sum(not row.get_image_path(directory).is_file() for row in rows):
        raise InputError(
            f"{directory} lacks {missing_count:,} of the {len(rows):,} images in the {split} split of the public "
            "corpus's extension; give a complete copy, or give none to download it"
        )
    return build_examples(rows, directory)


def _add_extension(core: Dataset, directory: Path | None) -> Dataset:
    if directory is not None and not (directory / EXTENSION_DIRECTORY).is_dir():
        warning = f"{directory} has no {EXTENSION_DIRECTORY} directory, so only {PUBLIC_CORE_DATASET} is used"
        return replace(core, warnings=(warning,))
    return replace(core, examples=(*core.examples, *load_extension("train", directory)))
