"""A small run to review, with known errors, and a client of its server."""

import csv
import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from reid_toolkit.artifacts.training_features import FILE_NAME, TrainingFeatures
from reid_toolkit.review.server import ReviewServer
from reid_toolkit.review.session import open_session
from reid_toolkit.storage.table import write_table
from reid_toolkit.workflows.review import load_review_input

MARKUP_NAME = "<img src=x onerror=alert(1)>"
# Six images per true identity. Identity 0 is split in two, 1 and 2 are merged, and one image of 3 is unassigned.
TRUE_IDENTITIES = np.repeat(np.arange(6), 6)
PSEUDO_LABELS = ["left"] * 3 + ["right"] * 3 + ["mixed"] * 12 + ["clean"] * 5 + [""] + ["ann"] * 6 + [MARKUP_NAME] * 6
CONFIDENCES = {"mixed": 0.1, "left": 0.2, "right": 0.3, "clean": 0.4, "ann": 0.5, MARKUP_NAME: 0.6, "": 0}
LABELED_IMAGE = 24


def make_images(identities, noise=0.5, seed=0, tracklets=None, frames=None, directory="/crops"):
    rng = np.random.default_rng(seed)
    image_count = len(identities)
    features = rng.normal(size=(identities.max() + 1, 32))[identities] + noise * rng.normal(size=(image_count, 32))
    paths = np.array([f"{directory}/{image:03d}.png" for image in range(image_count)], object)
    tracklets = np.arange(image_count) if tracklets is None else tracklets
    frames = np.full(image_count, -1) if frames is None else frames
    cameras = tracklets % 3 + 1
    return TrainingFeatures(paths, paths, cameras, tracklets, frames, features.astype(np.float16))


def write_run(directory, identities=TRUE_IDENTITIES, guesses=PSEUDO_LABELS):
    directory = Path(directory).absolute()
    (directory / "crops").mkdir(parents=True)
    images = make_images(identities, directory=directory / "crops")
    images.save(directory / FILE_NAME)
    rows = []
    for image, (path, guess) in enumerate(zip(images.paths, guesses)):
        Image.new("RGB", (8, 16), (7 * image % 256, 0, 0)).save(path)
        is_labeled = image == LABELED_IMAGE
        row = {"path": path, "identity": guess if is_labeled else "", "camera": f"door {images.cameras[image]}"}
        row |= {"tracklet": f"t{image}", "split": "", "note": f"note {image}", "guess": "" if is_labeled else guess}
        rows.append(row | {"confidence": str(CONFIDENCES.get(guess, 1)), "accepted": ""})
    rows.append(dict.fromkeys(rows[0], "") | {"path": f"{directory}/test.png", "identity": "bob", "split": "query"})
    write_table(directory / "pseudo_labels.csv", rows)
    (directory / "config.yaml").write_text("DATA: {NAME: custom}")
    return directory


def read_rows(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_pairs(directory):
    """Returns constraints.csv as a set of (lower image number, higher image number, relation)."""
    file = directory / "constraints.csv"
    rows = read_rows(file) if file.exists() else []
    return {(*sorted(int(Path(row[key]).stem) for key in ("path_a", "path_b")), row["relation"]) for row in rows}


def read_column(directory, column):
    return [row[column] for row in read_rows(directory / "reviewed.csv")]


@contextmanager
def serve_review(source):
    with open_session(load_review_input(Path(source))) as session:
        server = ReviewServer(session)
        thread = threading.Thread(target=server.serve)
        thread.start()
        try:
            yield Client(server.url)
        finally:
            server.stop()
            thread.join()


class Client:
    def __init__(self, url):
        self.url = url
        self.address = urlsplit(url)

    def send_request(self, path, body=None, **headers):
        """Returns the status and the body. `path` is relative to the token unless it starts with a slash."""
        connection = HTTPConnection(self.address.netloc, timeout=20)
        headers = {"Origin": f"http://{self.address.netloc}"} | headers
        full_path = path if path.startswith("/") else self.address.path + path
        present_headers = {name: value for name, value in headers.items() if value is not None}
        connection.request("GET" if body is None else "POST", full_path, body, present_headers)
        response = connection.getresponse()
        content = response.read()
        connection.close()
        return response.status, content

    def get_json(self, path):
        return json.loads(self.send_request(f"api/{path}")[1])

    def find_identity(self, name):
        [identity] = [item for item in self.get_json("identities?limit=1000")["identities"] if item["name"] == name]
        return identity["id"]

    def perform(self, action_type, **arguments):
        action = {"type": action_type, "revision": self.get_json("state")["revision"], **arguments}
        return json.loads(self.send_request("api/actions", json.dumps(action))[1])

    def answer(self, relation):
        return self.perform("answer", question=self.get_json("state")["question"]["key"], relation=relation)
