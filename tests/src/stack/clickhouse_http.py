"""The form of ClickHouse's HTTP requests and answers."""

from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

Answer = tuple[int, bytes]


def refusal(code: int, name: str) -> Answer:
    return 500, f"Code: {code}. DB::Exception: Refused. ({name})".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, body: str, parameters: dict[str, str]) -> Answer:
        raise NotImplementedError

    def do_GET(self) -> None:
        self.send((200, b"Ok.\n"))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.send(self.answer(body, dict(parse_qsl(urlsplit(self.path).query))))

    def send(self, answer: Answer) -> None:
        status, body = answer
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
