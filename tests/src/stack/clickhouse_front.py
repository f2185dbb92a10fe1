"""ClickHouse's HTTP interface, as far as Syncline uses it, in front of the real engine as a library.

Arguments: the engine's folder with its options, host, plain port, TLS port, and a PEM file. The TLS port also asks for a
login.
"""

import base64
import ssl
import sys
import threading
from http.server import ThreadingHTTPServer

from chdb import session
from clickhouse_http import Answer, Handler, refusal

FOLDER, HOST, PLAIN_PORT, TLS_PORT, PEM = sys.argv[1:]
LOGIN = "Basic " + base64.b64encode(b"loader:house-s3cret").decode()
ENGINE = session.Session(FOLDER)
ONE_AT_A_TIME = threading.Lock()
IN_FORCE: dict[str, str] = {}
NO_SETTINGS = ("query", "wait_end_of_query", "session_id", "session_check", "close_session")


def run(statement: str, settings: dict[str, str]) -> bytes:
    """The library has one session, so the last request's settings must be taken back."""
    changes = [f"{name} = DEFAULT" for name in IN_FORCE if name not in settings]
    changes += [f"{name} = '{value}'" for name, value in settings.items() if IN_FORCE.get(name) != value]
    if changes:
        ENGINE.query("SET " + ", ".join(changes))
        IN_FORCE.clear()
        IN_FORCE.update(settings)
    return ENGINE.query(statement, "JSONEachRow").bytes()


class Front(Handler):
    def answer(self, body: str, parameters: dict[str, str]) -> Answer:
        if self.server.server_port == int(TLS_PORT) and self.headers.get("Authorization") != LOGIN:
            return refusal(516, "AUTHENTICATION_FAILED")
        settings = {name: value for name, value in parameters.items() if name not in NO_SETTINGS}
        try:
            with ONE_AT_A_TIME:
                return 200, run((parameters.get("query", "") + "\n" + body).lstrip(), settings)
        except RuntimeError as error:
            return 500, str(error).encode()


secured = ThreadingHTTPServer((HOST, int(TLS_PORT)), Front)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(PEM)
secured.socket = context.wrap_socket(secured.socket, server_side=True, do_handshake_on_connect=False)
threading.Thread(target=secured.serve_forever).start()
ThreadingHTTPServer((HOST, int(PLAIN_PORT)), Front).serve_forever()
