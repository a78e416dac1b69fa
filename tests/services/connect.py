"""Kafka Connect with Debezium's connector for PostgreSQL, run from the jars that `connect-pom.xml` names."""

import json
from collections.abc import Mapping
from pathlib import Path

from tests.services.kafka import QUICK_START, classpath
from tests.services.process import Server, free_port, program
from tests.services.web import answers

_POM = Path(__file__).with_name("connect-pom.xml")


class Connect(Server):
    """A standalone worker that runs `connectors`, each given by its name and configuration."""

    def __init__(self, folder: Path, bootstrap: str, connectors: Mapping[str, Mapping[str, str]]) -> None:
        url = f"http://127.0.0.1:{free_port()}"
        properties = {
            "bootstrap.servers": bootstrap,
            "listeners": url,
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "offset.storage.file.filename": "offsets",
            "plugin.discovery": "service_load",  # The default scans every class, which is slow.
        }
        files = {"worker.properties": "".join(f"{key}={value}\n" for key, value in properties.items())}
        files |= {f"{name}.json": json.dumps({"name": name, "config": config}) for name, config in connectors.items()}
        java = [program("java"), *QUICK_START, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command = [*java, "-cp", classpath("connect", _POM), "org.apache.kafka.connect.cli.ConnectStandalone", *files]
        super().__init__(folder, command, lambda: all(answers(f"{url}/connectors/{name}") for name in connectors))
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        self.kill()
        if error:
            error.add_note(f"{self.log} ends:\n{self.log.read_text(errors='replace')[-3000:]}")
