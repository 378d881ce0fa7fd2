"""The reader of users' CSV files."""

import csv
import io
import zipfile
from pathlib import Path

import pytest
from helpers import save_image
from helpers.own_data import CUSTOM_DATA_OVERRIDES, read_custom
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reid_toolkit import UserError
from reid_toolkit.data.manifest import read_manifest
from reid_toolkit.storage.table import read_table, write_table

CLEAN = """path,identity,camera
my crops/0.png,007,door
my crops/1.png,7,hall
my crops/2.png,"Ng, Zoë",door
my crops/3.png,,
"""
ALL_COLUMNS = b"""path,identity,camera,modality,tracklet,frame,split,guess,confidence,accepted,different_from
my crops/0.png,ann,1,rgb,1,10,train,,,,
my crops/1.png,,1,rgb,2,11,,ann,0.5,no,my crops/2.png
my crops/2.png,"b, c",2,ir,1,12.0,,"b, c",0.9,x,
my crops/3.png,dan,1,,3,-1,query,,,,
my crops/4.png,dan,2,,,,gallery,,,,
my crops/5.png,eve,2,,,,held_out,,,,
"""
share_directory = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def crops(tmp_path):
    return [str(save_image(tmp_path / f"my crops/{index}.png", index)) for index in range(8)]


def read_csv(content, **options):
    Path("crops.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_custom("crops.csv", **options)


def read_cells(header, *lines):
    """Reads a CSV file in which line i has the path of image i, followed by the cells `lines[i]`."""
    return read_csv(f"path,{header}\n" + "".join(f"my crops/{index}.png,{line}\n" for index, line in enumerate(lines)))


def make_workbook():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return content.getvalue()


EQUIVALENT_FILES = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n\r\n").replace("/", "\\"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "title": "My crops, March\n\n" + CLEAN + ",,\n",
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace('"Ng; Zoë"', "Ng, Zoë"),
    "excel unicode text": CLEAN.replace(",", "\t").replace('"Ng\t Zoë"', "Ng, Zoë").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "other order": "Note, CAMERA ,Identity,Path,\nx, door,007 ,my crops/0.png\n,hall,7,./my crops/1.png,\n"
    ',door, "Ng, Zoë",my crops/2.png\n,,,my crops/3.png',
    "pasted": CLEAN.replace("Ng, Zoë", "Ng,\xa0Zoe\u0308").replace("007", "\uff10\uff10\uff17"),
    "torchreid columns": CLEAN.replace("path,identity,camera", "img_path,pid,camid"),
    "spreadsheet columns": CLEAN.replace("path,identity,camera", "File name,Person ID,Camera ID"),
}


@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_csv_gives_the_same_samples_however_it_was_saved(content, crops):
    train = read_csv(content).train
    assert train.image.tolist() == crops[:4]
    assert train.identity.tolist() == ["007", "7", "Ng, Zoë", ""]
    assert train.camera.tolist() == [1, 2, 1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("where,identity\na,b", "no header with a column 'path'"),
        ("path\n", "no rows"),
        ("path,identity\nmy crops/0.png,Ng, Zoë", "line 2: more cells"),
        ('path,identity\nmy crops/0.png,"a\nmy crops/1.png,b', "stray quotation mark"),
        ("path\nmy crops/0.png\nmissing.png", "line 3: 'missing.png'"),
        ("path,modality\nmy crops/0.png,infra", "line 2: Unknown modality 'infra'. Did you mean infrared"),
        ("path,split\nmy crops/0.png,fold 1", "line 2: Unknown split"),
        ("path,split\nmy crops/0.png,query", "both query and gallery"),
        ("path,frame\nmy crops/0.png,1.5", "line 2: frame must be a non-negative integer, got '1.5'"),
        ("path,frame\nmy crops/0.png,1.000", "got '1.000'"),
        ("path,identity\nmy crops/0.png," + "a" * 300, "line 2: the identity has 300 characters"),
        (
            "path,identity,tracklet\nmy crops/0.png,a,t\nmy crops/1.png,b,t",
            "tracklet t is 'a' at .* line 2 and 'b' at .* line 3",
        ),
        ("path,identity\nmy crops/0.png,a\nmy crops/0.png,b", "only one identity"),
        (CLEAN.encode("cp1252"), "line 4: byte 0xEB is invalid UTF-8.*Windows-1252.*'CSV UTF-8'"),
        (make_workbook(), "is a workbook"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_invalid_csv_error_names_the_cause(content, message):
    with pytest.raises(UserError, match=message):
        read_csv(content)


def test_standard_column_takes_precedence_over_its_alias():
    assert read_cells("label,identity", "person,ann").train.identity.tolist() == ["ann"]


def test_label_propagates_along_its_tracklet_within_one_camera():
    train = read_cells("identity,camera,tracklet", ",1,t", "ann,1,t", ",2,t", ",1,").train
    assert train.identity.tolist() == ["ann", "ann", "", ""]


def test_tracklet_number_in_both_modalities_is_two_tracklets():
    train = read_cells("identity,modality,tracklet", "ann,rgb,1", ",rgb,1", ",ir,1", ",ir,1").train
    assert train.identity.tolist() == ["ann", "ann", "", ""]
    assert train.index_tracklets()[1].tolist() == [0, 0, 1, 1]


def test_tracklet_and_frame_numbers_restart_in_each_video_of_a_camera():
    rows = "ann,1,mon.mp4,7,0", ",1,mon.mp4,7,1", ",1,tue.mp4,7,0", ",1,tue.mp4,8,0"
    train = read_cells("identity,camera,video,tracklet,frame", *rows).train
    assert train.identity.tolist() == ["ann", "ann", "", ""]
    assert len(set(train.tracklet)) == 3
    assert train.frame[2] == train.frame[3] > train.frame[1]


@pytest.mark.parametrize("placeholder", ["-1", "-1.0", "NaN", "nan", "None", "NULL", "#N/A", "NA", "Unknown", "?"])
def test_placeholders_mean_unknown_in_every_column(placeholder):
    unknown = ",".join([placeholder] * 4)
    train = read_cells("identity,camera,tracklet,frame", f"Nan,1,{placeholder},3", unknown, unknown).train
    assert train.identity.tolist() == ["Nan", "", ""]
    assert train.tracklet.tolist() == ["", "", ""]
    assert train.camera.tolist() == [1, 0, 0]
    assert train.frame.tolist() == [3, -1, -1]


def test_integer_written_as_a_float_is_merged_and_reported(reid):
    dataset = read_cells("identity", "7", "7.0", "007", "1.1", "1.10")
    assert dataset.train.identity.tolist() == ["7", "7", "007", "1.1", "1.10"]
    assert "'7.0' as '7'" in reid("data", *CUSTOM_DATA_OVERRIDES, "crops.csv").out


def test_names_that_differ_only_in_case_or_a_final_period_are_reported():
    notes = " ".join(read_cells("identity,camera", "ann,door", "Ann,door.").notes)
    assert "'Ann' and 'ann'" in notes
    assert "'door' and 'door.'" in notes


def test_oversized_identity_is_reported_as_a_possible_placeholder():
    lines = [f"{save_image(f'more/{index}.png', index)},{max(0, index - 40)}\n" for index in range(45)]
    assert "The identity '0' has 41 images" in " ".join(read_csv("path,identity\n" + "".join(lines)).notes)


def test_junk_in_a_gallery_is_ignored_and_an_unlabeled_image_is_a_distractor(crops):
    dataset = read_cells("identity,split", "a,query", "a,gallery", "-1,gallery", ",gallery")
    assert dataset.evaluation_splits[0].galleries[0].image.tolist() == [crops[1], crops[3]]


def test_appended_row_labels_an_image_that_is_already_listed():
    lines = "my crops/0.png,,door,t", "my crops/1.png,,door,t", "my crops/2.png,,hall,", "my crops/0.png,ann,,"
    train = read_csv("path,identity,camera,tracklet\n" + "\n".join(lines)).train
    assert train.identity.tolist() == ["ann", "ann", ""]
    assert train.camera.tolist() == [1, 1, 2]


def test_given_label_overrides_an_accepted_guess_in_its_tracklet():
    dataset = read_cells("identity,tracklet,guess,accepted", "ann,t,,", ",t,bob,x", ",u,bob,x", ",u,bob,")
    assert dataset.train.identity.tolist() == ["ann", "ann", "bob", "bob"]
    assert dataset.has_input_label.tolist() == [True, True, False, False]


@st.composite
def mutate(draw, content):
    """Truncates `content`, or replaces some of its spans."""
    tokens = st.sampled_from([b",", b";", b"\t", b'"', b"\n", b"\r", b"\0", b"-1", b"|", b"'=", b"path", b"9" * 30])
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(content)))
        stop = start + draw(st.sampled_from([0, 1, 5, len(content)]))
        content = content[:start] + draw(tokens | st.binary(max_size=3)) + content[stop:]
    return content


@share_directory
@given(mutate(ALL_COLUMNS) | mutate(ALL_COLUMNS.decode().encode("utf-16")))
def test_mutated_csv_gives_existing_images_or_a_user_error(crops, content):
    try:
        dataset = read_csv(content)
    except UserError as error:
        message = str(error)
    else:
        message = "crops.csv"
        assert set(dataset.train.image) <= set(crops) - set(dataset.test_paths)
    assert "crops.csv" in message


names = st.text(",;\t\"'=+-@|\\a0ë李😀").map(str.strip)


@share_directory
@given(st.lists(names, min_size=1, max_size=8), st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-16"]))
def test_cells_survive_any_delimiter_and_encoding_and_a_rewrite(crops, notes, delimiter, encoding):
    notes = [f"x{note}" for note in notes]
    with Path("crops.csv").open("w", encoding=encoding, newline="") as opened:
        csv.writer(opened, delimiter=delimiter).writerows([("note", "path"), *zip(notes, crops)])
    assert [row["note"] for row in read_manifest(Path("crops.csv")).rows] == notes
    rows = [{"path": path, "note": note[1:]} for path, note in zip(crops, notes)]
    write_table(Path("copy.csv"), rows)
    assert read_table(Path("copy.csv")).rows == rows
