"""A site's door under secure aggregation. Nothing passes it but an outline, a signed key and masked summands."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from graphwright.base.errors import InputError
from graphwright.federation import messages
from graphwright.federation.secure import name_table
from graphwright.federation.secure.fixed_point import to_wide
from graphwright.federation.secure.groups import check_group
from graphwright.federation.secure.identities import Identity
from graphwright.federation.secure.masks import Masks
from graphwright.federation.secure.summands import Summand


class Contributor(Protocol):
    """What stands behind the door."""

    @property
    def parts(self) -> tuple[messages.PartName, ...]:
        """Those of the split in which the site says that it has labels."""
        ...

    def outline(self) -> messages.Outline: ...

    def summand(self, request: messages.Request, asked: messages.Sum, group: Sequence[messages.SignedKey]) -> Summand:
        """Return the site's part in the answer to a request, or refuse with `refusal`."""
        ...

    def follow(self, request: messages.Request) -> None:
        """Do what a request that has no answer says, or refuse with `refusal`."""
        ...


def refusal(request: messages.Request) -> InputError:
    return InputError(
        f"the coordinator sent {type(request).__name__} in a way that this run's protection does not allow, and this "
        "site has refused.\nTell its operator."
    )


class Masking:
    """Answers a coordinator for a contributor.

    Args:
        run: Its name. A key that was signed for another run is refused.

    Attributes:
        group: The keys of the sites that it is summed with.
    """

    def __init__(self, name: str, identity: Identity, run: str, contributor: Contributor) -> None:
        self._name, self.identity, self.run, self.contributor = name, identity, run, contributor
        self._new_key: tuple[X25519PrivateKey, messages.SignedKey] | None = None  # until it has made its masks
        self._masks: Masks | None = None
        self.group: Sequence[messages.SignedKey] = ()
        self._last: tuple[str, Summand] | None = None

    def handle(self, request: messages.Request) -> messages.Reply:
        match request:
            case messages.Describe():
                return self.contributor.outline()
            case messages.NewKey():
                return self._make_key()
            case messages.Group():
                self._meet(request.keys)
            case messages.Sum():
                return self._sum(request)
            case _:
                self.contributor.follow(request)
        return messages.Done()

    def _signed_part(self, key: messages.SignedKey) -> bytes:
        return json.dumps(["graphwright key", self.run, key.site, key.key, key.parts]).encode()

    def _make_key(self) -> messages.SignedKey:
        private_key = X25519PrivateKey.generate()
        public_key = private_key.public_key().public_bytes_raw().hex()
        key = messages.SignedKey(self._name, public_key, self.contributor.parts, self.identity.certificate, "")
        key = replace(key, signature=self.identity.sign(self._signed_part(key)).hex())
        self._new_key, self._masks = (private_key, key), None
        return key

    def _meet(self, keys: Sequence[messages.SignedKey]) -> None:
        """A private key makes masks once, so that no repeated message can set their count back."""
        if self._new_key is None or self._new_key[1] not in keys:
            return  # as after a restart. The next sum then asks for new keys
        check_group(keys)
        for key in keys:
            signature = bytes.fromhex(key.signature)
            if not self.identity.is_signed_by(key.site, key.certificate, self._signed_part(key), signature):
                raise InputError(
                    f"the coordinator passed on a key that site {key.site!r} of this consortium has not signed for "
                    "this run.\nStop, and tell the other sites."
                )
        public_keys = {key.site: bytes.fromhex(key.key) for key in keys}
        if len(public_keys) < len(keys):
            raise InputError("the coordinator named a site twice in one group.\nStop, and tell the other sites.")
        self.identity.hold_to([*public_keys])
        self._masks, self.group, self._new_key = Masks(self._name, self._new_key[0], public_keys), keys, None

    def _sum(self, asked: messages.Sum) -> messages.Reply:
        content = asked.request.numpy().tobytes()
        if asked.number is None:
            self.contributor.summand(messages.decode(content), asked, self.group)
            return messages.Done()
        if self._masks is None:
            return messages.NoKey()
        question = json.dumps([hashlib.sha256(content).hexdigest(), asked.training_nodes, asked.sites])
        if self._last is None or self._last[0] != question:  # a repeated round gets new masks, and costs no more
            self._last = None
            self._last = question, self.contributor.summand(messages.decode(content), asked, self.group)
        summand = _with_table(self._last[1], asked)
        words = np.concatenate([np.ones(1, np.uint32), *summand.words])  # whose sum shows that the masks cancelled
        wide = self._masks.hide(
            words, to_wide(summand.numbers), asked.number, f"{question} {asked.cells} {asked.longest}"
        )
        return messages.Masked(torch.from_numpy(words.view(np.int32)), messages.as_tensor(wide))


def _with_table(summand: Summand, asked: messages.Sum) -> Summand:
    """Put the named numbers first, after how many they are and whether a name is too long for the table."""
    if not asked.cells:
        return summand
    fits = all(len(name.encode()) <= asked.longest for name in summand.named)
    words, numbers = name_table.to_table(summand.named if fits else {}, asked.cells, asked.longest)
    table, whole = Summand([words], [*numbers]), Summand()
    whole.add_counts([len(summand.named), not fits])
    whole.extend(table if fits else table.spoiled())
    whole.extend(summand)
    return whole
