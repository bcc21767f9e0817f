"""Pairwise masks (Bonawitz et al., CCS 2017): of each two sites, one adds what the other subtracts."""

import hashlib
from collections.abc import Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from graphwright.base.errors import InputError
from graphwright.federation.secure.fixed_point import wide_sum

_BLOCK = 16  # bytes of AES, which `update_into` wants to spare


class Masks:
    """The secrets that one site shares with each other site of its group. They are never written anywhere.

    Args:
        keys: Each site's public key, this one's too.
    """

    def __init__(self, name: str, private_key: X25519PrivateKey, keys: Mapping[str, bytes]) -> None:
        self._name = name
        self._group = hashlib.sha256(b"".join(keys[site] for site in sorted(keys))).digest()
        self._secrets = {
            site: private_key.exchange(X25519PublicKey.from_public_bytes(key))
            for site, key in keys.items()
            if site != name
        }
        self._latest = 0

    def hide(self, words: np.ndarray, wide: bytes, number: int, request: bytes) -> tuple[np.ndarray, bytes]:
        """Return both under masks that cancel if the whole group has the same ``number`` and ``request``.

        A number serves once: two values under one mask would give away their difference.
        """
        if number <= self._latest:
            raise InputError("the coordinator asks for a mask that this site has used.\nStop, and tell its operator.")
        self._latest = number
        purpose = self._group + number.to_bytes(8) + hashlib.sha256(request).digest()
        zeros = bytes(words.nbytes + len(wide))
        stream = np.empty(len(zeros) + _BLOCK, np.uint8)
        mask = stream[: words.nbytes].view(np.uint32)
        masked, added, subtracted = words.copy(), [wide], list[bytes]()
        for site, secret in self._secrets.items():
            key = HKDF(SHA256(), 32, b"graphwright masks", purpose).derive(secret)
            Cipher(algorithms.AES(key), modes.CTR(bytes(_BLOCK))).encryptor().update_into(zeros, stream.data)
            adds = self._name < site
            (np.add if adds else np.subtract)(masked, mask, out=masked)
            (added if adds else subtracted).append(stream[words.nbytes : len(zeros)].tobytes())
        return masked, wide_sum(added, subtracted)
