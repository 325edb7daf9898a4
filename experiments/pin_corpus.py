"""Writes the public dataset's `checksums.csv` from Git clones of its sources. Run it after changing an index.

    python -m experiments.pin_corpus CLONES

CLONES has a clone of each source, named `OWNER+NAME`. Only trees are read, so `git clone --filter=blob:none` suffices.
"""

import argparse
import csv
import subprocess
from collections.abc import Iterator
from pathlib import Path

from firenet_tf.data.dataset import SPLITS
from firenet_tf.data.formats.csv_index import read_index_rows
from firenet_tf.data.public.checksums import BLOB_ID_LENGTH, CHECKSUMS_FILE, compute_path_hash
from firenet_tf.data.public.download import PUBLIC_INDEX, SOURCES_FILE
from firenet_tf.data.public.extension import read_extension_rows


def list_source_files() -> Iterator[tuple[str, str]]:
    """Yield the source and path of each file that the core or the extension downloads."""
    for _, row in read_index_rows(PUBLIC_INDEX):
        yield from ((row["source"], path) for path in (row["image"], row["mask"]) if path)
    for split in SPLITS:
        for extension_row in read_extension_rows(split):
            yield from ((extension_row.source, path) for path in (extension_row.image, extension_row.labels) if path)


def read_blob_ids(repository: Path, commit: str) -> dict[str, str]:
    """Return the Git blob ID of each file in `commit`, by path."""
    command = ["git", "-C", str(repository), "ls-tree", "-r", "-z", commit]
    entries = subprocess.check_output(command, encoding="utf-8", errors="replace").split("\0")[:-1]
    return {path: fields.split()[2] for fields, path in (entry.split("\t", 1) for entry in entries)}


def main() -> None:
    """Write `CHECKSUMS_FILE`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    clones_directory = parser.parse_args().clones
    with SOURCES_FILE.open(encoding="utf-8", newline="") as file:
        blob_ids = {
            row["source"]: read_blob_ids(clones_directory / row["github"].replace("/", "+"), row["commit"])
            for row in csv.DictReader(file)
        }
    lines = {
        f"{compute_path_hash(source, path)},{blob_ids[source][path][:BLOB_ID_LENGTH]}\n"
        for source, path in list_source_files()
    }
    CHECKSUMS_FILE.write_text("".join(["path_hash,blob_id\n", *sorted(lines)]), encoding="utf-8", newline="")


if __name__ == "__main__":
    main()
