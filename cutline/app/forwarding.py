"""Tell a request that a proxy has passed on from one that this machine's user has made.

Both come from the loopback address, and nginx by default adds no header and gives its own `Host`.
"""

import os
import socket
import struct
import sys

from starlette.requests import Request

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-")
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_UID_OFFSET = 80  # in the reply: a header of 16 bytes, and then inet_diag_msg


def is_forwarded(request: Request) -> bool:
    """Whether it has a proxy's header, nginx's HTTP/1.0, or comes from another user's process."""
    scope = request.scope
    if scope["http_version"] == "1.0" or any(n.startswith(_PROXY_HEADERS) for n in request.headers):
        return True
    # Root can read the pictures anyway, and runs the relay through which Windows reaches WSL.
    user = _peer_user(scope["client"], scope["server"])
    return user is not None and user not in (0, os.geteuid())


def _peer_user(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """The user id that owns the client's socket. Only Linux tells, through sock_diag(7)."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    try:
        hosts = [socket.inet_pton(family, host) for host, _ in (client, server)]
        query = struct.pack("=BBxxi", family, socket.IPPROTO_TCP, -1)  # in any state
        # inet_diag_sockid: the ports and addresses, any interface (0), and no cookie (-1).
        query += struct.pack("!HH16s16sIq", client[1], server[1], *hosts, 0, -1)
        header = struct.pack("=IHHII", 16 + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + query)
            reply = kernel.recv(4096)
    except OSError:
        return None
    is_found = struct.unpack_from("=H", reply, 4)[0] == _SOCK_DIAG_BY_FAMILY
    return int(struct.unpack_from("=I", reply, _UID_OFFSET)[0]) if is_found else None
