"""An independent simulator for whole-number timings: it steps through every tick of every global round."""


def time_by_ticks(deployment, priority, global_rounds, edge_rounds, local_steps, taking_part=None):
    now = 0
    for global_round in range(global_rounds):
        clients = range(len(deployment["edge_of"]))
        if taking_part is not None:
            clients = [client for client in clients if taking_part[global_round][client]]
        now += (
            _round(deployment, priority, list(clients), edge_rounds, local_steps) + deployment["cloud_time"]
        )
    return now


def _round(deployment, priority, clients, edge_rounds, local_steps):
    members = {}
    for client in clients:
        members.setdefault(deployment["edge_of"][client], []).append(client)
    compute = {client: local_steps * deployment["step_time"][client] for client in clients}
    computing, waiting, uploading, aggregating = dict(compute), [], {}, {}
    arrived, rounds_left = dict.fromkeys(members, 0), dict.fromkeys(members, edge_rounds)
    now = 0
    while True:
        for client in _ended(uploading):
            edge = deployment["edge_of"][client]
            arrived[edge] += 1
            if arrived[edge] == len(members[edge]):
                arrived[edge], aggregating[edge] = 0, deployment["edge_time"][edge]
        for edge in _ended(aggregating):
            rounds_left[edge] -= 1
            if rounds_left[edge]:
                computing.update({client: compute[client] for client in members[edge]})
        waiting += _ended(computing)
        if not any(rounds_left.values()):
            return now
        while waiting and len(uploading) < deployment["capacity"]:
            client = min(waiting, key=priority.__getitem__)
            waiting.remove(client)
            uploading[client] = deployment["upload_time"][client]
        for countdowns in (computing, uploading, aggregating):
            for key in countdowns:
                countdowns[key] -= 1
        now += 1


def _ended(countdowns):
    ended = [key for key, left in countdowns.items() if left == 0]
    for key in ended:
        del countdowns[key]
    return ended
