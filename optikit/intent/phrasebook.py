"""The templates and voices that examples are generated from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Templates = tuple[str, ...]


@dataclass(frozen=True)
class Phrasebook:
    requests: Templates = (
        "keep {metric} on {entity} {bound} {amount}",
        "keep {entity} {metric} {bound} {amount}",
        "{metric} of {entity} must stay {bound} {amount}",
        "make sure {entity} has {metric} {bound} {amount}",
        "we need {metric} {bound} {amount} on {entity}",
        "for {entity}, {metric} should be {bound} {amount}",
        "do not let {metric} on {entity} {breach} {amount}",
        "{metric} at {entity} must never {breach} {amount}",
        "please get {metric} for {entity} {bound} {amount}",
        "can you hold {metric} on {entity} {bound} {amount}",
        "{entity} {metric} {bound} {amount}",
        "ensure {metric} {bound} {amount} for {entity}",
    )
    vague_requests: Templates = (
        "improve {metric} on {entity}",
        "{metric} of {entity} should be better",
        "do something about {metric} at {entity}",
        "we need good {metric} for {entity}",
    )
    remarks: Templates = (
        "what is {metric} on {entity}",
        "{metric} on {entity} was {bound} {amount} yesterday",
        "is {metric} of {entity} {bound} {amount}",
        "why did {metric} at {entity} {breach} {amount}",
        "{entity} reported {metric} of {amount} this morning",
        "the log shows {metric} {bound} {amount} for {entity}",
        "show me a chart of {metric} for {entity}",
        "who installed {entity}",
    )
    chatter: Templates = (
        "good morning",
        "what time is lunch",
        "thanks, that is all",
        "order {number} boxes of gloves",
        "the meeting starts in {number} minutes",
        "tell me a joke",
        "keep the door closed",
    )
    below: Templates = ("under", "below", "less than", "lower than")
    at_most: Templates = ("at most", "no more than", "no higher than")
    above: Templates = ("above", "over", "more than", "higher than")
    at_least: Templates = ("at least", "no less than", "no lower than")
    rises: Templates = ("exceed", "go above", "rise over")
    falls: Templates = ("fall below", "drop under", "go below")
    second_goals: Templates = ("{goal} and {metric} {bound} {amount}",)
    periods: Templates = ("{goal} for {duration}", "for the next {duration}, {goal}")
    means: Templates = ("{goal}, and {action}", "{action} and {goal}", "{goal}; {action}")
    settings: Templates = ("{action} with {parameter} {amount}", "{action} at {parameter} {amount}")
    pointers: Templates = ("this", "this device", "that machine")
    action_phrases: Mapping[str, Templates] = field(default_factory=dict)  # in place of the catalogue's
    strange_entities: Templates = (
        *("boiler", "forklift", "welder", "chiller", "crane", "lathe", "furnace", "scanner", "turbine"),
        *("paint booth", "air dryer", "mixing tank", "gate controller", "label printer", "door sensor"),
    )
    strange_metrics: Templates = ("humidity", "pressure", "noise", "torque", "cost", "voltage", "uptime")
    voices: Templates = (  # espeak-ng's accent+variant
        *("en-us", "en-us+m3", "en-us+f2", "en-us+klatt", "en-us+m7"),
        *("en-gb", "en-gb+f3", "en-gb+m1", "en-gb-x-gbclan+f1", "en-gb-x-gbclan+m6"),
    )
