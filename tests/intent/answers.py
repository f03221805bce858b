"""Language models' answers, for stand-ins to give."""

import json

REQUEST = "keep latency on the ultrasonic module under 15 ms for ten minutes"


def goal(metric="latency", operator="<", value=15):
    return {"metric": metric, "operator": operator, "value": value}


def answer(**changes):
    """The right answer to REQUEST, unless changed."""
    strategy = {
        "goals": [goal()],
        "entities": ["ultrasonic_module"],
        "actions": [],
        "period": {"start": 0, "end": 600},
    }
    return json.dumps({"status": "request", "strategy": strategy | changes})


class FirstChoice:
    """A narrowed model that takes the schema's first option everywhere."""

    narrowed = True

    def answer(self, messages, schema):
        return json.dumps(self._first(schema))

    def _first(self, schema):
        if "anyOf" in schema:
            return self._first(schema["anyOf"][0])
        if "properties" in schema:
            return {name: self._first(part) for name, part in schema["properties"].items()}
        if "prefixItems" in schema:
            return list(map(self._first, schema["prefixItems"]))
        return schema["const"] if "const" in schema else schema["enum"][0]
