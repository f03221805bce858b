"""The exported app's README.md. Users' names stand in code blocks, where Markdown leaves them alone."""

import json
import shlex

from optikit.deploy.flower.app.plan import Plan

_README = """# {name}

A Flower app that trains what an optikit study recommends. It needs the packages in pyproject.toml, and no
optikit. Begin reading at server_app.py and client_app.py; all that the study decided is in plan.json.

## Run it

Start a SuperLink, and on each device a SuperNode that names its client and its own data file:

    flower-supernode --superlink HOST:PORT --node-config {node_config}

Then run `flwr run . CONNECTION --stream` in this folder. `--run-config` changes the keys at the end of
pyproject.toml. The SuperLink's machine gets `runs/RUN_ID/` with model.pt, timings.csv and rounds.csv.

## A node's data

{data}

## Clients

Of the clients that are ready, the one of lowest rank uploads first.

{clients}
"""


def readme(name: str, plan: Plan, dealt: bool) -> str:
    example = node_config(plan.clients[0], "FILE")
    return _README.format(name=name, node_config=example, data=_on_data(plan, dealt), clients=_clients(plan))


def node_config(client: str, data: object) -> str:
    return shlex.quote(f"client={_quoted(client)} data={_quoted(data)}")


def _on_data(plan: Plan, dealt: bool) -> str:
    told, paragraphs = plan.data, []
    if told["columns"]:
        row = "an instant" if told["window"] else "a sample"
        rate = f" at {told['rate']:g} Hz" if told["rate"] else ""
        paragraphs += [f"A CSV file in which each row is {row}{rate}, with these columns:"]
        paragraphs += [_block([*told["columns"], *told["labels"]])]
        if told["window"] and told["recording"]:
            paragraphs += [
                "These columns, if it has them, tell its recordings apart:",
                _block(told["recording"]),
            ]
    shape = ", ".join(map(str, told["shape"]))
    paragraphs += [
        f'{"Or an" if paragraphs else "An"} .npz file with the raw "samples", of shape (n, {shape}), '
        'and their "labels".'
    ]
    if not told["target_scaling"]:
        paragraphs += ["The labels are:", "\n".join(map(_block, told["classes"]))]
    if dealt:
        paragraphs += [
            "To rehearse, `data/` holds the simulated clients' prepared samples, by their number below, and\n"
            "validation.npz. Flower does not bundle these files."
        ]
    return "\n\n".join(paragraphs)


def _clients(plan: Plan) -> str:
    width, edges = max(map(len, ["client", *plan.clients])), plan.edges or [""] * len(plan.clients)
    rows = zip(range(len(edges)), plan.clients, plan.priority, edges, strict=True)
    return "\n".join(
        f"    {number:>6}  {client:<{width}}  {rank:>4}  {edge}".rstrip()
        for number, client, rank, edge in [("number", "client", "rank", "edge" if plan.edges else ""), *rows]
    )


def _block(names: list[str]) -> str:
    return "    " + ", ".join(map(_quoted, names))


def _quoted(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)
