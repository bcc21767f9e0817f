"""A chat-completions server on the loopback interface, for tests.

with ChatServer() as server:
    server.use(monkeypatch)             # or pass server.environment to a subprocess
    model = connect(server.model, seed=0)
    server.script += [Answer(status=429, headers={"Retry-After": "0"}), Answer("No JSON here.")]
"""

import json
import random
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    text: str | None = None  # the reply or the error message; None gives random JSON that fits the schema
    status: int = 200
    finish_reason: str = "stop"
    code: str | None = None
    prompt_tokens: int = 11
    headers: dict = field(default_factory=dict)
    body: str | None = None  # replaces the whole response body
    hang: bool = False  # keeps silent until the server closes
    drop: bool = False  # closes the connection without a word


class ChatServer:
    """Plays its script, then answers validly. `requests` holds every request's JSON.

    `rule` may answer a request before the script does, as a server with habits of its own would.
    """

    model = "toy-model"
    key = "sk-test-0123456789abcdef"

    def __init__(self):
        self.script = []
        self.requests = []
        self.rejected_parameters = []
        self.rule = lambda request: None
        self.closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.chat = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.environment = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": self.key, "no_proxy": "127.0.0.1"}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def use(self, monkeypatch):
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)

    def answer(self, request, key):
        self.requests.append(request)
        if self.key and key != self.key:
            return Answer(f"Incorrect API key provided: {key}", 401)
        if request["model"] != self.model:
            return Answer(f"The model {request['model']} does not exist.", 404)
        for name in self.rejected_parameters:
            if name in request:
                return Answer(f"Unsupported parameter: {name}", 400)
        return self.rule(request) or (self.script.pop(0) if self.script else Answer())


def count_tokens(text):
    """Count as a tokenizer with a small vocabulary would: a digit, a mark or up to six letters at a time."""
    return len(re.findall(r'[a-z]{1,6}|"[:,]|\S', text, re.IGNORECASE))


def prompt_tokens(request):
    return sum(count_tokens(message["content"]) for message in request["messages"])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.chat.answer(request, self.headers["Authorization"].removeprefix("Bearer "))
        if answer.hang:
            self.server.chat.closing.wait()
        if answer.hang or answer.drop:
            return
        body = (json.dumps(_body(answer, request)) if answer.body is None else answer.body).encode()
        self.send_response(answer.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **answer.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _body(answer, request):
    if answer.status != 200:
        return {"error": {"message": answer.text, "code": answer.code}}
    text = answer.text
    if text is None and "json_schema" in request.get("response_format", ()):
        schema = request["response_format"]["json_schema"]["schema"]
        asked = int(re.search(r"Propose (\d+) new", request["messages"][-1]["content"])[1])
        text = json.dumps(_instance(schema, schema["$defs"], random.Random(request.get("seed")), asked))
    message = {"role": "assistant", "content": "OK" if text is None else text}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": answer.finish_reason}],
        "usage": {"prompt_tokens": answer.prompt_tokens, "completion_tokens": 5},
    }


def _instance(schema, definitions, generator, asked):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "enum" in schema:
        return generator.choice(schema["enum"])
    if schema["type"] == "array":
        return [_instance(schema["items"], definitions, generator, asked) for _ in range(schema.get("minItems", asked))]
    return {key: _instance(part, definitions, generator, asked) for key, part in schema["properties"].items()}
