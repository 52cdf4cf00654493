"""Runs the command in the test's own process."""

import io
import json
import sys
from typing import NamedTuple

from sagafit.cli import main


class Done(NamedTuple):
    code: int
    out: str
    err: str


class Command:
    """Runs the command in this process, in a folder of its own."""

    def __init__(self, capture, monkeypatch):
        self.capture, self.monkeypatch = capture, monkeypatch

    def __call__(self, *arguments, stdin=b""):
        pipe = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)))
        self.monkeypatch.setattr(sys, "stdin", pipe)
        code = main([str(argument) for argument in arguments])
        out, err = self.capture.readouterr()
        self.raw = out
        return Done(code, out.decode(errors="replace"), err.decode())

    def json(self, *arguments, **more):
        done = self(*arguments, "--json", **more)
        assert done.code == 0, done.err
        return json.loads(done.out)

    def error(self, *arguments, **more):
        done = self(*arguments, **more)
        assert (done.code, done.out) == (2, "")
        return done.err
