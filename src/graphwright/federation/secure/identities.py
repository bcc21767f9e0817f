"""Who signs a site's key for the masks, so that the coordinator cannot put its own in that place."""

from collections.abc import Sequence
from typing import Protocol

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from graphwright.base.errors import InputError
from graphwright.base.files import write_atomically
from graphwright.transport.kits import Kit, is_site_name

_PSS = padding.PSS(padding.MGF1(SHA256()), padding.PSS.DIGEST_LENGTH)
_GROUP = "group.txt"


class Identity(Protocol):
    """A site's means to sign, and to know the other sites' signatures."""

    certificate: str

    @property
    def group(self) -> list[str]:
        """The sites that this one has been summed with, itself among them."""
        ...

    def sign(self, content: bytes) -> bytes: ...

    def is_signed_by(self, site: str, certificate: str, content: bytes, signature: bytes) -> bool: ...

    def hold_to(self, group: Sequence[str]) -> None:
        """Raise an `InputError` if this site has ever been summed with other sites than these."""
        ...


class KitIdentity:
    """The certificate and the private key with which a site's kit connects."""

    def __init__(self, kit: Kit) -> None:
        self._kit, self._group_file, startup = kit, kit.path / _GROUP, kit.path / "startup"
        try:
            self.certificate = (startup / "client.crt").read_text()
            self._authority = x509.load_pem_x509_certificate((startup / "rootCA.pem").read_bytes())
            key = load_pem_private_key((startup / "client.key").read_bytes(), None)
        except ValueError as error:
            raise InputError(f"the kit {kit.path} has a damaged certificate.\nCopy the whole folder again.") from error
        assert isinstance(key, rsa.RSAPrivateKey)
        self._key = key

    def sign(self, content: bytes) -> bytes:
        return self._key.sign(content, _PSS, SHA256())

    def is_signed_by(self, site: str, certificate: str, content: bytes, signature: bytes) -> bool:
        """The coordinator's two certificates come from the same authority, and do not count."""
        try:
            theirs = x509.load_pem_x509_certificate(certificate.encode())
            theirs.verify_directly_issued_by(self._authority)
            key = theirs.public_key()
            assert isinstance(key, rsa.RSAPublicKey)
            key.verify(signature, content, _PSS, SHA256())
        except (ValueError, TypeError, InvalidSignature):
            return False
        names = [name.value for name in theirs.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
        return names == [site] and is_site_name(site) and site.casefold() != self._kit.card.host.casefold()

    @property
    def group(self) -> list[str]:
        return self._group_file.read_text().split() if self._group_file.exists() else []

    def hold_to(self, group: Sequence[str]) -> None:
        if not self.group:
            write_atomically(self._group_file, "".join(f"{site}\n" for site in group).encode())
        elif set(self.group) != set(group):
            raise InputError(
                f"the coordinator asks for sums over {', '.join(sorted(group))}, and this site's earlier sums were "
                f"over the sites in {self._group_file}. The two would differ by the part of single sites.\n"
                "Ask for the same sites and group_size as before or, if the sites that differ agree, delete that file."
            )


class LocalIdentity:
    """The identity of a site in one process with the others. ``keys`` stand for the consortium's authority."""

    certificate = ""

    def __init__(self, name: str, keys: dict[str, Ed25519PrivateKey]) -> None:
        self._key = keys[name] = Ed25519PrivateKey.generate()
        self._keys, self.group = keys, list[str]()

    def sign(self, content: bytes) -> bytes:
        return self._key.sign(content)

    def is_signed_by(self, site: str, certificate: str, content: bytes, signature: bytes) -> bool:
        try:
            self._keys[site].public_key().verify(signature, content)
        except (KeyError, InvalidSignature):
            return False
        return True

    def hold_to(self, group: Sequence[str]) -> None:
        """Such a site lasts for one run."""
        self.group = list(group)
