"""Telling this machine from the network beyond it."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Without asking a name server, whose answer could change."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
