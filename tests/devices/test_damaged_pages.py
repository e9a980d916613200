"""However a page or a footer is damaged, the decoders stay within their buffers, and end."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from simulated_gpu import SANITIZED, compiled

SCRIPT = Path(__file__).with_name("damaged_pages.py")


def outcomes(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    command = [sys.executable, SCRIPT, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return list(map(int, done.stdout.split()))


def library(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
def test_under_the_address_sanitizer(codec):
    # Here, since the compiler must not run under it.
    for name in ("footers", "headers", "snappy", "zstd", "decode"):
        compiled(name, SANITIZED)
    preloaded = f"{library('libasan.so')} {library('libstdc++.so')}"
    found = outcomes("simulated", "100", codec, LD_PRELOAD=preloaded, ASAN_OPTIONS="detect_leaks=0")
    assert min(found) > 100


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
def test_on_a_gpu(codec):
    assert min(outcomes("cuda:0", "50", codec)) > 0
