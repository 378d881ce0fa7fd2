import csv
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reid_toolkit.errors import UserError
from reid_toolkit.tracking.tracks import read_mot_file

pytestmark = pytest.mark.usefixtures("videos")


def read_rows(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def load_pixels(path):
    with Image.open(path) as image:
        return np.asarray(image, float)


def decode_video(file):
    with av.open(file) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def read_tree(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def load_boxes():
    return np.loadtxt("door.txt", delimiter=",")[:, :6].astype(int).tolist()


def make_arguments(tracks="tracks.txt", video="door.mp4", camera="door", output="output"):
    return "crop", tracks, "--video", video, "--camera", camera, "-o", output, "--crops-per-track", 4


def assert_crops_match_frames(directory, frames, boxes, first_frame=1):
    box_by_key = {(frame, track_id): box for frame, track_id, *box in boxes}
    rows = [row for row in read_rows(f"{directory}/crops.csv") if row["camera"] == "door"]
    assert len(rows) == 4 * 8
    for row in rows:
        index = int(row["frame"]) - first_frame
        left, top, width, height = box_by_key[index + 1, int(row["tracklet"])]
        expected = frames[index][top - 1 : top - 1 + height, left - 1 : left - 1 + width]
        assert np.abs(load_pixels(Path(directory, row["path"])) - expected).mean() < 3  # one pixel off gives over 5


def test_crops_equal_the_boxes_of_the_decoded_frames():
    assert_crops_match_frames("crops", decode_video("door.mp4"), load_boxes())
    assert [row["camera"] for row in read_rows("crops/crops.csv")] == ["door"] * 32 + ["hall"] * 32


@pytest.mark.parametrize(
    ("header", "row_format", "skipped_rows"),
    [
        ("", "{},{},{},{},{},{}\n", ""),
        ("", "{} {} {} {} {} {} 0.9 -1 -1 -1\n", "3 -1 9 9 50 90 0.9 -1 -1 -1"),
        ("", "{},{},{},{},{},{},1,4.1,2,0\n", "3,77,9,9,50,90,0,3,3,0"),
        ("", "{},{},{},{},{},{},1,1,1.0\n", "3,77,9,9,50,90,0,1,1\n3,78,9,9,50,90,1,7,1"),
        ("", "{},{},{},{},{},{},1,0,0.8\n", "3,77,9,9,50,90,1,1,0.8"),
        ("", "{},{},{},{},{},{},0.8,0,-1\n", "3,77,9,9,50,90,0.8,2,4"),
        ("\ufeffframe;id;x;y;w;h\r\n", "{};{};{},0;{},0;{};{}\r\n\r\n", ""),
        ("", "{0},{1},{2},{3},{4},{5}\n{0},{1},{2},{3},{4},{5}\n", ""),
    ],
    ids=["minimal", "results", "mot15", "mot17", "boxmot12", "boxmot17", "spreadsheet", "repeated"],
)
def test_every_mot_variant_gives_the_same_crops(reid, header, row_format, skipped_rows):
    text = header + "".join(row_format.format(*box) for box in load_boxes()) + skipped_rows
    Path("tracks.txt").write_bytes(text.encode())
    outcome = reid(*make_arguments())
    assert ("Skipped" in outcome.err) == bool(skipped_rows or "{0}" in row_format)
    assert read_rows("output/crops.csv") == read_rows("crops/crops.csv")[:32]
    assert np.loadtxt("output/door/tracks.txt", delimiter=",")[:, :6].tolist() == load_boxes()


@pytest.mark.parametrize("confidence", ["", " 0.9"])
def test_ultralytics_labels_give_the_same_crops(reid, confidence):
    Path("track/labels").mkdir(parents=True)
    for frame, track_id, left, top, width, height in load_boxes():
        box = np.array([left - 1 + width / 2, top - 1 + height / 2, width, height]) / (480, 288, 480, 288)
        with Path(f"track/labels/door2_{frame}.txt").open("a") as stream:
            stream.write(
                "0 {:g} {:g} {:g} {:g}".format(*box) + f"{confidence} {track_id}\n0 0.9 0.9 0.1 0.1{confidence}\n"
            )
    assert "no track ID" in reid(*make_arguments("track")).err
    assert_crops_match_frames("output", decode_video("door.mp4"), load_boxes())


def test_zero_based_tracks_and_an_unpadded_frame_directory(reid):
    frames = decode_video("door.mp4")
    Path("sequence/img1").mkdir(parents=True)
    for index, pixels in enumerate(frames):
        Image.fromarray(pixels).save(f"sequence/img1/frame_{index}.bmp")
    np.savetxt("tracks.txt", np.array(load_boxes()) - (1, 0, 0, 0, 0, 0), delimiter=",")
    reid(*make_arguments(video="sequence"))
    assert_crops_match_frames("output", frames, load_boxes(), first_frame=0)


def test_rotated_video_without_a_frame_count(reid):
    frames = decode_video("door.mp4")
    with av.open("rotated.mkv", "w") as container:
        stream = container.add_stream("rawvideo", 8, width=288, height=480, pix_fmt="yuv420p")
        stream.set_display_rotation(90)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.rot90(pixels, -1).copy())))
    reid(*make_arguments("door.txt", "rotated.mkv"))
    assert_crops_match_frames("output", [np.rot90(pixels) for pixels in decode_video("rotated.mkv")], load_boxes())

    before = read_tree("output")
    Path("tracks.txt").write_text("1,1,5,5,50,90\n45,1,5,5,50,90")
    assert "only 44 frames" in reid.error(*make_arguments(video="rotated.mkv", camera="hall"))
    assert read_tree("output") == before


def test_selection_clips_drops_spreads_and_avoids_occlusion(reid):
    lines = [f"{frame},1,-9,101,60,120" for frame in range(1, 41)]
    lines += [f"{frame},2,1,111,60,120" for frame in range(1, 41) if frame % 10 != 7]  # in front of track 1
    Path("tracks.txt").write_text("\n".join([*lines, "1,3,300,9,4,9", "2,3,300,9,0,90", "3,3,481,9,50,90"]))
    messages = reid(*make_arguments()).err
    assert "Skipped 3 boxes" in messages
    assert "Skipped 1 tracks" in messages
    rows = read_rows("output/crops.csv")
    assert [int(row["frame"]) for row in rows if row["tracklet"] == "1"] == [7, 17, 27, 37]
    assert [(int(row["frame"]) - 1) // 10 for row in rows if row["tracklet"] == "2"] == [0, 1, 2, 3]
    assert load_pixels(Path("output", rows[0]["path"])).shape == (120, 50, 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "no boxes"),
        ("1,-1,5,5,50,90,0.9,-1,-1,-1", "no track IDs"),
        ("1,1,5,5,50,90\n99,1,5,5,50,90", "only 44 frames"),
        ("1,1,1500,700,50,90", "480 x 288"),
        ("1,1,0.5,0.5,0.1,0.2", "in pixels"),
        ("1,1,5,5,50,90\n2,1,5,nan,50,90", "line 2"),
        ("1,1,5,5,50,90\n2,1,5,5,50,90\n1,1,6,5,50,90", "lines 1 and 3"),
        ("frame,id,x1,y1,x2,y2\n1,1,5,5,50,90", "header"),
        ("1,1,,5,50,90,1", "line 1"),
        ('"1,200",1,5,5,50,90', "line 1"),
        ("0 0.5 0.5 0.1 0.2 3", "ultralytics"),
    ],
)
def test_tracks_that_do_not_fit_get_one_error_and_no_output(reid, text, expected):
    Path("tracks.txt").write_text(text)
    assert expected in reid.error(*make_arguments())
    assert not Path("output").exists()


def test_wrong_videos_get_one_error(reid):
    assert "Cannot decode" in reid.error(*make_arguments("door.txt", "truth.csv"))
    assert "There is no video" in reid.error(*make_arguments("door.txt", "absent.mp4"))
    Path("gt").mkdir()
    Path("door.txt").rename("gt/gt.txt")
    Path("seqinfo.ini").write_text("[Sequence]\nimWidth=240\nimHeight=144\n")
    assert "240 x 144" in reid.error(*make_arguments("gt/gt.txt"))


def test_adding_a_camera_keeps_the_users_edits(reid):
    lines = Path("crops/crops.csv").read_text("utf-8-sig").splitlines()
    Path("crops/crops.csv").write_text("\n".join([f"{lines[0]},identity", *(f"{line},007" for line in lines[1:])]))
    assert "--replace" in reid.error(*make_arguments("door.txt", output="crops"))
    reid(*make_arguments("door.txt", camera="../up", output="crops"))
    reid(*make_arguments("door.txt", output="crops"), "--replace")
    rows = read_rows("crops/crops.csv")
    assert {(row["camera"], row["identity"]) for row in rows} == {("hall", "007"), ("../up", ""), ("door", "")}
    assert sorted(Path("crops", row["path"]) for row in rows) == sorted(Path("crops").glob("*/*.jpg"))
    assert "delete the input" in reid.error(*make_arguments("crops/door/tracks.txt", output="crops"), "--replace")


def test_mutated_track_files_give_tracks_or_a_user_error():
    content = Path("door.txt").read_bytes()[:300]

    @given(st.integers(0, 300), st.integers(0, 300), st.text("0123456789,;.-e \t\nnaf", max_size=6).map(str.encode))
    def check_mutation(start, length, insertion):
        Path("tracks.txt").write_bytes(content[:start] + insertion + content[start + length :])
        with suppress(UserError):
            tracks = read_mot_file(Path("tracks.txt"), [])
            assert np.isfinite(tracks.boxes).all()
            assert len(set(zip(tracks.frames, tracks.ids))) == len(tracks) > 0

    check_mutation()
