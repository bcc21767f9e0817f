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
_AT_ONCE = 2**14  # words, which stay in the processor's cache
_ZEROS = memoryview(bytes(4 * _AT_ONCE))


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

    def hide(self, words: np.ndarray, wide: bytes, number: int, request: str) -> bytes:
        """Mask the words in place, and return the masked wide numbers.

        The masks cancel if the whole group has the same ``number`` and ``request``. A number serves once: two values
        under one mask would give away their difference.
        """
        if number <= self._latest:
            raise InputError("the coordinator asks for a mask that this site has used.\nStop, and tell its operator.")
        self._latest = number
        purpose = self._group + number.to_bytes(8) + request.encode()
        buffer, added, subtracted = np.empty(_AT_ONCE + _BLOCK, np.uint32), [wide], list[bytes]()
        for site, secret in self._secrets.items():
            key = HKDF(SHA256(), 32, b"graphwright masks", purpose).derive(secret)
            stream, adds = Cipher(algorithms.AES(key), modes.CTR(bytes(_BLOCK))).encryptor(), self._name < site
            for start in range(0, len(words), _AT_ONCE):
                some = words[start : start + _AT_ONCE]
                stream.update_into(_ZEROS[: some.nbytes], buffer.view(np.uint8).data)
                (np.add if adds else np.subtract)(some, buffer[: len(some)], out=some)
            (added if adds else subtracted).append(stream.update(bytes(len(wide))))
        return wide_sum(added, subtracted)
