SMALL = {
    "DATA.NAME": "synthetic",
    "DATA.synthetic.people": 4,
    "DATA.synthetic.test_people": 2,
    "DATA.synthetic_elsewhere.people": 1,
    "TASK.cyclegan.source": "synthetic_elsewhere",
    "TASK.cyclegan.width": 4,
    "TASK.cyclegan.blocks": 1,
    "TASK.cyclegan.halvings": 2,
    "TASK.cyclegan.pool_size": 3,
    "TASK.dcgan.width": 4,
    "INPUT.SIZE": "32,16",
    "PRECISION": "float32",
    "MODEL.PRETRAINED": False,
    "SOLVER.EPOCHS": 2,
    "SOLVER.STEPS_PER_EPOCH": 2,
    "GENERATE.COUNT": 70,
    "GENERATE.QUALITY_ENCODER": "small_cnn",
    "GENERATE.QUALITY_IMAGES": 8,
}


def make_generate_arguments(name, *overrides, directory="gan"):
    arguments = (str(argument) for pair in SMALL.items() for argument in pair)
    return [
        "generate",
        "--config-file",
        f"gan/{name}.yaml",
        *arguments,
        "OUTPUT_DIR",
        str(directory),
        *map(str, overrides),
    ]
