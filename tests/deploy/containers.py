"""Containers as plain processes: the same command, environment, files and probe, moved to loopback and a folder."""

import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from tests.services import Server, free_port
from tests.services.redis import kvrocks_program

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

_ADDRESS = re.compile(r"(?<![\w.-])[a-z0-9][\w.-]*:(\d{4,5})\b")


class Network:
    """Gives each port that the containers name a free one on loopback, whatever host it was named with."""

    def __init__(self, existing=()):
        self.ports = defaultdict(free_port, existing)

    def url(self, port):
        return f"http://127.0.0.1:{self.ports[port]}"

    def move(self, text):
        if re.fullmatch(r"\d{4,5}", text):
            return str(self.ports[int(text)])
        text = _ADDRESS.sub(lambda found: f"127.0.0.1:{self.ports[int(found[1])]}", text)
        text = re.sub(r"(?<=/dev/tcp/127\.0\.0\.1/)\d+", lambda found: str(self.ports[int(found[0])]), text)
        return text.replace("0.0.0.0", "127.0.0.1")


class Container:
    """`files` maps paths in the container to their text; `folders` are its empty, writable mounts."""

    def __init__(self, folder, network, files, folders=()):
        self.folder = folder
        self.network = network
        mounts = {*folders, *(str(Path(path).parent) for path in files)}
        self._mounts = re.compile(rf"(?<![\w/])({'|'.join(map(re.escape, mounts)) or '(?!)'})\b")
        for mount in mounts:
            self.path(mount).mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            self.path(path).write_text(self.move(text))

    def path(self, inside):
        return self.folder / "root" / inside.lstrip("/")

    def move(self, text):
        return self._mounts.sub(lambda found: str(self.path(found[0])), self.network.move(text))

    def probe(self, command):
        done = subprocess.run([self.move(part) for part in command], env={"PATH": PATH}, capture_output=True)
        return done.returncode == 0

    def server(self, command, environment, ready):
        program, *arguments = command
        environment = {name: self.move(value) for name, value in environment.items()}
        path = PATH + os.pathsep + str(Path(kvrocks_program()).parent) if "kvrocks " in " ".join(command) else PATH
        return Server(
            self.folder / "work",
            [shutil.which(program, path=path) or program, *map(self.move, arguments)],
            ready,
            {"PATH": path, **environment},
        )
