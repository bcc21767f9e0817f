"""Run a command in a new network namespace that has only loopback.

python scripts/loopback_only.py [--if-possible] COMMAND...

NVFlare's client looks up its own address by connecting a UDP socket to a private one. In here, that can reach nothing.
"""

import os
import shutil
import socket
import struct
import subprocess
import sys

_SET_FLAGS, _UP = 0x8914, 0x1  # Linux's SIOCSIFFLAGS and IFF_UP


def unshare() -> list[str] | None:
    """Return the command that makes the namespace: as root, or else through a user namespace."""
    commands = [["unshare", "--net"], ["unshare", "--map-root-user", "--net"]] if shutil.which("unshare") else []
    return next((x for x in commands if subprocess.run([*x, "true"], capture_output=True).returncode == 0), None)


def main() -> None:
    flag = sys.argv[1] if sys.argv[1].startswith("--") else None
    command = sys.argv[2 if flag else 1 :]
    if flag == "--inside":
        import fcntl  # Windows has none, and must get as far as the message below

        with socket.socket() as handle:
            fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        os.environ["GRAPHWRIGHT_LOOPBACK_ONLY"] = "1"
    elif prefix := unshare():
        command = [*prefix, sys.executable, __file__, "--inside", *command]
    elif flag != "--if-possible":
        sys.exit("This needs Linux's unshare, and the right to make a network namespace.")
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
