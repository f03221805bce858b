"""Runs exported apps in Flower's environment, on a grid that hands each message straight to the ClientApp.

python in_one_process.py RUNS.json
"""

import json
import sys
import tomllib
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from flwr.app import Context, Error, Message, RecordDict
from flwr.supercore.task_identity import TaskIdentity


class DirectGrid:
    """An update in `lost`, given as [global round, edge round, client], is trained but never arrives.

    The replies of the `slow` clients are held back for many polls.
    """

    def __init__(self, app, nodes, lost, slow):
        self._app, self._lost, self._slow, self._polls_left = app, lost, slow, {}
        self._contexts = {
            node: Context(1, node, own, RecordDict(), {}) for node, own in enumerate(nodes, 100)
        }
        self._replies, self._trainings, self._sent = {}, Counter(), 0

    def get_node_ids(self):
        return list(self._contexts)

    def push_messages(self, messages):
        (message,), self._sent = messages, self._sent + 1
        message.metadata.__dict__["_message_id"] = key = str(self._sent)
        node, order = message.metadata.dst_node_id, message.content["facts"]
        try:
            self._replies[key] = self._app(message, self._contexts[node])
        except Exception as error:
            self._replies[key] = Message(Error(2, repr(error)), reply_to=message)
        if order.get("ticket"):
            place = order["rounds-done"], node - 100
            if [place[0], self._trainings[place], place[1]] in self._lost:
                self._replies[key] = Message(Error(5, "lost"), reply_to=message)
            self._trainings[place] += 1
        self._polls_left[key] = 50 if node - 100 in self._slow else 1
        return [key]

    def pull_messages(self, keys):
        self._polls_left |= {key: self._polls_left[key] - 1 for key in keys}
        return [self._replies.pop(key) for key in keys if not self._polls_left[key]]


def run(app, nodes, config, lost, slow):
    before = set(sys.modules)
    sys.path.insert(0, app)
    try:
        usual = tomllib.loads(Path(app, "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
        import_module("federation.nodes")._POLL_SECONDS = 0.001
        grid = DirectGrid(import_module("federation.client_app").app, nodes, lost, slow)
        import_module("federation.server_app").app(grid, Context(1, 1, {}, RecordDict(), usual | config))
    except Exception as error:
        Path(app, "error.txt").write_text(f"{error!r}")
    finally:
        sys.path.remove(app)
        for name in set(sys.modules) - before:
            if str(getattr(sys.modules[name], "__file__", "")).startswith(app):
                del sys.modules[name]


if __name__ == "__main__":
    assert find_spec("optikit") is None, "the apps must run without optikit"
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    for each in json.loads(Path(sys.argv[1]).read_text()):
        run(**each)
