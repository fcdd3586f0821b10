"""The compiled modules. Each has a twin in Python, for an install without a compiler. All else is in pyproject.toml."""

from glob import glob
from tempfile import TemporaryDirectory

from setuptools import Extension, setup

SOURCES = {
    "gateway.dialects._entry_ends": "gateway/dialects/_entry_ends.c",
    "policies.injection._native": "policies/injection/native/*.c",
}

# setuptools would pack whatever an earlier build left in its folder, files that have since been deleted too.
with TemporaryDirectory() as folder:
    setup(
        ext_modules=[
            Extension(name, sorted(glob(files)), depends=glob(files[:-1] + "h"), py_limited_api=True, optional=True)
            for name, files in SOURCES.items()
        ],
        options={"build": {"build_base": folder}, "bdist_wheel": {"py_limited_api": "cp311"}},
    )
