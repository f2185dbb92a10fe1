"""A double of ClickHouse's replication among several real engines, which as libraries can't reach each other.

A replica gets the others' writes as late as ClickHouse's documentation allows: when an insert needs it for its quorum
(`insert_quorum`), when an ALTER waits for it (`alter_sync`), or when it is told to catch up (`SYSTEM SYNC REPLICA`).
`SYSTEM STOP REPLICA` and `SYSTEM START REPLICA` are the double's own: they cut a replica off from Keeper, and end that.

Arguments: the host, the port of a balancer that takes turns, and then each replica's port and its engine's.
"""

import itertools
import re
import sys
import threading
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import ThreadingHTTPServer
from urllib.parse import urlencode

from clickhouse_http import Answer, Handler, refusal

HOST, BALANCER_PORT, *PORTS = sys.argv[1:]
ON_CLUSTER = re.compile(r" ON CLUSTER `(.*?)`")
ENGINE = re.compile(r"Replicated(ReplacingMergeTree\()('.*?', '.*?', )")
TABLE = re.compile(r"`([^`]+)`\.`([^`]+)`")
DESCRIBED = re.compile(r"system\.tables WHERE database = '(.*?)' AND name = '(.*?)'")
ONE_AT_A_TIME = threading.Lock()
# By database and table, the path and the replica's name.
REPLICATED: dict[tuple[str, ...], str] = {}


@dataclass
class Replica:
    port: int
    engine_port: int
    is_active: bool = True
    sessions: set[str] = field(default_factory=set)
    queue: list[tuple[str, dict[str, str]]] = field(default_factory=list)

    def run(self, body: str, parameters: dict[str, str]) -> Answer:
        connection = HTTPConnection(HOST, self.engine_port)
        connection.request("POST", "/?" + urlencode(parameters), body.encode(), {"Connection": "close"})
        response = connection.getresponse()
        return response.status, response.read()

    def catch_up(self) -> None:
        while self.queue:
            self.run(*self.queue.pop(0))

    def others(self) -> list["Replica"]:
        place = REPLICAS.index(self)
        return REPLICAS[place + 1 :] + REPLICAS[:place]

    def replicate(self, body: str, parameters: dict[str, str], replicas_needed: int) -> Answer:
        """Runs it here, and on as few of the others as it needs."""
        active = [other for other in self.others() if other.is_active]
        if not self.is_active:
            return refusal(242, "TABLE_IS_READ_ONLY")
        if len(active) + 1 < replicas_needed:
            return refusal(285, "TOO_FEW_LIVE_REPLICAS")
        answer = self.run(body, parameters)
        if answer[0] == 200:
            for other in self.others():
                other.queue.append((body, parameters))
            for other in active[: max(replicas_needed - 1, 0)]:
                other.catch_up()
        return answer

    def define(self, body: str, parameters: dict[str, str]) -> Answer:
        if ON_CLUSTER.findall(body) != ["main"]:
            return refusal(701, "CLUSTER_DOESNT_EXIST")
        if (engine := ENGINE.search(body)) and (table := TABLE.search(body)):
            REPLICATED[table.groups()] = engine[2]
        self.catch_up()
        body = ENGINE.sub(r"\1", ON_CLUSTER.sub("", body))
        return self.replicate(body, parameters, sum(replica.is_active for replica in REPLICAS))

    def describe(self, body: str, parameters: dict[str, str], arguments: str) -> Answer:
        status, answer = self.run(body, parameters)
        answer = answer.replace(b'"ReplacingMergeTree', b'"ReplicatedReplacingMergeTree')
        return status, answer.replace(b"MergeTree(", f"MergeTree({arguments}".encode())

    def answer(self, body: str, parameters: dict[str, str]) -> Answer:
        if session := parameters.get("session_id"):
            if parameters.get("session_check") == "1" and session not in self.sessions:
                return refusal(372, "SESSION_NOT_FOUND")
            self.sessions.add(session)
        statement = parameters.get("query", body)
        table, described = TABLE.search(statement), DESCRIBED.search(statement)
        if statement in ("SYSTEM STOP REPLICA", "SYSTEM START REPLICA"):
            self.is_active = "START" in statement
            return 200, b""
        if ON_CLUSTER.search(statement):
            return self.define(body, parameters)
        if described and described.groups() in REPLICATED:
            return self.describe(body, parameters, REPLICATED[described.groups()])
        if table and table.groups() in REPLICATED and not statement.startswith("SELECT"):
            return self.change(statement, body, parameters)
        return self.run(body.replace("serverUUID()", str(self.port)), parameters)

    def change(self, statement: str, body: str, parameters: dict[str, str]) -> Answer:
        if statement.startswith("INSERT"):
            quorum = parameters.get("insert_quorum", "1")
            return self.replicate(body, parameters, len(REPLICAS) // 2 + 1 if quorum == "auto" else int(quorum))
        if not self.is_active:
            return refusal(242, "TABLE_IS_READ_ONLY")
        self.catch_up()
        if statement.startswith("SYSTEM SYNC REPLICA"):
            return 200, b""
        active = sum(replica.is_active for replica in REPLICAS)
        return self.replicate(body, parameters, active if parameters.get("alter_sync") == "2" else 1)


REPLICAS = [Replica(int(port), int(engine_port)) for port, engine_port in itertools.batched(PORTS, 2)]
TURNS = itertools.cycle(REPLICAS)


class Router(Handler):
    def answer(self, body: str, parameters: dict[str, str]) -> Answer:
        with ONE_AT_A_TIME:
            own = [replica for replica in REPLICAS if replica.port == self.server.server_port]
            return (own[0] if own else next(TURNS)).answer(body, parameters)


for replica in REPLICAS:
    threading.Thread(target=ThreadingHTTPServer((HOST, replica.port), Router).serve_forever).start()
ThreadingHTTPServer((HOST, int(BALANCER_PORT)), Router).serve_forever()
