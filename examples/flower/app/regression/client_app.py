from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from .task import simulated_data

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    inputs, targets = simulated_data(context.node_config["partition-id"])
    (weights,), config = message.content["arrays"].to_numpy_ndarrays(), context.run_config
    for _ in range(config["local-steps"]):
        weights = weights - config["learning-rate"] * inputs.T @ (inputs @ weights - targets) / len(inputs)
    reply = {"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": len(inputs)})}
    return Message(RecordDict(reply), reply_to=message)
