"""Sites with identities like those of kits, and what a test can learn from all that they have sent."""

import datetime
from functools import cache

import numpy as np
from builders import QUICK_FEDERATION, small_graph
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from federation.fake_lines import FakeLines

from graphwright import FederatedClassifier
from graphwright.federation import messages
from graphwright.federation.protection import Protection
from graphwright.federation.remote import RemoteSites
from graphwright.runs.safeguards import Safeguards
from graphwright.transport.kits import Card, Kit

GRAPHS = {name: small_graph(240 + 40 * draw, draw=draw) for draw, name in enumerate("abcdef")}
THREE = {name: GRAPHS[name] for name in "abc"}
IN_THE_CLEAR = (messages.Hello, messages.Outline, messages.SignedKey, messages.Done, messages.NoKey)


class Killed(BaseException):
    pass


@cache
def _key(owner):
    return rsa.generate_private_key(65537, 1024)


def _certificate(name, authority):
    def named(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    start = datetime.datetime(2020, 1, 1)
    builder = x509.CertificateBuilder(named(authority), named(name), _key(name).public_key(), 1, start, start)
    return builder.sign(_key(authority), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def kit_for(name, folder, authority="authority"):
    startup = folder / "kits" / authority / name / "startup"
    startup.mkdir(parents=True, exist_ok=True)
    (startup / "rootCA.pem").write_bytes(_certificate(authority, authority))
    (startup / "client.crt").write_bytes(_certificate(name, authority))
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (startup / "client.key").write_bytes(_key(name).private_bytes(*form))
    return Kit(startup.parent, Card(1, "site", name, "hub", 8002, ()))


def lines_to(graphs, folder, run="run", **demands):
    """``demands`` are each site's ``secure``, ``epsilon`` and ``delta``."""
    none = False, None, None
    guards = {name: Safeguards(Protection.of(*demands.get(name, none)), kit_for(name, folder)) for name in graphs}
    return FakeLines(folder / run, graphs, guards)


def estimator(settings=None, **protection):
    return FederatedClassifier("evolution", jobs=1, settings=QUICK_FEDERATION | (settings or {}), **protection)


def across(lines, settings=None, minimum=None, timeout=300, out=None, resume=False, **protection):
    sites = RemoteSites.of(lines, minimum, timeout)
    model = estimator(settings, **protection).fit(sites, 0, out=out, resume=resume, log=print)
    for member in lines.members.values():
        member.conclude()
    return model


def inside(request):
    """Return the request that a sum is about, or the first round of several."""
    if not isinstance(request, messages.Sum):
        return None
    inner = messages.decode(request.request.numpy().tobytes())
    return inner.rounds[0] if isinstance(inner, messages.TrainMany) else inner


def is_round(request, job, number):
    inner = inside(request)
    return isinstance(inner, messages.Train) and (inner.job, inner.round) == (job, number)


def looks_random(words):
    """Gradients and counts are small, so their highest eight bits are all 0 or all 1. Of random words, 1 in 128 are."""
    small = np.isin(np.asarray(words).view(np.uint32) >> 24, (0, 255)).sum()
    return small <= 12 + len(words) / 64


def assert_only_masked(replies):
    """Check what each site has sent, as ``(site, bytes)``: that it is noise, and that no mask has served twice."""
    decoded = [(site, messages.decode(content)) for site, content in dict.fromkeys(replies)]
    assert {type(reply) for _, reply in decoded} <= {messages.Masked, messages.Unprepared, *IN_THE_CLEAR}
    masked = [(site, reply) for site, reply in decoded if isinstance(reply, messages.Masked)]
    assert len(masked) > 30
    for _, reply in masked:
        assert looks_random(reply.words.numpy()) and looks_random(reply.wide.numpy().view(np.uint32))
    # The first word hides a 1 and most others something small, so two replies under one mask would begin alike.
    beginnings = [(site, *reply.words[:2].tolist()) for site, reply in masked]
    assert len({beginning[:2] for beginning in beginnings}) == len(beginnings)
