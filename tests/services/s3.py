"""SeaweedFS, from conda-forge, as an S3 server with one bucket."""

import json
from pathlib import Path

from pyarrow import fs

from tests.services.process import Server, free_port
from tests.services.tools import tool
from tests.services.web import answers


class S3(Server):
    """Clients must be given `endpoint` and the keys, so that none of them looks for AWS."""

    bucket, access_key, secret_key = "ledgers", "archiver", "a-secret-for-the-archive"

    def __init__(self, folder: Path) -> None:
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.{kind}": free_port() for part in parts for kind in ("port", "port.grpc")}
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": ".", "s3": "true", "s3.config": "s3.json"}
        options |= {"master.telemetry": "false", "master.peers": "none", "master.volumeSizeLimitMB": 64}
        options |= {"s3.port.iceberg": 0, "volume.max": 100, "volume.minFreeSpace": 0}
        options |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
        command = [tool("weed", ("seaweedfs=4.18",)), "server", *(f"-{key}={value}" for key, value in options.items())]
        super().__init__(folder, command, self._has_bucket)
        keys = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "archiver", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.files = fs.S3FileSystem(
            access_key=self.access_key,
            secret_key=self.secret_key,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def _has_bucket(self) -> bool:
        if not answers(f"{self.endpoint}/healthz"):
            return False
        self.files.create_dir(self.bucket)
        return True

    def settings(self, folder: str) -> str:
        """The keys of `[archive]` for a folder in the bucket."""
        return (
            f'location = "s3://{self.bucket}/{folder}"\nendpoint = "{self.endpoint}"\n'
            f'access_key_id = "{self.access_key}"\nsecret_access_key = "{self.secret_key}"\n'
        )
