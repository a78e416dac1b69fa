"""A certificate for 127.0.0.1, made as most guides to Kafka's TLS make one."""

import subprocess

_COMMANDS = [
    "req -x509 -newkey rsa:2048 -nodes -subj /CN=authority -keyout ca.key -out ca.pem",
    "req -newkey rsa:2048 -nodes -subj /CN=server -keyout key.pem -out request.pem",
    "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names.cnf -out cert.pem",
]


def write_certificates(folder):
    """Write `ca.pem`, `cert.pem`, `key.pem`, and the last two together as `store.pem`.

    The authority has no key usage extension, which strict verification rejects.
    """
    (folder / "names.cnf").write_text("subjectAltName=IP:127.0.0.1\n")
    for command in _COMMANDS:
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    (folder / "store.pem").write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    return folder
