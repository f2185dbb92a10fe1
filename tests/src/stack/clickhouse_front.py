"""ClickHouse's HTTP interface, as far as Syncline uses it, in front of the real engine as a library.

Arguments: the data folder, host, plain port, TLS port, and a PEM file. The TLS port also asks for a login.
"""

import base64
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from chdb import session

FOLDER, HOST, PLAIN_PORT, TLS_PORT, PEM = sys.argv[1:]
LOGIN = "Basic " + base64.b64encode(b"loader:house-s3cret").decode()
ENGINE = session.Session(FOLDER)
ONE_AT_A_TIME = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        settings = dict(parse_qsl(urlsplit(self.path).query))
        statement = settings.pop("query", "") + "\n" + body
        settings.pop("wait_end_of_query", None)
        if self.server.server_port == int(TLS_PORT) and self.headers.get("Authorization") != LOGIN:
            return self.answer(403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        try:
            with ONE_AT_A_TIME:
                if settings:
                    ENGINE.query("SET " + ", ".join(f"{name} = '{value}'" for name, value in settings.items()))
                result = ENGINE.query(statement.lstrip(), "JSONEachRow").bytes()
        except RuntimeError as error:
            return self.answer(500, str(error).encode())
        return self.answer(200, result)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


secured = ThreadingHTTPServer((HOST, int(TLS_PORT)), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(PEM)
secured.socket = context.wrap_socket(secured.socket, server_side=True, do_handshake_on_connect=False)
threading.Thread(target=secured.serve_forever).start()
ThreadingHTTPServer((HOST, int(PLAIN_PORT)), Handler).serve_forever()
