"""Adds a model to a zoo's index."""

import hashlib
import re
import tempfile
from pathlib import Path

from reid_toolkit.config import Settings
from reid_toolkit.errors import require
from reid_toolkit.evaluation.results import METRIC_HEADINGS, load_results
from reid_toolkit.storage.files import write_atomically
from reid_toolkit.workflows.configure import load_testing_config
from reid_toolkit.workflows.evaluate import evaluate_weights
from reid_toolkit.zoo.index import Entry, read_index, write_index
from reid_toolkit.zoo.provenance import build_encoder, read_initial_card
from reid_toolkit.zoo.weights import FILE_NAME, save_weights


def publish_model(source: str, name: str, index_file: Path, bits: int = 16, config_name: str = "") -> Entry:
    """Writes a copy of a model beside a zoo's index, tests that copy, and lists it with its scores.

    Args:
        source: A weights file, run directory, zoo name or URL.
        name: The new zoo name, such as `shop/semi10`.
        index_file: The index.json to create or extend.
        bits: 8, 16 or 32 bits per weight.
        config_name: The name of the training config, to list in the index.
    """
    require(re.fullmatch(r"\w[\w-]*(/\w[\w-]*)*", name), f"'{name}' cannot name a model. Use a form like shop/semi10.")
    entries = read_index(index_file) if index_file.exists() else []
    relative_path = f"{name}.safetensors"
    output_file = index_file.parent / relative_path
    require(
        not output_file.exists() and all(entry.name != name for entry in entries),
        f"{index_file.parent} already has a model {name}. Choose another name.",
    )
    config = load_testing_config(None, {"MODEL.WEIGHTS": source})
    card = read_initial_card(config)
    with tempfile.TemporaryDirectory() as temporary_directory:
        packed_file = Path(temporary_directory, FILE_NAME)
        save_weights(packed_file, build_encoder(config), card, bits)
        settings: Settings = {
            "MODEL.WEIGHTS": str(packed_file),
            "DATA.ROOT": config.DATA.ROOT,
            "OUTPUT_DIR": str(Path(temporary_directory, "test")),
        }
        primary_scores = load_results(evaluate_weights(load_testing_config(None, settings)))["results"][0]
        content = packed_file.read_bytes()
    with write_atomically(output_file) as temporary_path:
        temporary_path.write_bytes(content)
    training_data = card.trained_on[-1] if card.trained_on else {}
    entry = Entry(
        name,
        relative_path,
        hashlib.sha256(content).hexdigest(),
        " ".join(card.terms),
        config_name,
        labels=f"{training_data['labels']:,} of {training_data['title']}" if "labels" in training_data else "",
        input_size=list(card.architecture.size),
        metrics={key: round(primary_scores[key], 2) for key in METRIC_HEADINGS},
        bytes=len(content),
    )
    write_index(index_file, [*entries, entry])
    return entry
