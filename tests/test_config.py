import subprocess
import sys
from pathlib import Path

import pytest

from reid_toolkit import UserError
from reid_toolkit.config import dump_yaml, flatten_config, get_option, load_config
from reid_toolkit.foreign_keys import EQUIVALENTS, VALUE_BY_FOREIGN_VALUE
from reid_toolkit.options import read_options
from reid_toolkit.workflows.configure import load_testing_config, load_training_config


def load_config_text(text, *overrides, name="config.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(name, overrides)


def test_defaults_then_base_then_file_then_command_line():
    Path("base.yaml").write_text("SEED: 1\nSOLVER: {EPOCHS: 1, LR: 1}")
    config = load_config_text("_BASE_: base.yaml\nSEED: 2\nSOLVER: {EPOCHS: 2}", "SEED", "3")
    assert (config.SEED, config.SOLVER.EPOCHS, config.SOLVER.LR, config.DEVICE) == (3, 2, 1.0, "auto")


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("DATA.LABELED_RATIO", "1", 1.0),
        ("TEST.MIRROR", "false", False),
        ("TEST.MIRROR", "TRUE", True),
        ("OUTPUT_DIR", "2024", "2024"),
        ("OUTPUT_DIR", "007", "007"),
        ("DATA.SPLIT_FILE", "0,1", "0,1"),
        ("SOLVER.LR", "1e-4", 0.0001),
        ("INPUT.SIZE", "[64, 32]", (64, 32)),
        ("INPUT.SIZE", "(64,32)", (64, 32)),
        ("LOSS.NAMES", "triplet", ("triplet",)),
        ("LOSS.triplet.margin", "null", None),
        ("ASSIGNER.NAME", "none", "none"),
    ],
)
def test_values_take_their_declared_type_and_survive_saving(key, text, value):
    for config in (load_config(None, [key, text]), load_config_text(f"{key}: {text}")):
        actual = dict(flatten_config(config))[key]
        assert (actual, type(actual)) == (value, type(value))
        assert load_config_text(dump_yaml(config)) == config


def test_a_file_from_a_windows_editor_gives_the_same_config():
    Path("bases").mkdir()
    Path("bases/one.yaml").write_text("SEED: 4")
    clean = load_config_text("_BASE_: bases/one.yaml\nDATA:\n  SPLIT_FILE: é x\n")
    assert load_config_text("\ufeff_BASE_: bases\\one.yaml\r\n\r\nDATA:\r\n  SPLIT_FILE: é x  \r\nMODEL:\r\n") == clean


def test_no_break_spaces_give_the_same_config():
    assert load_config_text("SOLVER:\n\xa0\xa0EPOCHS:\xa07\n  LR: 1") == load_config_text("SOLVER: {EPOCHS: 7, LR: 1}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SOLVER: {EPOCS: 1}", "SOLVER.EPOCS'. Did you mean SOLVER.EPOCHS"),
        ("solver: {epochs: 1}", "Did you mean SOLVER.EPOCHS"),
        ("ASSIGNER: {NAME: dpsi}", "Did you mean dpis"),
        ("ASSIGNER: {dpis: {epz: 1}}", "Did you mean ASSIGNER.dpis.eps"),
        ("LOSS: {NAMES: [tripplet]}", "Did you mean triplet"),
        ("DATA: {NAME: market}", "Did you mean market"),
        ("TASK: {NAME: re-id}", "Did you mean reid"),
        ("MODEL: {POOLING: gemm}", "Did you mean gem"),
        ("SOLVER: {WARMUP_SHARE: 2000}", "SOLVER.WARMUP_SHARE must be a float in \\[0, 1\\], got 2000."),
        ("DATA: {LABELED_RATIO: 10}", "must be a float in"),
        ("SOLVER: {EPOCHS: 1.5}", "must be an integer, got 1.5"),
        ("SOLVER: {EPOCHS: 0}", "must be an integer >= 1, got 0"),
        ("SOLVER: {LR: 0}", "must be a float > 0, got 0"),
        ("SOLVER: {IMS_PER_BATCH: 64, BASE_LR: 1}", "(?s)use SAMPLER.BATCH_SIZE.*SOLVER.BASE_LR: use SOLVER.LR"),
        ("MODEL: {LOSSES: {TRI: {MARGIN: 0.3}}}", "use LOSS.triplet.margin"),
        ("MODEL: {BACKBONE: {NAME: build_resnet_backbone}}", "use MODEL.BACKBONE"),
        ("MODEL: {NECK: BNNeck}", "use MODEL.NECK batch_norm"),
        ("train: {max_epoch: 60}", "use SOLVER.EPOCHS"),
        ("DATA: {ROOT: crops}", "DATA.NAME is synthetic, which reads no files"),
        ("_BASE_: demo.yaml\nDATA: {ROOT: crops.csv}", "Set DATA.NAME custom"),
        ("SOLVER: {LR: nan}", "finite"),
        ("INPUT: {SIZE: [64]}", "takes 2 values"),
        ("SEED: 1\nSEED: 2", "line 2: SEED is given twice"),
        ("DATA:\n\tNAME: x", "line 2"),
        ("- SEED", "KEY: VALUE"),
        ("_BASE_: config.yaml", "cycle"),
        ("_BASE_: demoo.yaml", "Did you mean demo.yaml"),
        ("A: " + "[" * 5000, "config.yaml"),
        ("A: &a {B: *a}", "config.yaml"),
        ("#" * 2**21, "over 1 MiB"),
        ("SEED: 1".encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_their_cause(text, message):
    with pytest.raises(UserError, match=message):
        load_config_text(text)


def test_options_of_an_unselected_component_are_kept():
    config = load_config("sysu_mm01/dpis_uni.yaml", ["ASSIGNER.NAME", "cluster"])
    assert (config.ASSIGNER.cluster.k1, config.ASSIGNER.dpis.networks) == (30, 2)


def test_a_csv_root_without_a_dataset_name_is_the_users_data(trained):
    assert load_config(None, ["DATA.ROOT", "crops.csv"]).DATA.NAME == "custom"
    assert load_testing_config(None, {"MODEL.WEIGHTS": trained, "DATA.ROOT": "crops.csv"}).DATA.NAME == "custom"


def test_stored_settings_enter_at_the_layer_that_names_the_weights(trained):
    Path("base.yaml").write_text("INPUT: {SIZE: [64, 32]}")
    Path("inherited.yaml").write_text(f"_BASE_: base.yaml\nMODEL: {{WEIGHTS: {trained}}}")
    Path("beside.yaml").write_text(f"INPUT: {{SIZE: [64, 32]}}\nMODEL: {{WEIGHTS: {trained}}}")
    assert load_training_config("base.yaml", {"MODEL.WEIGHTS": trained}).INPUT.SIZE == (32, 16)
    assert load_training_config("inherited.yaml", {}).INPUT.SIZE == (32, 16)
    assert load_training_config("inherited.yaml", {"INPUT.SIZE": "48,24"}).INPUT.SIZE == (48, 24)
    config = load_training_config("beside.yaml", {})
    assert (config.INPUT.SIZE, config.MODEL.BACKBONE) == ((64, 32), "small_cnn")


def test_every_hint_for_another_toolkit_names_a_valid_setting():
    for equivalent in EQUIVALENTS:
        if equivalent.key:
            load_config(None, {equivalent.key: get_option(equivalent.key).default})
    for key, values in VALUE_BY_FOREIGN_VALUE.items():
        for value in values.values():
            load_config(None, {key: value})


def test_option_help_comes_from_the_docstrings_of_a_class_and_its_bases():
    class Base:
        """Summary.

        Args:
            margin (float): In units of cosine distance;
                example: 0.3.
            scale: Replaced below.

        Returns:
            steps: Not an argument.
        """

    class Derived(Base):
        def __init__(self, margin=0.3, scale=1, steps=2):
            """Args follow.

            Args:
                scale: Multiplies the logits.
            """

    assert {name: option.help for name, option in read_options(Derived).items()} == {
        "margin": "In units of cosine distance; example: 0.3.",
        "scale": "Multiplies the logits.",
        "steps": "",
    }


def test_odd_overrides_are_explained(reid):
    assert "SEED 3" in reid.error("train", "SEED=3")
    assert "pairs" in reid.error("train", "SEED")
    assert "Did you mean train" in reid.error("trian")


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "--help"], ["train", "SOLVR.LR", "1"], ["train", "DATA.NAME", "x"]]
)
def test_help_and_config_errors_do_not_import_torch(arguments):
    script = (
        f"import sys\nfrom reid_toolkit.cli import main\ntry: main({arguments})\nfinally: print('torch' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout.endswith("False\n")
    assert "Traceback" not in process.stderr
