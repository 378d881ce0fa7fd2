"""Linking accuracy on WARD and ADL-Rundle-6 under $REID_DATA, and the speed of linking and of `reid crop`."""

import argparse
import os
import resource
import time
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import reid_toolkit as reid
from benchmarks.measure import time_command
from reid_toolkit.data.samples import group_indices
from reid_toolkit.storage.table import write_table
from reid_toolkit.tracking.link_file import read_link_file
from reid_toolkit.tracking.linking import link_tracklets
from reid_toolkit.tracking.metrics import compute_link_metrics
from reid_toolkit.tracking.tracks import read_mot_file, write_mot_file

MODEL = "market1501/supervised"
WARD_TRACKLET_COUNT = 154  # of 210
WARD_CROPS_PER_TRACKLET = 5
WARD_TRIAL_COUNT = 10
ADL_CUTTINGS = ((60, 15), (45, 5), (90, 30), (120, 60))  # frames in each piece, and in each gap
REPEAT_COUNT = 3
DECODE_SCRIPT = """
import av, sys
with av.open(sys.argv[1]) as container:
    container.streams.video[0].codec_context.thread_type = "AUTO"
    for frame in container.decode(video=0):
        pass
"""


def get_data_path(name: str) -> Path:
    """Returns the path of `name` under $REID_DATA."""
    return Path(os.environ["REID_DATA"]) / name


def list_ward_tracklets() -> np.ndarray:
    """Returns the paths [210, 5] of evenly spaced crops of each identity in each camera."""
    files = sorted(get_data_path("WARD/images").glob("*.jpg"))
    groups = [np.array(list(group)) for _, group in groupby(files, lambda file: file.name[:8])]
    return np.array(
        [group[np.linspace(0, len(group) - 1, WARD_CROPS_PER_TRACKLET).round().astype(int)] for group in groups]
    )


def sample_ward_trial(seed: int) -> np.ndarray:
    """Returns the indices of the tracklets in the trial `seed`."""
    return np.sort(np.random.default_rng(seed).choice(210, WARD_TRACKLET_COUNT, replace=False))


def embed_tracklets(model: str | Path, paths: np.ndarray) -> np.ndarray:
    """Returns the features [T, 5, D] of `paths` [T, 5]."""
    return reid.load(model).embed(paths.ravel().tolist()).reshape(*paths.shape, -1)


def score_ward_trial(paths: np.ndarray, features: np.ndarray, one_track_per_camera: bool) -> float:
    """Links the tracklets `paths` [T, 5] by their `features` [T, 5, D], and returns the pairwise F1."""
    cameras = [path.name[4:8] for path in paths.ravel()]
    tracklets = np.arange(len(paths)).repeat(WARD_CROPS_PER_TRACKLET)
    identities = link_tracklets(np.concatenate(features), cameras, tracklets, None, one_track_per_camera)
    true_identities = np.array([path.name[:4] for path in paths[:, 0]])
    metrics = compute_link_metrics(true_identities, identities[::WARD_CROPS_PER_TRACKLET], np.ones(len(paths)))
    return metrics["pairwise_f1"]


def measure_ward(directory: Path) -> None:
    """Prints the pairwise F1 over the trials, with and without the one-track-per-camera rule."""
    paths = list_ward_tracklets()
    features = embed_tracklets(MODEL, paths)
    trials = [sample_ward_trial(seed) for seed in range(WARD_TRIAL_COUNT)]
    for flag in (True, False):
        scores = [score_ward_trial(paths[trial], features[trial], flag) for trial in trials]
        print(
            f"WARD, one_track_per_camera {flag}: pairwise F1 {np.mean(scores):.1f} "
            f"({min(scores):.1f} to {max(scores):.1f} over {len(scores)} trials; trial 0: {scores[0]:.1f})"
        )


def measure_training(directory: Path) -> None:
    """Trains tracklets.yaml on WARD's trial 0 without labels, and prints the pairwise F1 of the result."""
    paths = list_ward_tracklets()[sample_ward_trial(0)]
    rows = (
        {"path": str(path.absolute()), "camera": path.name[4:8], "tracklet": str(index)}
        for (index, _), path in np.ndenumerate(paths)
    )
    write_table(directory / "ward.csv", rows)
    overrides = {
        "DATA.ROOT": str(directory / "ward.csv"),
        "ASSIGNER.anchored.one_track_per_camera": True,
        "OUTPUT_DIR": str(directory / "run"),
    }
    start = time.perf_counter()
    run = reid.train("tracklets.yaml", overrides)
    minutes = (time.perf_counter() - start) / 60
    score = score_ward_trial(paths, embed_tracklets(run.output_directory, paths), True)
    print(f"WARD trial 0 after {minutes:.1f} minutes of training without labels: pairwise F1 {score:.1f}")


def score_adl_cutting(directory: Path, piece_frames: int, gap_frames: int) -> list[float]:
    """Cuts each true track of ADL-Rundle-6 into pieces with gaps, and runs `reid crop` and `reid link` on them.

    Returns:
        The IDF1 before linking, after `reid link`, and after `link_tracklets` on the crops' features and frames. Then,
        for the two linkings, the number of boxes that share their frame and identity with another.
    """
    tracks = read_mot_file(get_data_path("ADL-Rundle-6/gt/gt.txt"), [])
    ages = np.concatenate([tracks.frames[track] - tracks.frames[track[0]] for track in group_indices(tracks.ids)])
    pieces, offsets = np.divmod(ages, piece_frames + gap_frames)
    tracks = replace(tracks, ids=100 * tracks.ids + pieces)[offsets < piece_frames]
    write_mot_file(directory / "pieces.txt", tracks)
    video = get_data_path("ADL-Rundle-6/video.mp4")
    for arguments in (
        ("crop", directory / "pieces.txt", "--video", video, "--camera", "adl", "-o", directory),
        ("link", MODEL, directory / "crops.csv", "-o", directory / "links.csv"),
    ):
        time_command(["-m", "reid_toolkit", *map(str, arguments)])

    links = read_link_file(directory / "links.csv")
    crop_pieces = links.tracklets.astype(int)
    frame_identities = link_tracklets(links.features, None, crop_pieces, links.frames)
    scores = [compute_link_metrics(tracks.ids // 100, tracks.ids, np.ones(len(tracks.ids)))["idf1"]]
    collision_counts = []
    for crop_identities in (links.identities.astype(int), frame_identities):
        identity_by_piece = dict(zip(crop_pieces, crop_identities))
        identities = np.array([identity_by_piece.get(piece, -piece) for piece in tracks.ids])
        scores.append(compute_link_metrics(tracks.ids // 100, identities, np.ones(len(identities)))["idf1"])
        collision_counts.append(len(identities) - len(set(zip(tracks.frames, identities))))
    return scores + collision_counts


def measure_adl(directory: Path) -> None:
    """Prints the results of `score_adl_cutting` for each of ADL_CUTTINGS, and their mean."""
    template = (
        "ADL-Rundle-6, {}: IDF1 {:.1f} unlinked, {:.1f} by reid link, {:.1f} by link_tracklets; "
        "{:g} and {:g} boxes share their frame and identity"
    )
    results = []
    for piece_frames, gap_frames in ADL_CUTTINGS:
        cutting_directory = directory / f"{piece_frames}_{gap_frames}"
        cutting_directory.mkdir()
        results.append(score_adl_cutting(cutting_directory, piece_frames, gap_frames))
        print(template.format(f"pieces of {piece_frames} frames, gaps of {gap_frames}", *results[-1]))
    print(template.format("mean", *np.mean(results, 0)))


def measure_scale(directory: Path, tracklet_count: int = 100_000) -> None:
    """Prints the time and the process's peak memory for synthetic 512-d tracklets from 50 cameras, 5 per identity."""
    rng = np.random.default_rng(0)
    true_identities = rng.integers(0, tracklet_count // 5, tracklet_count)
    cameras = rng.integers(0, 50, tracklet_count)
    frames = rng.integers(0, tracklet_count, tracklet_count)
    features = rng.standard_normal((tracklet_count, 512), np.float32)
    features += rng.standard_normal((tracklet_count // 5, 512), np.float32)[true_identities]
    features += rng.standard_normal((50, 512), np.float32)[cameras]
    link_tracklets(features[:100], cameras[:100], np.arange(100))  # compiles the kernels
    start = time.perf_counter()
    cpu_start = time.process_time()
    identities = link_tracklets(features, cameras, np.arange(tracklet_count), frames)
    print(
        f"{tracklet_count:,} tracklets: {time.perf_counter() - start:.1f} s ({time.process_time() - cpu_start:.1f} s "
        f"of CPU), peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB, pairwise F1 "
        f"{compute_link_metrics(true_identities, identities, np.ones(tracklet_count))['pairwise_f1']:.1f}"
    )


def measure_crop(directory: Path) -> None:
    """Prints the time of `reid crop` on ADL-Rundle-6 and of decoding alone, each as a whole process."""
    video = str(get_data_path("ADL-Rundle-6/video.mp4"))
    arguments = ["-m", "reid_toolkit", "crop", str(get_data_path("ADL-Rundle-6/gt/gt.txt")), "--video", video]
    arguments += ["--camera", "adl", "-o", str(directory), "--replace"]
    crop_seconds = min(time_command(arguments).seconds for _ in range(REPEAT_COUNT))
    decode_seconds = min(time_command(["-c", DECODE_SCRIPT, video]).seconds for _ in range(REPEAT_COUNT))
    print(f"reid crop: {crop_seconds:.2f} s; decoding: {decode_seconds:.2f} s; {crop_seconds / decode_seconds:.2f}x")


# `scale` comes first, so that the peak memory is its own.
JOBS = {
    "scale": measure_scale,
    "crop": measure_crop,
    "ward": measure_ward,
    "adl": measure_adl,
    "train": measure_training,
}


def main() -> None:
    """Runs the jobs that the command line names."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tracking", description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=JOBS, help="default: all but train")
    requested = parser.parse_args().jobs or JOBS.keys() - {"train"}
    for name, measure in JOBS.items():
        if name in requested:
            with TemporaryDirectory() as directory:
                measure(Path(directory))


if __name__ == "__main__":
    main()
