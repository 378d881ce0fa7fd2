"""Metadata is in pyproject.toml. This lists the packages, so that configs/ and model_zoo/ ship in the wheel."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["reid_toolkit*"]), "reid_toolkit.configs", "reid_toolkit.model_zoo"],
    package_dir={
        "reid_toolkit": "reid_toolkit",
        "reid_toolkit.configs": "configs",
        "reid_toolkit.model_zoo": "model_zoo",
    },
    package_data={
        "reid_toolkit": ["py.typed", "review/static/*", "viz/templates/*.html"],
        "reid_toolkit.configs": ["*.yaml", "*/*.yaml"],
        "reid_toolkit.model_zoo": ["index.json", "*/*.safetensors", "*/*.md"],
    },
)
