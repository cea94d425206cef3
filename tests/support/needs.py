"""Things from outside the project that a test may need."""

import os
import shutil

import pytest


def lacking(what):
    """Skip for want of `what`, except in CI, where a skip would hide a broken set-up."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} (required in CI)")
    pytest.skip(what)


def program(name):
    return shutil.which(name) or lacking(f"{name} is not on PATH")
