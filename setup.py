"""The one compiled module. All else about the package is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

native = Extension(
    "policies.injection._native",
    sources=sorted(glob("policies/injection/native/*.c")),
    depends=glob("policies/injection/native/*.h"),
    py_limited_api=True,
    optional=True,  # without a compiler, NumPy does the same work
)
setup(ext_modules=[native], options={"bdist_wheel": {"py_limited_api": "cp311"}})
