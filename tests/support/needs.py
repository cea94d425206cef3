"""Things from outside the project that a test may need."""

import os
import shutil
import subprocess

import pytest


def lacking(what):
    """Skip for want of `what`, except in CI, where a skip would hide a broken set-up."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} (required in CI)")
    pytest.skip(what)


def program(name):
    return shutil.which(name) or lacking(f"{name} is not on PATH")


def isolated(*command):
    """`command` in a network namespace of its own that has only loopback. Nothing that it starts outlives it."""
    unshare = [program("unshare"), "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        lacking("this user may not make namespaces")
    return [*unshare, "sh", "-c", f'{program("ip")} link set lo up && "$@"', "sh", *map(str, command)]
