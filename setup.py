"""Maps three top-level folders into the one `headwater` package. The metadata is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = {
    "headwater": "headwater",
    "headwater.components": "components",
    "headwater.pipelines": "pipelines",
}

setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(f"{package}.{child}" for package, folder in FOLDERS.items() for child in find_packages(folder)),
    ],
    package_data={
        "headwater": ["py.typed"],
        "headwater.cli": ["rides/*/*.csv"],
        "headwater.pipelines": ["*.yaml"],
        "headwater.tools.reporting": ["templates/*"],
    },
)
