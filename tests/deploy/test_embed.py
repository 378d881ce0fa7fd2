import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import make_image, save_image
from PIL import Image

import reid_toolkit
from reid_toolkit.deploy import gallery_update


@pytest.fixture
def embed(reid, trained):
    return lambda *arguments: reid("embed", trained, *arguments, "-o", "gallery.h5")


@pytest.fixture
def read_rows(model):
    """Returns the name, camera, tracklet and modality of each path in gallery.h5."""

    def read():
        entries = reid_toolkit.Gallery(model, "gallery.h5").entries
        return dict(zip(entries.path, zip(entries.name, entries.camera, entries.tracklet, entries.modality)))

    return read


def test_an_interrupted_gallery_resumes(reid, trained, embed, crops, monkeypatch):
    def write_until_interrupted(file, *arguments):
        if len(list(file.parent.glob("*.h5"))) == 2:
            raise KeyboardInterrupt
        write_gallery(file, *arguments)

    write_gallery = gallery_update.write_gallery
    monkeypatch.setattr(gallery_update, "PART_SIZE", 3)
    with monkeypatch.context() as patch:
        patch.setattr(gallery_update, "write_gallery", write_until_interrupted)
        assert reid.run("embed", trained, "crops", "-o", "gallery.h5").status == 130
    assert "Embedded 3 images. gallery.h5 holds 9" in embed("crops").out


def test_a_truncated_image_is_named_and_the_rest_is_saved(reid, trained, embed, search, crops):
    Path(crops[3]).write_bytes(Path(crops[3]).read_bytes()[:200])
    assert crops[3] in reid.error("embed", trained, "crops", "-o", "gallery.h5")
    readable = crops[:3] + crops[4:]
    for gallery in ("gallery.h5", "crops"):
        results = search(*readable, "--gallery", gallery)
        assert [matches[0]["path"] for matches in results] == readable
        assert len(results[0]) == 8
    save_image(crops[3], 3)
    assert "Embedded 1 images. gallery.h5 holds 9" in embed("crops").out


def test_the_gallery_follows_deleted_moved_and_overwritten_images(embed, search, crops, tmp_path):
    other_crops = [str(save_image(tmp_path / f"more/bob/{seed}.png", seed)) for seed in (20, 21)]
    embed("crops")
    embed("more")
    Path(crops[0]).unlink()
    Path(other_crops[0]).unlink()
    save_image(crops[1], 30)
    save_image(other_crops[1], 31)
    moved_path = shutil.move(crops[2], Path(crops[8]).parent)
    assert "Embedded 3 images. gallery.h5 holds 9. Removed 3" in embed("crops").out
    expected = [crops[1], str(moved_path), *crops[3:], other_crops[1]]
    results = search(*expected, "--gallery", "gallery.h5")
    assert [matches[0]["path"] for matches in results] == expected
    assert [matches[0]["similarity"] for matches in results] == pytest.approx([1] * 9, abs=1e-4)
    assert results[1][0]["name"] == "<script>"
    shutil.rmtree("crops")
    shutil.rmtree("more")
    assert "holds 0" in embed().out
    assert search(save_image("query.png"), "--gallery", "gallery.h5") == [[]]


def test_entries_on_unavailable_storage_are_kept_unless_they_moved(embed, read_rows, crops, tmp_path):
    save_image("drive/more/bob/0.png", 20)
    embed("drive/more")
    Path("drive").rename("renamed")
    assert "Kept 1 entries" in embed("crops").err
    assert str(tmp_path / "drive/more/bob/0.png") in read_rows()
    embed("renamed/more")
    assert set(read_rows()) == {*crops, str(tmp_path / "renamed/more/bob/0.png")}


def test_embedding_again_keeps_names_cameras_tracklets_and_modalities(embed, read_rows, crops, crops_csv):
    embed(crops_csv)
    expected = read_rows()
    assert expected[crops[7]] == ("Bob", "hall", "2", "infrared")
    assert expected[crops[4]] == ("", "door", "2", "visible")
    Path("paths.csv").write_text("\n".join(["path", *crops[:8]]))
    assert "Embedded 0 images" in embed("paths.csv").out
    assert "Embedded 1 images" in embed("crops").out
    assert read_rows() == expected | {crops[8]: ("<script>", "", "", "visible")}
    embed("crops", "--modality", "infrared")
    assert "Embedded 0 images" in embed("crops").out
    assert {row[3] for row in read_rows().values()} == {"infrared"}


def test_an_edited_csv_file_renames_clears_and_removes_entries(embed, read_rows, crops, crops_csv):
    embed(crops_csv)
    lines = Path(crops_csv).read_text().replace("Ann", "Anna").replace("Bob", "").splitlines()
    Path(crops_csv).write_text("\n".join(lines[:-1]))
    Path(crops[0]).unlink()
    embed(crops_csv)
    assert [row[0] for row in read_rows().values()] == ["Anna"] * 3 + [""] * 3


def test_remove_takes_an_identity_an_image_or_a_directory(reid, trained, embed, read_rows, crops):
    embed("crops")
    embed("--remove", "ann", "--remove", os.path.relpath(crops[4]))
    assert list(read_rows()) == crops[5:]
    assert "matches no identity" in reid.error("embed", trained, "-o", "gallery.h5", "--remove", "cro")
    embed("--remove", "crops")
    assert not read_rows()


def rewrite_as_version_1(**columns):
    with h5py.File("gallery.h5", "r+") as stored:
        stored.attrs["format_version"] = 1
        del stored.attrs["decoder_version"], stored["camera"], stored["source"]
        for name, values in columns.items():
            stored[name][:] = values


def test_version_1_features_of_16_bit_images_are_refreshed(embed, search, model, crops):
    thermal_path = str(Path(crops[0]).with_name("thermal.png"))
    Image.fromarray(7000 + 8 * np.asarray(make_image(40))[..., 0].astype(np.uint16)).save(thermal_path)
    embed("crops")
    gallery = reid_toolkit.Gallery(model, "gallery.h5")
    features = gallery.get_features()
    features[gallery.entries.path == thermal_path] *= -1
    rewrite_as_version_1(features=features)
    assert search(thermal_path, "--gallery", "gallery.h5")[0][0]["similarity"] > 0.9999
    assert "Embedded 1 images" in embed("crops").out
    assert "Embedded 0 images" in embed("crops").out


def test_version_1_tracklets_are_split_into_camera_and_tracklet(embed, read_rows, crops, crops_csv):
    embed(crops_csv)
    expected = read_rows()
    source = Path(crops_csv).resolve()
    rewrite_as_version_1(tracklet=[f"{row[2]} of camera {row[1]} in {source}" for row in expected.values()])
    assert read_rows() == expected
    embed("crops")
    assert read_rows().items() > expected.items()


def test_embed_replaces_no_other_file(reid, trained, embed, model, crops, crops_csv):
    embed("crops")
    with h5py.File("gallery.h5", "r+") as stored:
        stored.attrs["model"] = "0" * 16
    shutil.copy(trained / "features.h5", ".")
    for output, message in [("gallery.h5", "another model"), ("features.h5", "features.h5"), (crops_csv, crops_csv)]:
        content = Path(output).read_bytes()
        assert message in reid.error("embed", trained, crops_csv, "-o", output)
        with pytest.raises(reid_toolkit.UserError, match=message):
            reid_toolkit.Gallery(model).save(output)
        assert Path(output).read_bytes() == content
    assert "another model" in reid.error("search", trained, crops[0], "--gallery", "gallery.h5")
