"""Every command on synthetic people, with the demo's small network, so that all but the network's own work shows."""

from collections.abc import Iterator
from pathlib import Path

from reid_toolkit.cli.visualize import FIGURE_TYPES
from reid_toolkit.registry import DATASETS

IMAGE_COUNTS = (160, 16_000)  # in training, and as many in the test
IMAGES_PER_IDENTITY = 16
PYTHON_SEARCH_SCRIPT = "import reid_toolkit as r; r.Gallery(r.load('{run}'), '{gallery}').search('{query}')"


def list_commands(directory: Path, image_count: int) -> Iterator[tuple[str, list[str]]]:
    """Titles and Python's arguments. Later commands use what earlier ones write."""
    identity_count = image_count // IMAGES_PER_IDENTITY
    dataset = DATASETS["synthetic"](directory, identity_count, identity_count)
    output_directory = directory / f"survey{identity_count}"
    run = output_directory / "run"
    gallery = output_directory / "gallery.h5"
    query = dataset.evaluation_splits[0].query.image[0]
    data = f"DATA.synthetic.people {identity_count} DATA.synthetic.test_people {identity_count}"
    short_run = f"{data} SOLVER.EPOCHS 2 SOLVER.STEPS_PER_EPOCH 10"
    generator = f"gan/dcgan_synthetic.yaml {short_run} GENERATE.COUNT {image_count}"
    lines = {
        "zoo list": "zoo list",
        "data": f"data {data}",
        "train, 20 steps and the test": f"train --config-file demo.yaml {short_run} OUTPUT_DIR {run}",
        "test": f"test MODEL.WEIGHTS {run} OUTPUT_DIR {output_directory}/test",
        "test --rerank": f"test --rerank MODEL.WEIGHTS {run} OUTPUT_DIR {output_directory}/reranked",
        "data suggest": f"data suggest MODEL.WEIGHTS {run}",
        "generate, 20 steps and the set": f"generate --config-file {generator} OUTPUT_DIR {output_directory}/set",
        "generate --unpack": f"generate --unpack {output_directory}/set/generated.h5 {output_directory}/unpacked",
        "embed": f"embed {run} {dataset.root}/train -o {gallery}",
        "embed, with nothing new": f"embed {run} {dataset.root}/train -o {gallery}",
        "search, one query": f"search {run} {query} --gallery {gallery}",
        "search, every test image": f"search {run} {dataset.root}/test --gallery {gallery}",
        "the same with --json": f"search {run} {dataset.root}/test --gallery {gallery} --json",
        "export": f"export {run} -o {output_directory}/model.onnx",
        **{f"visualize {kind}": f"visualize {kind} {run}" for kind in FIGURE_TYPES},
        "zoo add": f"zoo add {run} --name mine --index {output_directory}/index.json",
        "sweep --table-only": f"sweep sweeps/label_shares.yaml --table-only OUTPUT_DIR {output_directory}/sweep",
    }
    for title, line in lines.items():
        yield title, ["-m", "reid_toolkit", *line.split()]
    yield (
        "Python: load, open a gallery, search",
        ["-c", PYTHON_SEARCH_SCRIPT.format(run=run, gallery=gallery, query=query)],
    )
