import shutil

import pytest

from reid_toolkit.tracking.synthetic_video import write_synthetic_videos
from reid_toolkit.workflows.crop import crop_tracks


@pytest.fixture(scope="session")
def video_directory(tmp_path_factory):
    """Eight identities in the videos door.mp4 and hall.mp4, with their tracks, truth.csv, and crops/ of both."""
    directory = tmp_path_factory.mktemp("videos")
    write_synthetic_videos(directory, ["door", "hall"], identity_count=8)
    for camera in ("door", "hall"):
        crop_tracks(directory / f"{camera}.txt", directory / f"{camera}.mp4", camera, directory / "crops", 4)
    return directory


@pytest.fixture
def videos(video_directory, working_directory):
    shutil.copytree(video_directory, ".", dirs_exist_ok=True)
